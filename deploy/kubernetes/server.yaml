apiVersion: v1
kind: Service
metadata: {name: server}
spec:
  selector: {app.kubernetes.io/component: server}
  ports:
    - {name: grpc, port: 7470}
    - {name: metrics, port: 9470}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: server}
spec:
  replicas: 1 # There is one coordinator.
  serviceName: server
  selector:
    matchLabels: {app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/component: server}
    spec:
      containers:
        - name: eligo
          image: eligo:0.1.0
          args:
            - server
            - --state-dir=/var/lib/eligo/state
            - --listen=0.0.0.0:7470
            - --private-network # The cluster's own. Add TLS before you expose the Service.
            - --metrics-listen=0.0.0.0:9470
            - --token-file=/run/eligo/client
            - --worker-token-file=/run/eligo/worker
          ports:
            - {name: grpc, containerPort: 7470}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          # Kubernetes' gRPC probes cannot speak TLS. The metrics come from the coordinator itself,
          # and are always plain HTTP.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: state, mountPath: /var/lib/eligo}
            - {name: tokens, mountPath: /run/eligo, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: eligo-tokens}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}

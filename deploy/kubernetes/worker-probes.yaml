# A worker is ready once the coordinator has let it in. It waits for an absent coordinator by itself,
# so that is no reason to restart it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: eligo
          readinessProbe:
            exec:
              command: [eligo-worker-ready, "localhost:9470"]
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6

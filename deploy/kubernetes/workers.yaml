apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker, eligo/device: cpu}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker, eligo/device: cpu}
    spec:
      containers:
        - name: eligo
          image: eligo:0.1.0
          args: [worker, "--server=server:7470", "--metrics-listen=0.0.0.0:9470"]
          env:
            - name: ELIGO_TOKEN
              valueFrom:
                secretKeyRef: {name: eligo-tokens, key: worker}
            - {name: ELIGO_PRIVATE_NETWORK, value: "1"}
          # The worker takes its number of threads and its memory from these.
          resources:
            limits: {cpu: "4", memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-worker}
spec:
  replicas: 0
  # A new pod needs the GPU of an old one.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: worker, eligo/device: cuda}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker, eligo/device: cuda}
    spec:
      containers:
        - name: eligo
          image: eligo:0.1.0-cuda
          args: [worker, "--device=cuda:0", "--server=server:7470", "--metrics-listen=0.0.0.0:9470"]
          env:
            - name: ELIGO_TOKEN
              valueFrom:
                secretKeyRef: {name: eligo-tokens, key: worker}
            - {name: ELIGO_PRIVATE_NETWORK, value: "1"}
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64} # Where GKE mounts the driver.
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm} # For NCCL.
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
---
# Gives the name `worker` an address for each pod, which is how deploy/prometheus finds them.
apiVersion: v1
kind: Service
metadata: {name: worker}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: worker}
  ports:
    - {name: metrics, port: 9470}
---
# While nodes are drained, workers hand their shards over one at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: worker}

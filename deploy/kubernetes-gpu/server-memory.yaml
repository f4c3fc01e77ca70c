# One job's saved shards must fit in what the server gives its jobs. They hold the traces of every
# environment, and a GPU runs thousands.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: server, namespace: eligo}
spec:
  template:
    spec:
      containers:
        - name: eligo
          resources:
            requests: {memory: 16Gi}
            limits: {memory: 16Gi}

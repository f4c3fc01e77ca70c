# deploy/kubernetes with a GPU worker, and a coordinator with room for a GPU's jobs (docs/deploy.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
replicas:
  - {name: gpu-worker, count: 1}
patches:
  - path: server-memory.yaml

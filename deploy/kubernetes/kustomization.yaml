# Use this as the base of an overlay that names your registry and your numbers (docs/deploy.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: eligo
resources:
  - server.yaml
  - workers.yaml
labels:
  - pairs: {app.kubernetes.io/name: eligo}
    includeSelectors: true
patches:
  - path: confined.yaml
    target: {kind: Deployment}
  - path: confined.yaml
    target: {kind: StatefulSet}
  - path: worker-probes.yaml
    target: {kind: Deployment}
  - path: worker-environments.yaml
    target: {kind: Deployment}

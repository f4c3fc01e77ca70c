# The API server that tests/packaging/test_kubernetes.py shows the manifests to.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-server=1.34
  - etcd=3

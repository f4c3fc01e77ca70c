# What the tests check docker-compose.yml and deploy/kubernetes with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - docker-compose=5
  - kubernetes-client=1.34

# The outside programs that the tests hold eligo against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gymnasium=1.2
  - imageio=2
  - numpy=2
  - pytest
  - safetensors=0.8
  - grpcurl=1.9

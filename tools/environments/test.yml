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
  - onnx=1
  - onnxruntime=1.*=*cpu
  - grpcio=1
  - grpcio-tools=1
  - hatchling=1
  - pandas
  - tensorboard=2
  - tqdm
  - ipykernel
  - nbclient
  - matplotlib-base
  - optuna=4
  - pip
  - mypy=1.20
  - types-protobuf

# The newest PyTorch that docs/pytorch.md names, for tools/test-pytorch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu*
  - pip
  - pip: # conda-forge has no gRPC or ONNX Runtime that goes with this PyTorch's libraries.
      - gymnasium==1.2.*
      - grpcio-tools
      - hatchling
      - onnxruntime
      - pytest
      - safetensors
      - tqdm

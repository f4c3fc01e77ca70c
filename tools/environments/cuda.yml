# What the torch backend for GPUs adds to environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - nccl=2.29
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - cuda-nvrtc-dev

# What a machine needs for `tools/gpu-check --offline`. tests/packaging/test_gpu_check.py stands in for one.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gxx=13
  - sysroot_linux-64=2.34
  - cmake
  - ninja
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - cuda-nvrtc-dev
  - pip
  - pip:
      - numpy==2.*
      - pytest==8.*
      - safetensors
      - torch==2.11.0

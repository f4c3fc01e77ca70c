# What building eligo for GPUs needs: environment.yml with LibTorch for CUDA, and the toolkit.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=15
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2.40
  - libtorch=2.10.0=cuda130_mkl*
  - libhwy=1.4
  - libgrpc=1.80
  - openssl=3
  - prometheus-cpp=1.3
  - sqlitecpp=3.3
  - cli11=2.7
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  - gtest=1.17
  - gmock=1.17
  - rapidcheck=2023.4.13
  - nccl=2.29
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - cuda-nvrtc-dev

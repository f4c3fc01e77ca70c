# What `tools/gpu-check --pack` carries to a machine that has PyTorch, CUDA and a compiler, and no network.
channels:
  - conda-forge
  - nodefaults
dependencies:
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

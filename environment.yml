# What building eligo needs. tools/eligo installs it on first use; what only the tests, the linters or
# the benchmarks need is in tools/environments/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=15
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2.40
  - libtorch=2.10.0=cpu_mkl*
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

# What building eligo needs, apart from its torch backend. That, and what only the tests, the linters or
# the benchmarks need, is in tools/environments/. After a change to any of them, run tools/lock.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=15
  - sysroot_linux-64=2.34 # The oldest glibc that the program runs on, wherever it is built.
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2.40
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

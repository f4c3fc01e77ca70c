# The conda package, for CPUs. tools/package builds it. The pins are those of environment.yml.
package:
  name: eligo
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="ccache") }}
      CCACHE_NOHASHDIR: "1"
      CCACHE_COMPILERCHECK: content # Each build installs the compiler anew.
      CCACHE_SLOPPINESS: pch_defines,time_macros,include_file_mtime,include_file_ctime
      JOBS: ${{ env.get("ELIGO_BUILD_JOBS", default="") }}
    content:
      # The flags of every other build, in place of conda's.
      - unset CXXFLAGS CPPFLAGS
      - >-
        cmake -S . -B build -G Ninja -Wno-dev -DELIGO_BUILD_TESTS=OFF -DCMAKE_BUILD_TYPE=Release
        -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
        -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX"
      - cmake --build build --target eligo --parallel "${JOBS:-$CPU_COUNT}"
      - cmake --install build

requirements:
  build:
    - gxx_linux-64 15.*
    - sysroot_linux-64 2.34.*
    - cmake 4.*
    - ninja 1.13.*
    - ccache 4.*
  host:
    - libtorch 2.10.0.* cpu_mkl*
    - libhwy 1.4.*
    - libgrpc 1.80.*
    - libprotobuf
    - libabseil
    - openssl 3.*
    - prometheus-cpp 1.3.*
    - sqlitecpp 3.3.*
    - cli11 2.7.*
    - yaml-cpp 0.8.*
    - nlohmann_json 3.12.*
    - zlib # The CMake packages of gRPC and prometheus-cpp look for it.

tests:
  - script:
      - eligo --version
      - eligo train "$PREFIX/share/eligo/examples/cartpole.yaml" --set stop.steps=4096
      - eligo train "$PREFIX/share/eligo/examples/cartpole.yaml" --set stop.steps=4096 --set execution.backend=torch
  - package_contents:
      include: [eligo/client.h, eligo/plugin.h]

about:
  summary: Trains actor-critic agents with eligibility traces

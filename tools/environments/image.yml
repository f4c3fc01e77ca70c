# What the image has beside eligo: a Python for Gymnasium's own tasks, and the toolchain's builds of the
# libraries that eligo loads.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - gymnasium=1.2
  - box2d-py=2.3.8
  - pygame=2.6
  - mujoco-python=3
  - imageio=2
  - tini=0.19 # The entry point.
  - libstdcxx
  - libtorch
  - libhwy
  - libgrpc
  - prometheus-cpp
  - sqlitecpp
  - yaml-cpp

# What the jobs in examples/gymnasium/ train on, and what bench/gymnasium draws their curves with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gymnasium=1.2
  - numpy=2
  - box2d-py=2.3.8
  - mujoco-python=3
  - imageio=2
  - pygame=2.6
  - matplotlib-base=3
  - seaborn-base=0.13
  - pip
  - pip:
      - imageio-ffmpeg==0.6.0
      - minatar==1.0.15

# PyTorch for a GPU: for the peer of bench/gpu.py, and for the environments of tools/gpu-check.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - torch==2.11.0
      - stable-baselines3==2.7.*
      - gymnasium==1.2.*

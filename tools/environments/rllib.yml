# RLlib, the distributed peer of bench/run. Ray's own wheel is much newer than conda-forge's build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - pip
  - pip:
      - mpe2==1.2.0
      - pettingzoo==1.28.0
      - ray[rllib]==2.60.0

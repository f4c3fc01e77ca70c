# The peer and the tasks of bench/memory.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - stable-baselines3=2.7
  - gymnasium=1.2
  - pip
  - pip:
      - popgym==1.0.7
      - sb3-contrib==2.7.*

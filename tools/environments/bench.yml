# The peers that bench/ runs beside eligo.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - stable-baselines3=2.7
  - libopenblas=0.3

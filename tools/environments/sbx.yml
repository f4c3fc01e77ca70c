# Stable-Baselines3's SAC in JAX, for bench/run.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - pip
  - pip:
      - sbx-rl==0.28.0
      - jax==0.11.2

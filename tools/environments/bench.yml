# The peers that bench/ runs beside eligo, and the simulators that bench/ppo trains both on.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - stable-baselines3=2.7
  - libopenblas=0.3
  - gymnasium=1.2
  - box2d-py=2.3.8
  - mujoco-python=3
  - imageio=2
  - pygame=2.6
  - pip
  - pip:
      - envpool==1.2.7

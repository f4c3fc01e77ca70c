# Other people's environments and runtimes, which tools/test-packages tries eligo with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gymnasium=1.2
  - numpy=2
  - pytorch=2.10.0=cpu_mkl*
  - jax
  - jaxlib=*=cpu*
  - array-api-compat
  - pip
  - pip:
      - ale-py==0.11.*
      - envpool==1.2.7
      - highway-env==1.10.*
      - minigrid==3.0.*
      - opencv-python-headless==4.*

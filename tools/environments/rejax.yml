# The closest peer of bench/run. rejax 0.1.3 needs this gymnax, and its speed depends much on JAX's version.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - rejax==0.1.3
      - gymnax==0.0.9
      - jax==0.12.2

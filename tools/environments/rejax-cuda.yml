# rejax.yml for a GPU, as bench/gpu.py runs it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - rejax==0.1.3
      - gymnax==0.0.9
      - jax[cuda13]==0.12.1

# What PufferLib 3.0 needs to run. It has no wheel, so it comes from bench/run --pufferlib.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - numpy=1.26
  - psutil
  - rich
  - rich-argparse
  - pip
  - pip:
      - gym==0.23.0
      - gymnasium==0.29.1
      - pyro-ppl==1.9.1

# The libraries that users bring their networks, games and logs in, for tests/libraries. They are kept out of
# test.yml, so that the other tests show that eligo needs none of them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - gymnasium=1.2
  - numpy=2
  - pytest
  - safetensors=0.8
  - onnxruntime=1.*=*cpu
  - grpcio=1
  - grpcio-tools=1
  - hatchling=1
  - tqdm
  - scipy=1
  - pillow  # Minari imports it without saying so.
  - pip
  - pip:
      - minari[hdf5]==0.6.0
      - mpe2==1.2.0
      - pettingzoo==1.28.0

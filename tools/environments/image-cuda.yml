# What the image for GPUs adds to image.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version
  - cuda-cudart
  - nccl

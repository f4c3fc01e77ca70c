# Builds the conda package.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63

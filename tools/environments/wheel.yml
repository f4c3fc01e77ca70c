# The SQLite that the wheel bundles: the toolchain's version, in the build without ICU, which would be a
# third of the wheel. That build cannot be installed beside ICU, which the image and the toolchain have.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sqlitecpp

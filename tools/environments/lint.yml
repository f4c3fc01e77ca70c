# The linters of tools/lint.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22.1
  - clang-tools=22.1
  - buf=1.66
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3

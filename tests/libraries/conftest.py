"""These tests have the fixtures of tests/system, in a Python with the users' libraries."""

import runpy
from pathlib import Path

_names = runpy.run_path(str(Path(__file__).parents[1] / "system/conftest.py"))
globals().update({name: value for name, value in _names.items() if not name.startswith("__")})

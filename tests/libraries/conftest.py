"""These tests have the fixtures of tests/system, in a Python with the users' libraries."""

import runpy
from pathlib import Path

globals().update(runpy.run_path(str(Path(__file__).parents[1] / "system/conftest.py")))

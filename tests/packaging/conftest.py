"""Checks that need root or a second build. tools/test-packaging runs them."""

import subprocess

import pytest
from harness import ROOT


@pytest.fixture
def clone(tmp_path):
    """A fresh clone of the last commit."""
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), tmp_path / "clone"], check=True)
    return tmp_path / "clone"

"""Fixtures for tests that drive real processes. CTest sets ELIGO_BIN to the build's bin folder."""

import pytest
from cluster import Cluster
from harness import Eligo


@pytest.fixture
def eligo(tmp_path):
    """Runs the program in an empty folder, and ends whatever it started."""
    program = Eligo(tmp_path)
    yield program
    program.stop_all()


@pytest.fixture
def cluster(eligo):
    """A server that is running, and has no workers yet."""
    return Cluster(eligo).serve()

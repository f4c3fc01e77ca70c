"""Fixtures for tests that drive real processes. CTest sets ELIGO_BIN to the build's bin folder."""

import sys

import pytest
import python_package
from cluster import Cluster
from harness import SUPPORT, Eligo
from scripts import Scripts


@pytest.fixture
def eligo(tmp_path):
    """Runs the program in an empty folder, and ends whatever it started."""
    program = Eligo(tmp_path)
    yield program
    program.stop_all()
    for process in program.processes:
        print(f"--- {process.log_path.name}\n{process.log()[-4000:]}")
        assert "Sanitizer" not in process.log()


@pytest.fixture
def cluster(eligo):
    """A server that is running, and has no workers yet."""
    return Cluster(eligo).serve()


@pytest.fixture
def python(eligo):
    """Gives eligo this interpreter, and the Gymnasium environments in probes.py."""
    eligo.env["ELIGO_PYTHON"] = sys.executable
    eligo.env["PYTHONPATH"] = str(SUPPORT)
    eligo.env["PYTHONDONTWRITEBYTECODE"] = "1"


@pytest.fixture
def scripts(eligo, package):
    return Scripts(eligo, package)


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The Python package's module, `eligo`."""
    return python_package.install(tmp_path_factory.mktemp("package"))

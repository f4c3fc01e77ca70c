"""Installs client/python as a user does, but offline and into a folder of its own."""

import importlib
import shutil
import subprocess
import sys

from harness import PATIENCE, ROOT


def copy_sources(folder):
    """Returns a copy of the package, since building writes into it."""
    shutil.copytree(ROOT / "proto", folder / "proto")
    leftovers = shutil.ignore_patterns("schema.binpb")
    return shutil.copytree(ROOT / "client/python", folder / "client/python", ignore=leftovers)


def pip_install(source, target):
    flags = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "--quiet"]
    command = [sys.executable, "-m", "pip", "install", *flags, "--target", target, source]
    subprocess.run(command, check=True, timeout=PATIENCE)


def install(folder):
    """Returns the module `eligo`."""
    pip_install(copy_sources(folder), folder / "site")
    sys.path.insert(0, str(folder / "site"))
    return importlib.import_module("eligo")

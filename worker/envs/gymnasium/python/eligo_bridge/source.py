"""Imports an environment's code: installed, beside the job file, or brought by the job."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eligo_bridge import making
from eligo_bridge.faults import Fault, Lack

# The modules that `eligo.train` names for an environment and for a teacher that it has pickled.
PICKLED = ("__main__", "__teacher__")
PICKLES = "{}.*.pickle"  # Such a module's file in the archive.
# Beside an environment that is named: loading it repeats what the script did to its modules.
CHANGES = "__changes__.*.pickle"


class Source:
    """`name` is the job's `env.gymnasium`, `env.factory` or teacher. The paths may be empty."""

    def __init__(self, name: str, job_folder: str, archive: str) -> None:
        self.module = name.partition(":")[0] if ":" in name else ""
        self.name = name
        self.folders: list[str] = []
        self.pickled: Any = None
        self.own_folder = job_folder  # Or the archive's.
        unpacked = self.enter(Path(archive)) if archive else None
        if unpacked is None or has_only_pickles(unpacked):
            beside = list(dict.fromkeys([os.getcwd(), job_folder or os.getcwd()]))
            self.folders += beside
            sys.path += beside  # Last, so that a stray file never stands in for a package.
        self.modules_before = set(sys.modules)
        if self.module in PICKLED:
            found = unpacked.glob(PICKLES.format(self.module)) if unpacked else ()
            self.module = ""
            self.pickled = unpickle(next(iter(found), None))
        elif self.module:
            with self.explained():
                importlib.import_module(self.module)
        for path in unpacked.glob(CHANGES) if unpacked else ():
            unpickle(path)

    def enter(self, archive: Path) -> Path:
        from eligo_bridge.archive import unpack

        folder = unpack(archive)
        self.folders = [str(folder)]
        sys.path.insert(1, str(folder))
        if not has_only_pickles(folder):
            self.own_folder = str(folder)
            os.chdir(folder)  # So that the job's data has the same path on every machine.
        return folder

    def hiding(self) -> str:
        """Says so if the environment's package hides a module in any of the folders."""
        found = (making.hiding(name, folder) for folder in self.folders for name in self.package())
        return next(filter(None, found), "")

    def hiding_own(self) -> str:
        """The same for the job's own folder, and for what a module from there has imported."""
        if not self.own_folder:
            return ""
        names = self.package()
        if Path(self.own_folder) in Path(making.file_of(self.module)).parents:
            files = (
                (name, making.file_of(name)) for name in sys.modules.keys() - self.modules_before
            )
            names += sorted(name for name, file in files if is_loose(file))
        return next(filter(None, (making.hiding(name, self.own_folder) for name in names)), "")

    def package(self) -> list[str]:
        """The imported modules of the package that the job names."""
        top = self.module.partition(".")[0]
        return sorted(name for name in sys.modules if name.partition(".")[0] == top)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            with making.naming_missing_modules(), making.explained(self.name):
                yield
        except Fault as fault:
            hiding = self.hiding()
            raise type(fault)(f"{fault}. Note that {hiding}" if hiding else fault) from None


def is_loose(file: str) -> bool:
    """Whether it is a file of the user's. An installed one is meant to hide a stray namesake."""
    return Path(file).is_file() and not making.is_installed(Path(file))


def has_only_pickles(folder: Path) -> bool:
    patterns = [CHANGES, *map(PICKLES.format, PICKLED)]
    return all(any(map(path.match, patterns)) for path in folder.iterdir())


def unpickle(path: Path | None) -> Any:
    if path is None:
        raise Fault("what a script defines travels only through eligo.train; name a module")
    theirs, mine = path.name.split(".")[1], sys.implementation.cache_tag
    if theirs != mine:  # Its bytecode could crash this one.
        raise Lack(
            f"it was pickled by {theirs}, which {sys.executable} ({mine}) cannot load; use one"
            " version of Python, or put the environment in a module and list that in env.code"
        )
    try:
        with making.naming_missing_modules():
            return pickle.loads(path.read_bytes())
    except Lack:
        raise
    except Exception as error:
        raise Lack(f"{sys.executable} cannot load its pickle: {error!r}") from None

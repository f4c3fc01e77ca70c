"""Packs a job's `env.code`, into the same bytes as the program does."""

import io
import os
import stat
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from eligo._errors import Error
from eligo._job import StrPath

_MAX_BYTES = 256 << 20
_MAX_FILES = 20_000
_MAX_ARCHIVE_BYTES = _MAX_BYTES + (32 << 20)


def pack(base: Path, entries: Iterable[StrPath], more: Mapping[str, bytes] | None = None) -> bytes:
    """`entries` are files and folders within `base`, or one .zip file: the archive itself."""
    paths = [Path(entry) for entry in entries]
    if len(paths) == 1 and paths[0].suffix == ".zip" and not more:
        if (base / paths[0]).stat().st_size > _MAX_ARCHIVE_BYTES:
            raise _fault(paths[0], "is over the limit of 256 MiB")
        return (base / paths[0]).read_bytes()
    base, more = base.resolve(), more or {}
    listing = _Listing(base)
    for name, content in more.items():
        listing.count(Path(name), len(content))
    for path in paths:
        path = path.parent.resolve() / path.name if path.is_absolute() else base / path
        listing.add(Path(os.path.relpath(path, base)), ())

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name in sorted(listing.names | more.keys()):
            executable = name not in more and (base / name).stat().st_mode & stat.S_IXUSR
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix.
            member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            zipped.writestr(member, more[name] if name in more else (base / name).read_bytes())
    return archive.getvalue()


class _Listing:
    """The files below some paths, by their names in the archive."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self.names: set[str] = set()
        self._entries = self._bytes = 0

    def add(self, name: Path, inside: tuple[Path, ...]) -> None:
        real = (self.base / name).resolve(strict=True)
        if ".." in name.parts or not real.is_relative_to(self.base):
            raise _fault(name, f"leaves the folder {self.base}; copy it there")
        if real in inside:
            raise _fault(name, "is a link to a folder that it is in")
        if real.is_dir():
            self.count(name, 0)
            for path in real.iterdir():
                if not _is_left_out(path):
                    self.add(name / path.name, (*inside, real))
        elif not real.is_file():
            raise _fault(name, "is neither a file nor a folder")
        elif name.as_posix() not in self.names:
            self.names.add(name.as_posix())
            self.count(name, real.stat().st_size)

    def count(self, name: Path, size: int) -> None:
        self._entries += 1
        self._bytes += size
        if self._bytes > _MAX_BYTES or self._entries > _MAX_FILES:
            raise _fault(
                name, f"takes it past the limit of 256 MiB or {_MAX_FILES:,} files and folders"
            )


def _is_left_out(path: Path) -> bool:
    is_run = (path / "job.yaml").exists() and (path / "progress.csv").exists()
    is_sweep = (path / ".eligo.sweep").exists()
    return path.name.startswith(".") or path.name == "__pycache__" or is_run or is_sweep


def _fault(name: Path, what: str) -> Error:
    return Error(f'env.code: "{name}" {what}', "INVALID_ARGUMENT")

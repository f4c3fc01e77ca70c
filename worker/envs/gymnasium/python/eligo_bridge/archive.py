"""Unpacks the archive of a job's `env.code`, once for all of the job's processes."""

from __future__ import annotations

import fcntl
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from eligo_bridge.faults import Fault, Lack

MAX_BYTES = 256 << 20
MAX_FILES = 20_000
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)


def unpack(archive: Path) -> Path:
    """Returns the folder, which is beside the archive."""
    folder, partial = archive.with_name("files"), archive.with_name("partial")
    with archive.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if folder.exists():
            return folder
        shutil.rmtree(partial, ignore_errors=True)
        try:
            with zipfile.ZipFile(file) as zipped:
                check(zipped.infolist())
                partial.mkdir()
                for member in zipped.infolist():
                    path = Path(zipped.extract(member, partial))
                    if member.external_attr >> 16 & stat.S_IXUSR:
                        path.chmod(0o755)
        except DAMAGE as error:
            raise Fault(f"env.code is no whole zip archive: {error}") from None
        except OSError as error:
            raise Lack(f"env.code cannot be unpacked: {error}") from None
        return partial.rename(folder)


def check(members: list[zipfile.ZipInfo]) -> None:
    """A member that is longer than it says is cut off there, and fails its checksum."""
    if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
        raise Fault(f"env.code is past the limit of 256 MiB unpacked, or {MAX_FILES:,} files")
    for member in members:
        path = PurePosixPath(member.filename)
        if path.is_absolute() or ".." in path.parts:
            raise Fault(f"env.code has the path {member.filename!r}, which leaves its folder")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise Fault(f"env.code has the link {member.filename!r}; pack what it leads to")

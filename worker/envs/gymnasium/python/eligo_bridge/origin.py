"""Where an environment's code is from: an eligo.v1.Trial."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eligo_bridge import making
from eligo_bridge.source import Source


def survey(spec: dict[str, Any], env: Any, source: Source) -> dict[str, Any]:
    named = source.module
    # What the job's own folder has is a flaw, and is reported as one.
    hiding = "" if source.hiding_own() else source.hiding()
    packages = {name.partition(".")[0] for name in (named, type(env.unwrapped).__module__)}
    file, archive = making.file_of(named), "".join(spec.get("code", []))
    return {
        "file": text(file.replace(source.folders[0], "code.zip") if archive else file),
        "code_sha256": code_hash(archive, packages - {"gymnasium"}, source.modules_before),
        "warnings": [text(hiding)] if hiding else [],
    }


def text(words: str) -> str:
    return words.encode(errors="backslashreplace").decode()


def code_hash(archive: str, packages: set[str], before: set[str]) -> str:
    """Of an archive's hash, and the environment's own modules."""
    digest = hashlib.sha256(archive.encode())
    for name, path in own_modules(packages, before):
        # Whatever its line ends.
        digest.update(repr((name, path.read_bytes().splitlines())).encode())
    return digest.hexdigest()


def own_modules(packages: set[str], before: set[str]) -> Iterator[tuple[str, Path]]:
    """The new modules that are of these packages or not installed, with their files."""
    for name in sorted(sys.modules.keys() - before):
        path = Path(making.file_of(name))
        counts = name.partition(".")[0] in packages or not making.is_installed(path)
        if counts and path.suffix == ".py" and path.is_file():
            yield name, path

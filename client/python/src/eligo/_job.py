"""A job as text, and its overrides as the command line's."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from typing import IO, Any

from eligo._options import marked_at

StrPath = str | os.PathLike[str]


def as_list(words: str | Iterable[str]) -> list[str]:
    """One string is one word, not its letters."""
    return [words] if isinstance(words, str) else list(words)


def to_json(value: Any, path: str = "") -> str:
    """Of a job, or its field. Also takes paths, any mapping, and NumPy's numbers and arrays."""

    def plain(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(f"a job cannot hold {item!r}, which is a {type(item).__name__}")

    return json.dumps(marked_at(path, value), default=plain, ensure_ascii=False, allow_nan=False)


def overrides_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For top-level keys of a job. Each key of a section, and each option, replaces the job's."""
    # First, so that None for one algorithm makes way for the other.
    overrides: dict[str, Any] = {key: None for key, value in settings.items() if value is None}
    for key, section in settings.items():
        if not isinstance(section, Mapping) or not section:
            overrides[key] = section
            continue
        for field, value in section.items():
            if field != "options" or not isinstance(value, Mapping):
                overrides[f"{key}.{field}"] = value
                continue
            for name, option in value.items():
                if re.search(r"[.=\[\]]", str(name)):
                    raise ValueError(
                        f"the option {name!r} cannot be set here: its name reads as a path"
                    )
                overrides[f"{key}.options.{name}"] = option
    return overrides


def to_flag(path: str, value: Any) -> str:
    # A text field takes its value as typed. Only in options do quotes mark text.
    is_option = path.startswith(("env.options.", "evaluation.options."))
    if isinstance(value, str | os.PathLike) and not is_option:
        return f"{path}={os.fspath(value)}"
    return f"{path}={to_json(value, path)}"


def override_file(overrides: Mapping[str, Any]) -> IO[bytes]:
    """For --set-file, since other users can read a command line. Closing it deletes it."""
    flags = [os.fsencode(to_flag(path, value)) for path, value in overrides.items()]
    if any(b"\0" in flag for flag in flags):
        raise ValueError("a setting has a zero byte in it")
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115
    file.write(b"".join(flag + b"\0" for flag in flags))
    file.flush()
    return file

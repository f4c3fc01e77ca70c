"""A job as text, and its overrides as the command line's."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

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


def to_flag(path: str, value: Any) -> str:
    # A text field takes its value as typed. Only in options do quotes mark text.
    is_option = path.startswith(("env.options.", "evaluation.options."))
    if isinstance(value, str | os.PathLike) and not is_option:
        return f"{path}={os.fspath(value)}"
    return f"{path}={to_json(value, path)}"

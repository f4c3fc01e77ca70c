"""A job's `env.options` as Python's values.

The package `eligo` notes the types and the order that a job cannot hold: see its _options.py. Only
plain data is made here, since a job's author may not be trusted to run code.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

import numpy as np

from eligo_bridge.faults import Fault

SCALARS = {"flag": bool, "integer": int, "real": float, "text": str}
TYPES: dict[str, Callable[..., Any]] = {
    "float": float,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "Path": Path,
    "ndarray": np.array,
}


def options_of(spec: dict[str, Any]) -> Any:
    return mapping(spec.get("options", {}))


def plain(value: dict[str, Any]) -> Any:
    """Of an eligo.v1.Value in JSON."""
    for kind, content in value.items():
        if kind == "list":
            return [plain(item) for item in content.get("items", [])]
        return mapping(content.get("entries", {})) if kind == "map" else SCALARS[kind](content)
    return None


def mapping(entries: dict[str, Any]) -> Any:
    # Protobuf's order differs from one process to the next.
    rest = {key: plain(entries[key]) for key in sorted(entries)}
    try:
        if "__type__" in rest:
            return TYPES[rest.pop("__type__")](rest.pop("value"), **rest)
        keys = rest.pop("__keys__", [])
        noted = {key: rest.pop(str(key)) for key in keys if str(key) in rest}
    except (KeyError, TypeError, ValueError) as error:
        raise Fault(f"env.options has a wrong __type__ or __keys__: {error!r}") from None
    return {**noted, **rest}

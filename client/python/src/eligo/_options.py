"""Writes an environment's options so that they arrive as they were given.

A job holds only JSON's values, and its mappings have no order. What that would lose is noted beside
the value, and the bridge to Gymnasium reads the notes in its options.py.
"""

import inspect
import math
import os
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

KEYS = "__keys__"  # In a mapping: its keys, in their order and with their types.
TYPE = "__type__"  # Beside "value": what to make of that.
_SECTIONS = ("env.options", "evaluation.options")


def marked_at(path: str, value: Any) -> Any:
    """For the value of that dotted field of a job. The whole job has an empty path."""
    if path.startswith(tuple(f"{section}." for section in _SECTIONS)):
        return _marked(value, path)
    if path == "curriculum" and isinstance(value, list | tuple):
        return [_marked_stage(stage, f"{path}[{i}]") for i, stage in enumerate(value)]
    if isinstance(value, Mapping) and any(section.startswith(path) for section in _SECTIONS):
        return {key: marked_at(f"{path}.{key}".lstrip("."), part) for key, part in value.items()}
    return value


def _marked_stage(stage: Any, path: str) -> Any:
    if not isinstance(stage, Mapping) or not isinstance(options := stage.get("options"), Mapping):
        return stage
    marked = {key: _marked(value, f"{path}.options.{key}") for key, value in options.items()}
    return {**stage, "options": marked}


def in_order_for(environment: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Notes the order of the options themselves, if `**keywords` would show it."""
    try:
        parameters = inspect.signature(environment).parameters
    except (TypeError, ValueError):
        return options
    rest = [name for name in options if name not in parameters]
    takes_rest = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {KEYS: rest, **options} if takes_rest and rest != sorted(rest, key=str) else options


def _marked(value: Any, path: str) -> Any:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        value = value.item()
    kind = type(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {TYPE: "float", "value": repr(value)}
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple, set, frozenset):
        items = [_marked(item, path) for item in value]
        items = items if kind in (list, tuple) else sorted(items, key=repr)
        return items if kind is list else {TYPE: kind.__name__, "value": items}
    if numpy and kind is numpy.ndarray and value.dtype.kind in "biufU":
        items = _marked(value.tolist(), path)
        return {TYPE: "ndarray", "dtype": str(value.dtype), "value": items}
    if isinstance(value, os.PathLike):
        return {TYPE: "Path", "value": os.fspath(value)}
    if isinstance(value, Mapping) and not isinstance(value, defaultdict):
        return _marked_mapping(value, path)
    raise _refusal(path, f"the {kind.__name__} {value!r:.100}")


def _marked_mapping(mapping: Mapping[Any, Any], path: str) -> dict[str, Any]:
    keys = [_plain_key(key, path) for key in mapping]
    values = zip(keys, mapping.values(), strict=True)
    entries = {str(key): _marked(value, f"{path}.{key}") for key, value in values}
    if len(entries) < len(keys):
        raise _refusal(path, "keys that are the same as text")
    if keys == sorted(entries) or not entries.keys().isdisjoint((KEYS, TYPE)):
        return entries
    return entries | {KEYS: _marked(keys, path)}


def _plain_key(key: Any, path: str) -> Any:
    """One whose `str` is the same in every process."""
    if type(key) is tuple:
        return tuple(_plain_key(part, path) for part in key)
    if isinstance(plain := _marked(key, path), dict):
        raise _refusal(path, f"the key {key!r:.100}")
    return plain


def _refusal(path: str, what: str) -> TypeError:
    return TypeError(
        f"{path} cannot hold {what}; bind it to the environment instead, as with functools.partial"
    )

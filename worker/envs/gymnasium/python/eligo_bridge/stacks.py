"""Reads what a VectorEnv gives: arrays with a row for each environment, in dicts and tuples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault
from eligo_bridge.observations import columns_of_parts, part_of, with_shape
from eligo_bridge.spaces import COMPOSITES, option_counts

FINAL_KEYS = ("final_obs", "final_observation")  # Gymnasium's, and its earlier name.

# Takes the stack, and the environments whose rows need not be in the space.
Writer = Callable[[Any, Any], None]


def stack_writer(space: Any, rows: Any, where: str = "the observation") -> Writer:
    """As observations.observation_writer, for all rows at once."""
    if isinstance(space, COMPOSITES):
        return parts_writer(space, rows, where)
    if isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        return one_hot_writer(space, rows, where)
    shaped_rows = rows.reshape(len(rows), *space.shape)

    def write(stack: Any, _unread: Any) -> None:
        shaped_rows[...] = shaped(stack, shaped_rows.shape, where)

    return write


def parts_writer(space: Any, rows: Any, where: str) -> Writer:
    writers = [
        (key, stack_writer(part, columns, f"{where}[{key!r}]"))
        for key, part, columns in columns_of_parts(space, rows)
    ]

    def write(stack: Any, unread: Any) -> None:
        if isinstance(stack, (list, np.ndarray)):
            raise Fault(f"{where} must be a dict or tuple of arrays, as its batched space is")
        for key, write_part in writers:
            write_part(part_of(stack, key, where), unread)

    return write


def one_hot_writer(space: Any, rows: Any, where: str) -> Writer:
    sizes = option_counts(space)
    elements = np.repeat(np.arange(len(sizes)), sizes)  # By column.
    options = np.concatenate([np.arange(size) for size in sizes]) + np.ravel(space.start)[elements]

    def write(stack: Any, unread: Any) -> None:
        values = shaped(stack, (len(rows), *space.shape), where)
        rows[...] = hot = values.reshape(len(rows), -1)[:, elements] == options
        for env in set(np.flatnonzero(hot.sum(axis=1) < len(sizes))).difference(unread):
            raise Fault(f"{where} of row {env} is {values[env].tolist()}, which is not in {space}")

    return write


def shaped(stack: Any, shape: tuple[int, ...], where: str) -> Any:
    array = np.asarray(stack)
    return array if array.shape == shape else with_shape(array, shape, f"{where}, for the batch,")


def row_of(stack: Any, env: int, space: Any = None) -> Any:
    """Of a stack, or a sequence by environment. Only a Tuple space makes a tuple a stack."""
    if isinstance(stack, Mapping):
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        return {
            key: row_of(part, env, parts.get(key))
            for key, part in stack.items()
            if not (str(key).startswith("_") and str(key)[1:] in stack)
        }
    if isinstance(stack, tuple) and isinstance(space, spaces.Tuple):
        return tuple(row_of(part, env, own) for part, own in zip(stack, space.spaces))
    return stack[env]


def has(infos: Any, key: str, env: Any) -> bool:
    """Whether the infos have that key for this environment, or for all of these."""
    return key in infos and (
        f"_{key}" not in infos or bool(np.asarray(infos[f"_{key}"])[env].all())
    )


def info_of(infos: Any, env: int, keys: Iterable[str]) -> dict[str, Any]:
    """Those keys of one environment's info. A value that has no rows is of all environments."""
    info = {}
    for key in keys:
        if has(infos, key, env):
            value = infos[key]
            if isinstance(value, Mapping):
                info[key] = info_of(value, env, value.keys())
            else:
                has_rows = isinstance(value, (list, tuple)) or np.ndim(value) > 0
                info[key] = value[env] if has_rows else value
    return info

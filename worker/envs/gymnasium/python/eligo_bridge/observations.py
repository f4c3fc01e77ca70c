"""Moves observations from an environment to its row of an array.

Each space is looked at once, and becomes a function that does no more than it needs.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault
from eligo_bridge.spaces import COMPOSITES, option_counts, parts_of, width

Writer = Callable[[int, Any], None]  # Takes the environment's index, and its value.


def observation_writer(space: Any, rows: Any, where: str = "the observation") -> Writer:
    if isinstance(space, COMPOSITES):
        return parts_writer(space, rows, where)
    if isinstance(space, spaces.Discrete):
        return discrete_writer(space, rows, where)
    if isinstance(space, spaces.MultiDiscrete):
        return multi_discrete_writer(space, rows, where)
    shape, asarray = space.shape, np.asarray
    shaped_rows = rows.reshape(len(rows), *shape)

    def write(env: int, value: Any) -> None:
        array = asarray(value)
        shaped_rows[env] = array if array.shape == shape else with_shape(array, shape, where)

    if len(shape) != 1 or space.dtype != np.float32:
        return write
    views = [memoryview(row) for row in shaped_rows]

    def write_vector(env: int, value: Any) -> None:
        """In half the time. A memoryview takes only a value of its own type and length."""
        try:
            views[env][:] = value
        except (TypeError, ValueError):
            write(env, value)

    return write_vector


def with_shape(array: Any, shape: tuple[int, ...], where: str) -> Any:
    """Overlooks dimensions of size 1, and refuses all else that NumPy would broadcast."""
    if array.shape == () and array.item() is None:
        raise Fault(f"{where} is None, which only a terminated episode's last may be")
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise Fault(f"{where} has the shape {array.shape}, but its space has {shape}")
    return array.reshape(shape)


def parts_writer(space: Any, rows: Any, where: str) -> Writer:
    writers, begin = [], 0
    for key, part in parts_of(space):
        end = begin + width(part)
        writers.append((key, observation_writer(part, rows[:, begin:end], f"{where}[{key!r}]")))
        begin = end

    def write(env: int, value: Any) -> None:
        for key, write_part in writers:
            try:
                part = value[key]
            except (LookupError, TypeError):
                raise Fault(f"{where} lacks the part {key!r} that its space has") from None
            write_part(env, part)

    return write


def discrete_writer(space: Any, rows: Any, where: str) -> Writer:
    options = range(int(space.start), int(space.start) + int(space.n))

    def write(env: int, value: Any) -> None:
        number = with_shape(np.asarray(value), (), where).item()
        if number not in options:
            raise Fault(f"{where} is {number!r}, which is not in {space}")
        rows[env] = 0
        rows[env, options.index(number)] = 1

    return write


def multi_discrete_writer(space: Any, rows: Any, where: str) -> Writer:
    sizes = np.array(option_counts(space))
    starts = space.start.ravel().astype(np.int64)
    firsts = np.cumsum(sizes) - sizes

    def write(env: int, value: Any) -> None:
        options = with_shape(np.asarray(value), space.shape, where).ravel() - starts
        if not ((options >= 0) & (options < sizes) & (options % 1 == 0)).all():
            raise Fault(f"{where} is {np.asarray(value).tolist()}, which is not in {space}")
        rows[env] = 0
        rows[env, firsts + options.astype(np.int64)] = 1

    return write

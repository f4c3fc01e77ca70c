"""Moves observations from an environment to its row of an array.

Each space is looked at once, and becomes a function that does no more than it needs. A value that
is just as its space says takes a quick way, and any other a careful one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault
from eligo_bridge.spaces import COMPOSITES, option_counts, parts_of, width

Writer = Callable[[int, Any], None]  # Takes the environment's index, and its value.
INTEGERS = frozenset({int, np.int64, np.int32})


def observation_writer(space: Any, rows: Any, where: str = "the observation") -> Writer:
    if isinstance(space, COMPOSITES):
        return parts_writer(space, rows, where)
    if isinstance(space, spaces.Discrete):
        return discrete_writer(space, rows, where)
    if isinstance(space, spaces.MultiDiscrete):
        return multi_discrete_writer(space, rows, where)
    shape, asarray = space.shape, np.asarray
    shaped_rows = [row.reshape(shape) for row in rows]

    def write(env: int, value: Any) -> None:
        array = asarray(value)
        shaped_rows[env][...] = array if array.shape == shape else with_shape(array, shape, where)

    if len(shape) != 1 or space.dtype != np.float32:
        return write
    views = [memoryview(row) for row in shaped_rows]

    def write_vector(env: int, value: Any) -> None:
        """A memoryview takes only a value of its own type and length."""
        try:
            views[env][:] = value
        except (TypeError, ValueError, BufferError):
            write(env, value)

    return write_vector


def noting_batches(write: Writer, space: Any, flag: Any) -> Writer:
    """Sets the flag's byte at an observation that could be taken for a batch of one."""

    def looks_batched(space: Any, value: Any) -> bool:
        if isinstance(space, COMPOSITES):
            return all(looks_batched(part, value[key]) for key, part in parts_of(space))
        return bool(np.shape(value) == (1, *space.shape))

    def write_and_note(env: int, value: Any) -> None:
        write(env, value)
        flag[0] |= looks_batched(space, value)

    return write_and_note


def with_shape(array: Any, shape: tuple[int, ...], where: str) -> Any:
    """Overlooks dimensions of size 1, and refuses all else that NumPy would broadcast."""
    if array.shape == () and array.item() is None:
        raise Fault(f"{where} is None, which only a terminated episode's last may be")
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise Fault(f"{where} has the shape {array.shape}, but its space has {shape}")
    return array.reshape(shape)


def part_of(value: Any, key: Any, where: str) -> Any:
    try:
        return value[key]
    except (LookupError, TypeError):
        raise Fault(f"{where} lacks the part {key!r} that its space has") from None


def columns_of_parts(space: Any, rows: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each part's key and space, and its columns of the rows."""
    begin = 0
    for key, part in parts_of(space):
        end = begin + width(part)
        yield key, part, rows[:, begin:end]
        begin = end


def parts_writer(space: Any, rows: Any, where: str) -> Writer:
    parts: list[list[Any]] = [[] for _ in rows]  # By environment.
    ndarray = np.ndarray
    for key, part, columns in columns_of_parts(space, rows):
        write_part = observation_writer(part, columns, f"{where}[{key!r}]")
        shape = part.shape if isinstance(part, (spaces.Box, spaces.MultiBinary)) else None
        for own, row in zip(parts, columns):
            own.append((key, shape, row if shape is None else row.reshape(shape), write_part))

    def write(env: int, value: Any) -> None:
        try:
            for key, shape, row, write_part in parts[env]:
                part = value[key]
                if type(part) is ndarray and part.shape == shape:
                    row[...] = part
                else:
                    write_part(env, part)
        except (LookupError, TypeError):
            part_of(value, key, where)
            raise

    return write


def discrete_writer(space: Any, rows: Any, where: str) -> Writer:
    start, size = int(space.start), int(space.n)
    views: list[Any] = [memoryview(row) for row in rows]
    columns = [0] * len(rows)  # Where each row has its 1.

    def careful(value: Any) -> int:
        number = with_shape(np.asarray(value), (), where).item()
        if number not in range(start, start + size):
            raise Fault(f"{where} is {number!r}, which is not in {space}")
        return int(number) - start

    def write(env: int, value: Any) -> None:
        column = int(value) - start if type(value) in INTEGERS else -1
        if not 0 <= column < size:
            column = careful(value)
        view = views[env]
        view[columns[env]] = 0.0
        view[column] = 1.0
        columns[env] = column

    return write


def multi_discrete_writer(space: Any, rows: Any, where: str) -> Writer:
    sizes = np.array(option_counts(space))
    starts = space.start.ravel().astype(np.int64)
    firsts = np.cumsum(sizes) - sizes
    elements = list(zip(starts.tolist(), sizes.tolist(), firsts.tolist()))
    views: list[Any] = [memoryview(row) for row in rows]
    empty = memoryview(np.zeros_like(rows[0]))

    def write(env: int, value: Any) -> None:
        options = with_shape(np.asarray(value), space.shape, where).ravel() - starts
        if not ((options >= 0) & (options < sizes) & (options % 1 == 0)).all():
            raise Fault(f"{where} is {np.asarray(value).tolist()}, which is not in {space}")
        rows[env] = 0
        rows[env, firsts + options.astype(np.int64)] = 1

    def write_few(env: int, value: Any) -> None:
        if (
            type(value) is not np.ndarray
            or value.shape != space.shape
            or value.dtype.kind not in "iu"
        ):
            return write(env, value)
        view = views[env]
        view[:] = empty
        for number, (start, size, first) in zip(value.tolist(), elements):
            if not start <= number < start + size:
                return write(env, value)
            view[first + number - start] = 1.0

    return write_few if len(space.shape) == 1 and len(sizes) <= 64 else write

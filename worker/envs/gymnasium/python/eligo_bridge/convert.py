"""Moves observations, masks and actions between an environment and its row of an array.

Each space is looked at once, and becomes a function that does no more than it needs.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault
from eligo_bridge.spaces import option_counts, parts_of, width

Writer = Callable[[int, Any], None]  # Takes the environment's index, and its value.


def observation_writer(space: Any, rows: Any, where: str = "the observation") -> Writer:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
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
    """Takes x and [x] for each other, and refuses all else that NumPy would broadcast."""
    if array.shape != shape and not array.size == np.prod(shape) == 1:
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


def mask_writer(space: Any, rows: Any) -> Writer:
    """Takes a flag for each option, nested or flat, and whatever `space.sample(mask)` takes."""
    options = rows.shape[1]
    is_binary = isinstance(space, spaces.MultiBinary)

    def write(env: int, mask: Any) -> None:
        flat = flatten(mask)
        if is_binary and 2 * flat.size == options and flat.dtype != bool:
            # 0 and 1 force that value, and 2 leaves the choice.
            flat = np.stack([flat != 1, flat != 0], axis=1).ravel()
        if flat.size != options:
            raise Fault(
                f'info["action_mask"] has {flat.size} values, but {space} has {options} options'
            )
        rows[env] = flat != 0

    return write


def flatten(mask: Any) -> Any:
    if isinstance(mask, (list, tuple)) and mask and not np.isscalar(mask[0]):
        return np.concatenate([flatten(part) for part in mask])
    return np.asarray(mask).ravel()


def action_reader(space: Any, memory: memoryview, envs: int) -> Callable[[], list[Any]]:
    """The actions are as `space.sample()` makes them, and the environments may keep them."""
    is_box = isinstance(space, spaces.Box)
    rows = np.frombuffer(memory, np.float32 if is_box else np.int32).reshape(envs, *space.shape)

    def read_box() -> list[Any]:
        actions = (rows if space.dtype.kind == "f" else np.rint(rows)).astype(space.dtype)
        if space.dtype.itemsize > 2 and space.dtype != np.float32:
            actions = actions.clip(space.low, space.high)
        return list(actions) if space.shape else [np.asarray(action) for action in actions]

    def read_choices() -> list[Any]:
        return list(rows.astype(space.dtype) + start)

    start = np.asarray(getattr(space, "start", 0), space.dtype)
    return read_box if is_box else read_choices

"""Makes a batch's actions of eligo's choices and amounts, as `space.sample()` would make them."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.spaces import COMPOSITES, parts_of

Reader = Callable[[], "list[Any]"]  # An action for each environment, which it may keep.


def action_reader(whole: Any, choices: Any, amounts: Any) -> Reader:
    """Each array of the space takes the next columns of one of these, which have a row each."""
    left = {False: choices, True: amounts}

    def reader(space: Any) -> Reader:
        if isinstance(space, COMPOSITES):
            return parts_reader(space, {key: reader(part) for key, part in parts_of(space)})
        is_box, size = isinstance(space, spaces.Box), int(np.prod(space.shape))
        own, left[is_box] = left[is_box][:, :size], left[is_box][:, size:]
        rows = own.reshape(len(own), *space.shape)
        return box_reader(space, rows) if is_box else choice_reader(space, rows)

    return reader(whole)


def parts_reader(space: Any, readers: dict[Any, Reader]) -> Reader:
    def read() -> list[Any]:
        actions = zip(*(read_part() for read_part in readers.values()))
        if isinstance(space, spaces.Tuple):
            return list(actions)
        return [dict(zip(readers, action)) for action in actions]

    return read


def box_reader(space: Any, rows: Any) -> Reader:
    def read() -> list[Any]:
        actions = (rows if space.dtype.kind == "f" else np.rint(rows)).astype(space.dtype)
        if space.dtype.itemsize > 2 and space.dtype != np.float32:
            actions = actions.clip(space.low, space.high)
        return list(actions) if space.shape else [np.asarray(action) for action in actions]

    return read


def choice_reader(space: Any, rows: Any) -> Reader:
    start = np.asarray(getattr(space, "start", 0), space.dtype)
    return lambda: list(rows.astype(space.dtype) + start)

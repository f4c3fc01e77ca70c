"""Makes a batch's actions of eligo's choices and amounts, as `space.sample()` would make them."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from eligo_bridge.spaces import COMPOSITES, parts_of

Reader = Callable[[], Any]  # What it returns is new, and the environment may keep it.


def stack_reader(whole: Any, choices: Any, amounts: Any) -> Reader:
    """For a VectorEnv. Each array of the space takes the next columns of one of these."""
    left = {False: choices, True: amounts}

    def reader(space: Any) -> Reader:
        if isinstance(space, COMPOSITES):
            parts = {key: reader(part) for key, part in parts_of(space)}
            if isinstance(space, spaces.Tuple):
                return lambda: tuple(read() for read in parts.values())
            return lambda: {key: read() for key, read in parts.items()}
        is_box, size = isinstance(space, spaces.Box), int(np.prod(space.shape))
        own, left[is_box] = left[is_box][:, :size], left[is_box][:, size:]
        rows = own.reshape(len(own), *space.shape)
        return box_reader(space, rows) if is_box else choice_reader(space, rows)

    return reader(whole)


def action_reader(whole: Any, choices: Any, amounts: Any) -> Reader:
    """The same as a list, with an action for each environment."""
    if isinstance(whole, spaces.Discrete) and whole.n <= 4096:
        # NumPy takes longer to make its scalars than a cheap environment takes to step.
        options = list(np.arange(whole.n, dtype=whole.dtype) + whole.start)
        return lambda: [options[choice] for (choice,) in choices.tolist()]
    read, split = stack_reader(whole, choices, amounts), splitter(whole)
    return lambda: split(read())


def splitter(space: Any) -> Callable[[Any], list[Any]]:
    if isinstance(space, spaces.Box) and not space.shape:
        return lambda stack: [np.asarray(action) for action in stack]
    if not isinstance(space, COMPOSITES):
        return list
    parts = {key: splitter(part) for key, part in parts_of(space)}
    is_tuple = isinstance(space, spaces.Tuple)

    def split(stack: Any) -> list[Any]:
        actions = zip(*(split_part(stack[key]) for key, split_part in parts.items()))
        return list(actions) if is_tuple else [dict(zip(parts, action)) for action in actions]

    return split


def box_reader(space: Any, rows: Any) -> Reader:
    def read() -> Any:
        actions = (rows if space.dtype.kind == "f" else np.rint(rows)).astype(space.dtype)
        if space.dtype.itemsize > 2 and space.dtype != np.float32:
            actions = actions.clip(space.low, space.high)
        return actions

    copy: Reader = rows.copy
    return copy if space.dtype == np.float32 else read


def choice_reader(space: Any, rows: Any) -> Reader:
    start = np.asarray(getattr(space, "start", 0), space.dtype)
    return lambda: rows.astype(space.dtype) + start

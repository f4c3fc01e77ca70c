"""Gymnasium's spaces as an eligo.v1.Task. proto/eligo/v1/task.proto defines the mapping."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault

ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MAX_VALUES = 2**28  # In an observation, and among the options of an action.


def describe_task(observations: Any, actions: Any, masked: bool) -> dict[str, Any]:
    if not isinstance(actions, ARRAYS):
        raise Fault(
            f"the action space is a {type(actions).__name__}, and eligo takes Discrete,"
            " MultiDiscrete, MultiBinary and Box; convert it with a gymnasium.ActionWrapper"
        )
    task: dict[str, Any] = {
        "observation_space": describe(observations, "observation"),
        "action_space": describe(actions, "action"),
    }
    for name, size in (("observation", width(observations)), ("action", width(actions))):
        if not 0 < size <= MAX_VALUES:
            raise Fault(f"the {name} space has {size:,} values, and must have 1 to {MAX_VALUES:,}")
    keeps_shape = isinstance(observations, (spaces.Box, spaces.MultiBinary)) and observations.shape
    task["observation_shape"] = dimensions(observations) if keeps_shape else [width(observations)]
    if isinstance(actions, spaces.Box):
        task["continuous"] = describe_bounds(actions)
    else:
        task["discrete"] = {"sizes": option_counts(actions), "masked": masked}
    return task


def describe(space: Any, where: str) -> dict[str, Any]:
    """The eligo.v1.Space."""
    if isinstance(space, spaces.Dict):
        parts = [
            {"name": str(key), "space": describe(part, f"{where}[{key!r}]")}
            for key, part in parts_of(space)
        ]
        return {"dict": {"parts": parts}}
    if isinstance(space, spaces.Tuple):
        parts = [describe(part, f"{where}[{key}]") for key, part in parts_of(space)]
        return {"tuple": {"parts": parts}}
    if not isinstance(space, ARRAYS):
        raise Fault(
            f"the space of {where} is a {type(space).__name__}, and eligo takes Box, Discrete,"
            " MultiDiscrete, MultiBinary, and Dict and Tuple of those; convert it with a"
            " gymnasium.ObservationWrapper"
        )
    fields: dict[str, Any] = {"shape": dimensions(space)}
    if isinstance(space, spaces.Discrete):
        kind, fields = "discrete", {"size": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        kind = "multi_discrete"
        fields.update(sizes=option_counts(space), starts=space.start.ravel().tolist())
    else:
        kind = "box" if isinstance(space, spaces.Box) else "multi_binary"
    return {kind: fields, "dtype": space.dtype.name}


def describe_bounds(box: Any) -> dict[str, list[str]]:
    """Rounded inwards, so that a float32 between them converts to a member of the box."""
    low, high = box.low.ravel(), box.high.ravel()
    if box.dtype == np.float16:
        largest = np.finfo(np.float16).max
        low, high = np.maximum(low, -largest), np.minimum(high, largest)
    inner_low, inner_high = round_up(low, +1), round_up(high, -1)
    # Where no float32 lies between the bounds, the action is clipped again as it is converted.
    inner_low = np.minimum(inner_low, inner_high)
    return {
        side: [repr(bound).replace("inf", "Infinity") for bound in bounds.tolist()]
        for side, bounds in (("low", inner_low), ("high", inner_high))
    }


def round_up(values: Any, direction: int) -> Any:
    """To float32, towards the infinity of that sign."""
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
    # As Python numbers, which compare exactly whatever their types.
    short = nearest.astype(object) * direction < values.astype(object) * direction
    return np.where(short, np.nextafter(nearest, np.float32(direction * np.inf)), nearest)


def dimensions(space: Any) -> list[int]:
    return [int(size) for size in space.shape]


def parts_of(space: Any) -> list[tuple[Any, Any]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def option_counts(space: Any) -> list[int]:
    """Of each element of a Discrete, MultiDiscrete or MultiBinary."""
    if isinstance(space, spaces.MultiBinary):
        return [2] * width(space)
    return [int(n) for n in np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]


def width(space: Any) -> int:
    """How many values a member of the space becomes."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        return sum(width(part) for _, part in parts_of(space))
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return int(np.prod(space.shape))
    return sum(option_counts(space))

"""Gymnasium's spaces as an eligo.v1.Task. proto/eligo/v1/task.proto defines the mapping."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from eligo_bridge.faults import Fault

ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
COMPOSITES = (spaces.Dict, spaces.Tuple)
MAX_VALUES = 2**28  # In an observation, and among the options of an action.


def describe_task(observations: Any, actions: Any, masked: bool) -> dict[str, Any]:
    task: dict[str, Any] = {
        "observation_space": describe(observations, "observation", "ObservationWrapper"),
        "action_space": describe(actions, "action", "ActionWrapper"),
    }
    for name, size in (("observation", width(observations)), ("action", width(actions))):
        if not 0 < size <= MAX_VALUES:
            raise Fault(f"the {name} space has {size:,} values, and must have 1 to {MAX_VALUES:,}")
    keeps_shape = isinstance(observations, (spaces.Box, spaces.MultiBinary)) and observations.shape
    task["observation_shape"] = dimensions(observations) if keeps_shape else [width(observations)]
    if sizes := choice_sizes(actions):
        task["discrete"] = {"sizes": sizes, "masked": masked}
    if boxes := [describe_bounds(box) for box in arrays_of(actions) if isinstance(box, spaces.Box)]:
        bounds = {side: [bound for box in boxes for bound in box[side]] for side in ("low", "high")}
        task["mixed_continuous" if sizes else "continuous"] = bounds
    return task


def describe(space: Any, where: str, wrapper: str) -> dict[str, Any]:
    """The eligo.v1.Space."""
    if isinstance(space, spaces.Dict):
        parts = [
            {"name": str(key), "space": describe(part, f"{where}[{key!r}]", wrapper)}
            for key, part in parts_of(space)
        ]
        return {"dict": {"parts": parts}}
    if isinstance(space, spaces.Tuple):
        parts = [describe(part, f"{where}[{key}]", wrapper) for key, part in parts_of(space)]
        return {"tuple": {"parts": parts}}
    if not isinstance(space, ARRAYS):
        raise Fault(
            f"the space of {where} is a {type(space).__name__}, and eligo takes Box, Discrete,"
            " MultiDiscrete, MultiBinary, and Dict and Tuple of those; convert it with a"
            f" gymnasium.{wrapper}"
        )
    fields: dict[str, Any] = {"shape": dimensions(space)}
    if isinstance(space, spaces.Discrete):
        kind, fields = "discrete", {"size": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        kind = "multi_discrete"
        fields.update(sizes=option_counts(space), starts=space.start.ravel().tolist())
    else:
        kind = "box" if isinstance(space, spaces.Box) else "multi_binary"
    if kind == "box" and where.startswith("observation") and is_image(space):
        fields["image"] = True
    return {kind: fields, "dtype": space.dtype.name}


def is_image(box: Any) -> bool:
    shaped = box.dtype == np.uint8 and len(box.shape) in (2, 3)
    return bool(shaped and (box.low == 0).all() and (box.high == 255).all())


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


def arrays_of(space: Any) -> list[Any]:
    """Its parts that have none themselves, in order."""
    if not isinstance(space, COMPOSITES):
        return [space]
    return [array for _, part in parts_of(space) for array in arrays_of(part)]


def choice_sizes(actions: Any) -> list[int]:
    discrete = (array for array in arrays_of(actions) if not isinstance(array, spaces.Box))
    return [size for array in discrete for size in option_counts(array)]


def option_counts(space: Any) -> list[int]:
    """Of each element of a Discrete, MultiDiscrete or MultiBinary."""
    if isinstance(space, spaces.MultiBinary):
        return [2] * width(space)
    return [int(n) for n in np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]


def width(space: Any) -> int:
    """How many values a member of the space becomes."""
    if isinstance(space, COMPOSITES):
        return sum(width(part) for _, part in parts_of(space))
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return int(np.prod(space.shape))
    return sum(option_counts(space))

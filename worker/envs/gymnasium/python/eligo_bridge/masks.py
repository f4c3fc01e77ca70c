"""Finds an environment's masks, and makes one flag for each option of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from eligo_bridge import vectors
from eligo_bridge.faults import Fault
from eligo_bridge.spaces import COMPOSITES, choice_sizes, parts_of

KEY = "action_mask"
METHOD = "action_masks"


class Source(NamedTuple):
    name: str
    # From the environment, its observation and its info. Raises Absent if there is none.
    read: Callable[[Any, Any, Any], Any]


def from_method(env: Any, _observation: Any, _info: Any) -> Any:
    try:
        is_vector = isinstance(env, VectorEnv)
        method = vectors.attribute(env, METHOD) if is_vector else env.get_wrapper_attr(METHOD)
    except AttributeError:
        raise Absent from None
    return method() if callable(method) else method


def from_key(holder: Any) -> Any:
    if isinstance(holder, Mapping) and KEY in holder:
        return holder[KEY]
    raise Absent


class Absent(Exception):
    """The source has no mask."""


# By eligo.v1.MaskSource, in the order that `auto` tries them.
SOURCES = {
    "info": Source(f'info["{KEY}"]', lambda _env, _observation, info: from_key(info)),
    "method": Source(f"{METHOD}()", from_method),
    "observation": Source(f'observation["{KEY}"]', lambda _env, shown, _info: from_key(shown)),
}


def find_source(setting: str, env: Any, observation: Any, info: Any) -> Source | None:
    """After a reset. `setting` is the job's env.action_mask."""
    for name, source in SOURCES.items():
        if setting in ("auto", name):
            try:
                source.read(env, observation, info)
            except Absent:
                continue
            return source
    if setting in ("method", "observation"):
        raise Fault(f"env.action_mask is {setting}, but there is no {SOURCES[setting].name}")
    return None


def uneven(source: Source) -> Fault:
    return Fault(
        f"{source.name} must come from every reset and from every step that does not end the"
        " episode, or from none"
    )


def flattener(space: Any, where: str, highest: dict[str, int] | None) -> Callable[[Any], Any]:
    """Takes a flag for each option, nested or flat, and whatever `space.sample(mask)` takes.

    `highest` gets the highest value so far of each MultiBinary's mask of that last form.
    """
    options = sum(choice_sizes(space))
    is_binary = isinstance(space, spaces.MultiBinary)
    parts = parts_of(space) if isinstance(space, COMPOSITES) else []
    by_key = {key: flattener(part, f"{where}[{key!r}]", highest) for key, part in parts}

    def flags(mask: Any) -> Any:
        is_flat = type(mask) is np.ndarray and mask.shape == (options,) and mask.itemsize == 1
        if is_flat and not mask.tobytes().translate(None, b"\0\1"):
            return mask.view(bool)
        if mask is None or not options:
            return np.ones(options, bool)
        if parts and is_nested(mask) and len(mask) == len(parts):
            mask = dict(zip(by_key, mask))
        if isinstance(mask, Mapping):
            for key in mask.keys() - by_key.keys():
                raise Fault(f"{where} has the part {key!r}, which {space} lacks")
            return np.concatenate([part(mask.get(key)) for key, part in by_key.items()])
        flat = flatten(mask)
        if is_binary and 2 * flat.size == options and flat.dtype != bool:
            # 0 and 1 force that value, and 2 leaves the choice.
            check_values(flat, 2, where)
            if highest is not None:
                highest[where] = max(highest.get(where, 0), int(flat.max()))
            flat = np.stack([flat != 1, flat != 0], axis=1).ravel()
        if flat.size != options:
            raise Fault(
                f"{where} has {flat.size} values, but {space} has {options} options; if it is"
                " no mask for that space, set env.action_mask: none"
            )
        return as_flags(flat, where)

    return flags


def flaws(highest: dict[str, int]) -> list[str]:
    """One that has ones and never a 2 is most likely meant as the flags of any other space."""
    return [
        f"{where} has only 0 and 1, which for a MultiBinary force a switch off and on, so the agent"
        " has no choice; write 2 where a switch may be either, or give two flags for each switch,"
        " which say whether off and on are legal"
        for where, value in highest.items()
        if value == 1
    ]


def as_flags(values: Any, where: str) -> Any:
    if values.dtype != bool:
        check_values(values, 1, where)
    return values != 0


def check_values(values: Any, most: int, where: str) -> None:
    """Others may mean the opposite, as do 0 and -inf that are to be added to logits."""
    stray = (values != 0) & (values != 1) & (values != most)
    if stray.any():
        raise Fault(
            f"{where} has the value {values[stray].tolist()[0]!r}, but a mask has true or 1"
            " for a legal action, and false or 0 for any other"
        )


def is_nested(mask: Any) -> bool:
    return isinstance(mask, (list, tuple)) and bool(mask) and not np.isscalar(mask[0])


def flatten(mask: Any) -> Any:
    if is_nested(mask):
        return np.concatenate([flatten(part) for part in mask])
    return np.asarray(mask).ravel()

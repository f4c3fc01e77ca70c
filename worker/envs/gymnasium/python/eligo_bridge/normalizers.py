"""Finds the wrappers that normalise by running statistics of their own, which no policy holds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from eligo_bridge import making

RUNNING = "update_running_mean"
# By name, so that those of other libraries count too.
HARMS = {
    "NormalizeObservation": (
        "whose statistics are not saved, so the policy will play wrongly in a new copy; remove it,"
        " since normalize.observations does the same"
    ),
    "NormalizeReward": (
        "so the returns that are shown are not the true ones; remove it, since normalize.rewards"
        " does the same"
    ),
}


def flaws(env: Any) -> list[str]:
    found = (
        f"the environment is wrapped in {type(layer).__name__}, {HARMS[kind.__name__]}"
        for layer in all_layers(env)
        for kind in type(layer).__mro__
        if kind.__name__ in HARMS and getattr(layer, RUNNING, True)
    )
    return list(dict.fromkeys(found))


def all_layers(env: Any) -> Iterator[Any]:
    """With the wrappers of a batch's copies."""
    yield from making.layers(env)
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        for copy in inner.envs:
            yield from making.layers(copy)
    elif isinstance(inner, AsyncVectorEnv):
        # Its copies are in other processes, so one that may have such a wrapper is made here.
        signs = zip(inner.env_fns, inner.call("has_wrapper_attr", RUNNING), inner.call("__str__"))
        suspects = [make for make, has, names in signs if has or any(map(names.count, HARMS))]
        for make in suspects[:1]:
            with closing(make()) as copy:
                yield from making.layers(copy)

"""From what a user passes as an environment to a job's `env`, and a pickle if it needs one."""

import inspect
import re
import sys
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from typing import Any

from eligo._pickling import can_import, dumps

# The bridge to Gymnasium looks for this name, and loads it only on the same kind of Python.
_PICKLE = f"__main__.{sys.implementation.cache_tag}.pickle"


def describe(
    environment: Any, options: Container[str], *, alone: bool
) -> tuple[dict[str, str], dict[str, bytes]]:
    """Returns the field that names it, and what to add to the archive.

    If it travels `alone`, the process that makes it will have only installed modules.
    """
    kind = "factory"
    if isinstance(environment, str):
        factory, name = _registered_here(environment), environment
        if factory is None:
            return {"gymnasium": environment}, {}
    elif callable(environment):
        factory = environment
        kind = "vector" if "num_envs" not in options and _is_batched(factory) else kind
        name = getattr(getattr(factory, "func", factory), "__name__", "")  # Through a partial.
        module = sys.modules.get(getattr(factory, "__module__", ""))
        if module and getattr(module, name, None) is factory and can_import(module, alone):
            return {kind: f"{module.__name__}:{name}"}, {}
    else:
        given = type(getattr(environment, "unwrapped", environment)).__name__
        raise TypeError(
            f"eligo makes many copies of an environment, so it cannot take one {given}; pass its"
            " class, its Gymnasium id, or a function that makes one"
        )
    name = re.sub(r"<lambda>|^$", "environment", name)
    return {kind: f"__main__:{name}"}, {_PICKLE: dumps(factory, alone)}


def _is_batched(factory: Any) -> bool:
    """Whether it is a class of VectorEnv, or a function that has to be given `num_envs`."""
    inner = getattr(factory, "func", factory)
    if any(kind.__name__ == "VectorEnv" for kind in getattr(inner, "__mro__", ())):
        return True
    try:
        return inspect.signature(factory).parameters["num_envs"].default is inspect.Parameter.empty
    except (KeyError, ValueError):
        return False


def _registered_here(name: str) -> Callable[..., Any] | None:
    """What makes that id, if only this process's Gymnasium knows it."""
    gymnasium = sys.modules.get("gymnasium")
    spec = gymnasium.registry.get(name) if gymnasium else None
    if gymnasium is None or spec is None:
        return None
    entry = spec.entry_point
    if not isinstance(entry, str):
        own = getattr(entry, "__module__", "").startswith("gymnasium.")
    elif entry.startswith("__main__:"):
        own, spec = False, replace(spec, entry_point=getattr(sys.modules["__main__"], entry[9:]))
    else:
        own = entry.startswith("gymnasium.")
    if own and f'"{name}"' in inspect.getsource(gymnasium.envs):
        return None
    return partial(gymnasium.make, spec)

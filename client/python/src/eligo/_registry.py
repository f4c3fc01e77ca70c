"""What Gymnasium's registry holds in this process, and would not hold in a new one."""

import ast
import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from eligo._pickling import Call, can_import


def find_spec(name: str) -> Any:
    """The EnvSpec that `gymnasium.make` would take, or None if it needs an import first."""
    module, _, own = name.rpartition(":")
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None or (module and module not in sys.modules):
        return None
    versions = [spec for spec in gymnasium.registry.values() if _without_version(spec) == own]
    return max(versions, key=lambda spec: spec.version or 0, default=gymnasium.registry.get(own))


def is_gymnasiums_id(spec: Any) -> bool:
    return spec.id in _gymnasiums()


def is_gymnasiums(spec: Any) -> bool:
    """Whether it is just as Gymnasium registers it."""
    return bool(_gymnasiums().get(spec.id) == spec)


def maker(spec: Any, alone: bool) -> Callable[..., Any]:
    # The bridge to Gymnasium puts the job's time limit in place of this None.
    limit = {} if spec.max_episode_steps is None else {"max_episode_steps": None}
    return functools.partial(sys.modules["gymnasium"].make, _portable(spec, alone), **limit)


def registration(spec: Any, alone: bool) -> Call:
    registry = Call(getattr, sys.modules["gymnasium"], "registry")
    return Call(operator.setitem, registry, spec.id, _portable(spec, alone))


def registrations(pickled: bytes, alone: bool) -> list[Call]:
    """For a function that calls `gymnasium.make`: the ids that it names, and those overridden."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return []

    def is_named(text: str) -> bool:
        """A pickle has a short string's length before it."""
        return len(raw := text.encode()) < 256 and bytes([len(raw)]) + raw in pickled

    return [
        registration(spec, alone)
        for spec in gymnasium.registry.values()
        if not is_gymnasiums(spec)
        if is_gymnasiums_id(spec) or is_named(spec.id) or is_named(_without_version(spec))
    ]


def home_of(spec: Any) -> str:
    """The module that defines its environment."""
    entry = spec.entry_point
    return entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")


def _without_version(spec: Any) -> str:
    return f"{spec.namespace}/{spec.name}" if spec.namespace else str(spec.name)


def _portable(spec: Any, alone: bool) -> Any:
    """With the entry point itself in place of a name that means nothing elsewhere."""
    module = sys.modules.get(home_of(spec))
    if not isinstance(spec.entry_point, str) or module is None or can_import(module, alone):
        return spec
    return replace(spec, entry_point=getattr(module, spec.entry_point.partition(":")[2]))


@functools.cache
def _gymnasiums() -> dict[str, Any]:
    """Read from its source, since the registry keeps no record of what was overridden."""
    envs = sys.modules["gymnasium"].envs
    specs = []
    for node in ast.walk(ast.parse(inspect.getsource(envs))):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "register":
            with contextlib.suppress(ValueError):  # A few only raise an error, from a function.
                words = map(ast.literal_eval, node.args)
                keywords = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
                specs.append(envs.registration.EnvSpec(*words, **keywords))
    return {spec.id: spec for spec in specs}

"""From what a user passes as an environment to a job's `env`, and a pickle if it needs one."""

import inspect
import operator
import re
import sys
from collections.abc import Container
from typing import Any

from eligo import _registry
from eligo._changes import find_changes
from eligo._pickling import Call, can_import, dumps

# The bridge to Gymnasium looks for these names, and loads them only on the same kind of Python.
_PICKLE = f"__main__.{sys.implementation.cache_tag}.pickle"
_CHANGES = f"__changes__.{sys.implementation.cache_tag}.pickle"


def describe(
    environment: Any, options: Container[str], *, alone: bool
) -> tuple[dict[str, str], dict[str, bytes]]:
    """Returns the field that names it, and what to add to the archive.

    If it travels `alone`, the process that makes it will have only installed modules.
    """
    if isinstance(environment, str):
        return _describe_id(environment, alone)
    if not callable(environment):
        given = type(getattr(environment, "unwrapped", environment)).__name__
        raise TypeError(
            f"eligo makes many copies of an environment, so it cannot take one {given}; pass its"
            " class, its Gymnasium id, or a function that makes one"
        )
    kind = "vector" if "num_envs" not in options and _is_batched(environment) else "factory"
    inner = getattr(environment, "func", environment)  # Through a partial.
    name = getattr(environment, "__name__", getattr(inner, "__name__", ""))
    module = sys.modules.get(getattr(environment, "__module__", ""))
    by_name = module and getattr(module, name, None) is environment and can_import(module, alone)
    used: set[str] = set()
    pickled = dumps(environment, alone, used)
    homes = {getattr(each, "__module__", "") for each in getattr(inner, "__mro__", [inner])}
    setup = find_changes(used, homes, alone).calls
    setup += _registry.registrations(b"" if by_name else pickled, alone)
    if module and by_name:
        return {kind: f"{module.__name__}:{name}"}, _beside(setup, alone)
    name = re.sub(r"<lambda>|^$", "environment", name)
    pickled = dumps(_after(setup, environment), alone) if setup else pickled
    return {kind: f"__main__:{name}"}, {_PICKLE: pickled}


def describe_game(game: Any, *, alone: bool) -> tuple[dict[str, str], dict[str, bytes]]:
    if isinstance(game, str):
        return {"pettingzoo": game}, {}
    named, pickles = describe(game, ("num_envs",), alone=alone)
    return {"pettingzoo": named["factory"]}, pickles


def describe_teacher(teacher: Any, *, alone: bool) -> tuple[str, dict[str, bytes]]:
    """The same for a teacher or an opponent."""
    if not callable(teacher):
        raise TypeError(
            f"a teacher or an opponent must be a callable or 'module:name', not {teacher!r}"
        )
    named, pickles = describe(teacher, ("num_envs",), alone=alone)
    name = named["factory"].replace("__main__:", "__teacher__:").replace(":environment", ":teacher")
    names = {_PICKLE: _PICKLE.replace("__main__", "__teacher__"), _CHANGES: f"{_CHANGES}.pickle"}
    return name, {names[file]: pickled for file, pickled in pickles.items()}


def _describe_id(name: str, alone: bool) -> tuple[dict[str, str], dict[str, bytes]]:
    spec = _registry.find_spec(name)
    if spec is None:
        return {"gymnasium": name}, {}
    registrar = name.rpartition(":")[0]
    homes = {_registry.home_of(spec), registrar}
    if registrar or _registry.is_gymnasiums_id(spec):
        setup, overridden = find_changes((), homes, alone, spec.id if registrar else "")
        if overridden or not (registrar or _registry.is_gymnasiums(spec)):
            setup.append(_registry.registration(spec, alone))
        return {"gymnasium": name}, _beside(setup, alone)
    factory = _registry.maker(spec, alone)
    used: set[str] = set()
    dumps(factory, alone, used)
    setup = find_changes(used, homes, alone).calls
    return {"factory": f"__main__:{name}"}, {_PICKLE: dumps(_after(setup, factory), alone)}


def _beside(setup: list[Call], alone: bool) -> dict[str, bytes]:
    """For an environment that keeps its name, so that a run resumes with or without them."""
    return {_CHANGES: dumps(setup, alone)} if setup else {}


def _after(setup: list[Call], factory: Any) -> Any:
    """Is unpickled as the factory, once those calls have been made."""
    return Call(operator.getitem, [factory, *setup], 0) if setup else factory


def _is_batched(factory: Any) -> bool:
    """Whether it is a class of VectorEnv, or a function that has to be given `num_envs`."""
    inner = getattr(factory, "func", factory)
    if any(kind.__name__ == "VectorEnv" for kind in getattr(inner, "__mro__", ())):
        return True
    try:
        return inspect.signature(factory).parameters["num_envs"].default is inspect.Parameter.empty
    except (KeyError, ValueError):
        return False

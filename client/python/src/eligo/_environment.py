"""From what a user passes as an environment to a job's `env`, and a pickle if it needs one."""

import inspect
import io
import re
import sys
import sysconfig
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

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
        if module and getattr(module, name, None) is factory and _can_import(module, alone):
            return {kind: f"{module.__name__}:{name}"}, {}
    else:
        given = type(getattr(environment, "unwrapped", environment)).__name__
        raise TypeError(
            f"eligo makes many copies of an environment, so it cannot take one {given}; pass its"
            " class, its Gymnasium id, or a function that makes one"
        )
    name = re.sub(r"<lambda>|^$", "environment", name)
    return {kind: f"__main__:{name}"}, {_PICKLE: _pickle(factory, alone)}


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


def _can_import(module: ModuleType, alone: bool) -> bool:
    """Whether another process would find it by its name."""
    if module.__name__ == "__main__":
        return False
    file = inspect.getattr_static(module, "__file__", None)
    if not isinstance(file, str) or not file.endswith(".py") or _is_installed(Path(file)):
        return True
    top = module.__name__.partition(".")[0]
    return not alone and any(finder.find_spec(top, None) for finder in sys.meta_path)


def _is_installed(path: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib"))
    return standard in path.parents or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        """Leaves out a class's random id, so that the same code keeps its hash."""
        reduced = super().reducer_override(thing)
        if reduced is NotImplemented or not reduced[0].__name__.startswith("_make_skeleton"):
            return reduced
        make, arguments, *rest = reduced
        return make, (*arguments[:-2], None, arguments[-1]), *rest


def _pickle(factory: Callable[..., Any], alone: bool) -> bytes:
    """What it uses of modules that cannot be imported there goes into the pickle."""
    by_value = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name != "__main__"
        if name not in cloudpickle.list_registry_pickle_by_value()
        if not _can_import(module, alone)
    ]
    file = io.BytesIO()
    try:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(file).dump(factory)
    except Exception as error:
        raise TypeError(
            f"the environment cannot be sent to the processes that run it: {error}. Make such"
            " things inside it, as in __init__, not beside it"
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()

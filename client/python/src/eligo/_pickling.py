"""Pickles an environment for processes that have Gymnasium, and nothing of this package."""

import functools
import importlib.metadata
import inspect
import io
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

_CACHED_FUNCTION = type(functools.cache(len))


class Call:
    """Is unpickled as the result of that call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*self._arguments)(*arguments)


def can_import(module: ModuleType, alone: bool) -> bool:
    """Whether another process would find it by its name. One that is `alone` has only packages."""
    if module.__name__ == "__main__":
        return False
    if is_installed(module):
        return True
    top = module.__name__.partition(".")[0]
    return not alone and any(finder.find_spec(top, None) for finder in sys.meta_path)


def is_installed(module: ModuleType) -> bool:
    """Whether it is Python's or a package's, and not the user's own."""
    file = inspect.getattr_static(module, "__file__", None)
    top = module.__name__.partition(".")[0]
    if not isinstance(file, str) or not file.endswith(".py") or top == "gymnasium":
        return True
    path = Path(file)
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    # As `pip install --target` leaves it.
    depth = module.__name__.count(".") + (path.name == "__init__.py")
    in_target = depth < len(path.parents) and top in _installed_in(path.parents[depth])
    return in_target or Path(sysconfig.get_path("stdlib")) in path.parents


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The top-level modules that an installer has put there."""
    found = importlib.metadata.distributions(path=[str(folder)])
    records = (line for each in found for line in (each.read_text("RECORD") or "").splitlines())
    return {line.partition(",")[0].partition("/")[0].removesuffix(".py") for line in records}


def dumps(thing: Any, alone: bool, used: set[str] | None = None) -> bytes:
    """What it uses of modules that cannot be imported there goes into the pickle.

    `used` gets the names of the modules that it refers to.
    """
    by_value = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name != "__main__"
        if name not in cloudpickle.list_registry_pickle_by_value()
        if not can_import(module, alone)
    ]
    file = io.BytesIO()
    try:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(file, set() if used is None else used).dump(thing)
    except Exception as error:
        raise TypeError(
            f"the environment cannot be sent to the processes that run it: {error}. Make such"
            " things inside it, as in __init__, not beside it"
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, used: set[str]) -> None:
        super().__init__(file)
        self._used = used

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self._used.add(thing.__name__)
        elif isinstance(thing, type | FunctionType | _CACHED_FUNCTION):
            self._used.add(thing.__module__)
        if type(thing) is _CACHED_FUNCTION and not _goes_by_name(thing):
            settings = thing.cache_parameters()
            cache = Call(functools.lru_cache, settings["maxsize"], settings["typed"])
            return cache, (thing.__wrapped__,)
        if type(thing) is functools.cached_property:  # Until Python 3.12, it holds a lock.
            return functools.cached_property, (thing.func,), {"attrname": thing.attrname}
        reduced = super().reducer_override(thing)
        if reduced is NotImplemented or not reduced[0].__name__.startswith("_make_skeleton"):
            return reduced
        # Leaves out a class's random id, so that the same code keeps its hash.
        make, arguments, *rest = reduced
        return make, (*arguments[:-2], None, arguments[-1]), *rest


def _goes_by_name(function: Any) -> bool:
    module = function.__module__
    if module == "__main__" or module in cloudpickle.list_registry_pickle_by_value():
        return False
    found: Any = sys.modules.get(module)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function

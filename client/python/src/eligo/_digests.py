"""Digests of modules' variables, which are equal in processes where the values are.

As a program, it imports modules and writes theirs. It needs nothing else of this package.
"""

import enum
import hashlib
import importlib
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle


class Variable(NamedTuple):
    owner: Any  # A module, a class or a function.
    name: str
    value: Any


def variables(modules: Mapping[str, bool]) -> dict[str, Variable]:
    """By "module:path". Each module comes with whether only its constants count."""
    found = {}
    for name in modules.keys() & sys.modules.keys():
        for path, variable in _within(sys.modules[name], name):
            if not modules[name] or path.isupper():
                found[f"{name}:{path}"] = variable
    return dict(sorted(found.items()))


def _within(owner: Any, module: str, prefix: str = "") -> Iterator[tuple[str, Variable]]:
    for name, value in list(vars(owner).items()):
        is_pythons = name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)
        if is_pythons or isinstance(value, ModuleType):
            continue
        path = prefix + name
        yield path, Variable(owner, name, value)
        if not is_defined_as(value, module, path) or isinstance(value, enum.EnumMeta):
            continue
        if isinstance(value, type):
            yield from _within(value, module, f"{path}.")
        else:
            for defaults in ("__defaults__", "__kwdefaults__"):
                yield f"{path}.{defaults}", Variable(value, defaults, getattr(value, defaults))


def is_defined_as(value: Any, module: str, path: str) -> bool:
    """Whether it is the class or function that the module's source has there."""
    if not isinstance(value, type | FunctionType):
        return False
    is_own = isinstance(value, type) or value.__globals__.get("__name__") == module
    return is_own and (value.__module__, value.__qualname__) == (module, path)


def digest(value: Any) -> str:
    total = hashlib.sha256()
    try:
        _Digester(SimpleNamespace(write=total.update)).dump(value)
    except Exception:
        return f"some {type(value).__name__}"
    return total.hexdigest()


class _Digester(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, thing: Any) -> bytes | None:
        """Stands in for what a pickle would tell apart though it is the same."""
        kind = type(thing)
        if kind is str:
            return repr(thing).encode()
        if kind in (set, frozenset):
            return repr(sorted(map(digest, thing))).encode()
        if kind is FunctionType:
            code = thing.__code__
            constants = [each for each in code.co_consts if not isinstance(each, type(code))]
            cells = (cell.cell_contents for cell in thing.__closure__ or ())
            held = [each for each in cells if not callable(each)]
            return digest((code.co_name, code.co_code, code.co_names, constants, held)).encode()
        if issubclass(kind, type):
            return f"{thing.__module__}:{thing.__qualname__}".encode()
        if issubclass(kind, getattr(sys.modules.get("gymnasium"), "Space", ())):
            # To draw from a space does not change it.
            return digest((kind, vars(thing) | {"_np_random": None})).encode()
        return None


def digests(modules: Mapping[str, bool], spec_id: str) -> dict[str, str]:
    """With those of the modules' presence, and of that id's entry in Gymnasium's registry."""
    found = {key: digest(variable.value) for key, variable in variables(modules).items()}
    found |= dict.fromkeys(modules.keys() & sys.modules.keys(), "imported")
    if spec_id:
        found[""] = digest(sys.modules["gymnasium"].registry.get(spec_id))
    return found


if __name__ == "__main__":
    imports, watched, wanted_id, answer = json.load(sys.stdin)
    for each in imports:
        importlib.import_module(each)
    Path(answer).write_text(json.dumps(digests(watched, wanted_id)))

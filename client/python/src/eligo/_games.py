"""Tells PettingZoo's environments from Gymnasium's, before either has been made for training."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any

from eligo import _registry


def find_game(environment: Any, options: Mapping[str, Any], *, certain: bool) -> Any:
    """An id that any process knows, or else what makes the game. None if it is no game."""
    if isinstance(environment, str):
        return _find_id(environment) or (environment if certain else None)
    return environment if certain or _makes_game(environment, options) else None


def _makes_game(factory: Any, options: Mapping[str, Any]) -> bool:
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo is None or not callable(factory):
        return False
    kinds, inner = (pettingzoo.AECEnv, pettingzoo.ParallelEnv), getattr(factory, "func", factory)
    if isinstance(inner, type):
        return issubclass(inner, kinds)
    with suppress(Exception), closing(factory(**options)) as env:  # Training names any fault.
        return isinstance(env, kinds)
    return False


def _find_id(name: str) -> Any:
    module, _, own = name.rpartition(":")
    # Each of PettingZoo's own ids has a namespace.
    worth_importing = "/" in own and importlib.util.find_spec("pettingzoo") is not None
    if _registry.find_spec(name) is not None or not (
        worth_importing or "pettingzoo" in sys.modules
    ):
        return None
    pettingzoo = importlib.import_module("pettingzoo")
    if module:
        with suppress(ImportError):
            importlib.import_module(module)
    for kind in ("parallel", "aec"):
        with suppress(Exception):  # It lacks the id, or has no registry.
            spec = pettingzoo.spec(kind, own)
            is_its_own = isinstance(spec.entry_point, str) and spec.entry_point.startswith(
                "pettingzoo."
            )
            if module or is_its_own:
                return name
            maker: Any = partial(pettingzoo.make, kind, spec)
            maker.__name__ = own
            return maker
    # So that PettingZoo, and not Gymnasium, says what is wrong with the id.
    namespace = own[: own.rfind("/") + 1]
    if module or not namespace:
        return None
    ids = getattr(pettingzoo, "aec_registry", ())
    return name if any(each.startswith(namespace) for each in ids) else None

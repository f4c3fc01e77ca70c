"""From a job's `env` to a Gymnasium environment."""

from __future__ import annotations

import filecmp
import importlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from eligo_bridge.faults import Fault, Lack
from eligo_bridge.options import options_of

# Well-known modules, by the ids that they register when imported.
REGISTRARS = {
    r"^ALE/|NoFrameskip-v": "ale_py",
    r"^MiniGrid-|^BabyAI-": "minigrid",
    r"^(highway|merge|roundabout|parking|intersection|racetrack)(-fast)?-v": "highway_env",
    r"^Fetch|^(Ant|Point)Maze|^Adroit|^Hand": "gymnasium_robotics",
}


def make(spec: dict[str, Any], pickled: Any, **overrides: Any) -> Any:
    """`pickled` is the factory, if the job has brought it."""
    options = {**options_of(spec), **overrides}
    limit = int(spec.get("max_episode_steps", 0))
    if limit and awaits_limit(pickled):
        return call_factory(pickled, {**options, "max_episode_steps": limit})
    if "factory" in spec:
        env = call_factory(find_factory(spec["factory"]) if pickled is None else pickled, options)
        return gymnasium.wrappers.TimeLimit(env, limit) if limit else env
    if spec["gymnasium"].count(":") > 1:
        raise Fault("it must be ID or module:ID")
    if limit:
        options["max_episode_steps"] = limit
    return gymnasium.make(spec["gymnasium"], **options)


def awaits_limit(pickled: Any) -> bool:
    """Whether it is an id that a script has registered with a limit, which the job's replaces."""
    is_make = isinstance(pickled, partial) and pickled.func is gymnasium.make
    return is_make and pickled.keywords.get("max_episode_steps", 0) is None


@contextmanager
def naming_missing_modules() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not error.name:
            raise Lack(str(error)) from None
        # No `pip install`: the package of that name may be a stranger's.
        raise Lack(
            f"{sys.executable} has no module {error.name}; put its folder on PYTHONPATH, or install"
            " the package that it belongs to"
        ) from None


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Says what Gymnasium lacks."""
    try:
        yield
    except gymnasium.error.UnregisteredEnv as error:
        raise Lack(f"{error}{registration_advice(name)}") from None
    except gymnasium.error.DependencyNotInstalled as error:
        raise Lack(str(error)) from None


def registration_advice(name: str) -> str:
    if ":" in name:
        return ""
    for pattern, module in REGISTRARS.items():
        if re.search(pattern, name):
            return f" It is registered by the module {module}, so write {module}:{name}"
    return f" If a module registers it, write MODULE:{name}"


def find_factory(name: str) -> Any:
    module, _, function = name.partition(":")
    if not module or not function:
        raise Fault("it must be module:function")
    factory: Any = importlib.import_module(module)
    for part in function.split("."):
        factory = getattr(factory, part, None)
    if not callable(factory):
        raise Fault(f"the module {module} has no function {function}; it is {file_of(module)}")
    return factory


def call_factory(factory: Any, options: dict[str, Any]) -> Any:
    env = factory(**options)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise Fault(
            f"it must return one gymnasium.Env, not {type(env).__name__}; for a VectorEnv, name a"
            " function of num_envs in env.vector, or give eligo.train one that requires num_envs"
        )
    if any(kind.__name__ in ("AECEnv", "ParallelEnv") for kind in type(env).__mro__):
        raise Fault(
            "it returns a PettingZoo environment; name it in env.pettingzoo, or give eligo.train"
            " agents={}"
        )
    if not isinstance(env, gymnasium.Env):
        raise Fault(f"it must return one gymnasium.Env, not {type(env).__name__}")
    return env


def file_of(module: str) -> str:
    """Nothing unless it has been imported. It does not wake a lazy module."""
    file = inspect.getattr_static(sys.modules.get(module), "__file__", None)
    return file if isinstance(file, str) else ""


def is_installed(path: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib"))
    return standard in path.parents or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def hiding(module: str, folder: str) -> str:
    """Says so if that module, which has been imported, hides a different one in the folder."""
    used, stem = file_of(module), Path(folder, *module.split("."))
    for own in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
        if not own.is_file():
            continue
        if Path(used).is_file() and filecmp.cmp(own, used, shallow=False):
            return ""
        return (
            f"the module {module} is {used or 'built into Python'}, which hides {own}; rename or"
            " remove the one that you do not mean"
        )
    return ""


def layers(env: Any) -> list[Any]:
    """Its wrappers, from the outside."""
    is_wrapper = isinstance(env, (gymnasium.Wrapper, gymnasium.vector.VectorWrapper))
    return [env, *layers(env.env)] if is_wrapper else []


def time_limit(env: Any) -> int:
    """The tightest limit among the environment's wrappers, or 0."""
    limits = [layer for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    return min((int(limit._max_episode_steps) for limit in limits), default=0)

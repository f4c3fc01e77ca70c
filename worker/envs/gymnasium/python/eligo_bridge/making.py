"""From a job's `env` to a Gymnasium environment."""

from __future__ import annotations

import importlib
from typing import Any

import gymnasium

from eligo_bridge.faults import Fault, Lack, lacking


def plain(value: dict[str, Any]) -> Any:
    """An eligo.v1.Value in JSON, as what the job file said."""
    for kind, content in value.items():
        if kind == "list":
            return [plain(item) for item in content.get("items", [])]
        if kind == "map":
            return plain_mapping(content.get("entries", {}))
        return {"flag": bool, "integer": int, "real": float, "text": str}[kind](content)
    return None


def plain_mapping(entries: dict[str, Any]) -> dict[str, Any]:
    # Protobuf's order differs from one process to the next.
    return {key: plain(entries[key]) for key in sorted(entries)}


def make(spec: dict[str, Any], **overrides: Any) -> Any:
    options = {**plain_mapping(spec.get("options", {})), **overrides}
    limit = int(spec.get("max_episode_steps", 0))
    try:
        if "factory" in spec:
            env = call_factory(spec["factory"], options)
            return gymnasium.wrappers.TimeLimit(env, limit) if limit else env
        if spec["gymnasium"].count(":") > 1:
            raise Fault("it must be ID or module:ID")
        if limit:
            options["max_episode_steps"] = limit
        return gymnasium.make(spec["gymnasium"], **options)
    except ModuleNotFoundError as error:
        # gymnasium.make wraps the first error in one that has no name.
        name = error.name or getattr(error.__cause__, "name", None)
        if not name:
            raise Lack(str(error)) from None
        raise lacking(
            f"has no module {name}",
            f"install {name.partition('.')[0]}",
            "put the module's folder on PYTHONPATH",
        ) from None
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DependencyNotInstalled) as error:
        raise Lack(str(error)) from None


def call_factory(name: str, options: dict[str, Any]) -> Any:
    module, _, function = name.partition(":")
    if not module or not function:
        raise Fault("it must be module:function")
    factory = getattr(importlib.import_module(module), function, None)
    if not callable(factory):
        raise Fault(f"the module {module} has no function {function}")
    env = factory(**options)
    if not isinstance(env, gymnasium.Env):
        raise Fault(f"it must return one gymnasium.Env, not {type(env).__name__}")
    return env


def time_limit(env: Any) -> int:
    """The tightest limit among the environment's wrappers, or 0."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=0)

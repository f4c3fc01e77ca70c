"""From a job's `env.vector` or `env.envpool` to a Gymnasium VectorEnv, and how that resets."""

from __future__ import annotations

import importlib
import inspect
from enum import Enum
from functools import partial
from typing import Any, Callable

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from eligo_bridge import making
from eligo_bridge.faults import Fault, Lack
from eligo_bridge.options import options_of

MODE_KEY = "autoreset_mode"
NO_LIMIT = 2**31 - 1  # EnvPool's.


class Mode(Enum):
    """gymnasium.vector.AutoresetMode, which Gymnasium 1.0 lacks."""

    NEXT_STEP = "NextStep"
    SAME_STEP = "SameStep"
    DISABLED = "Disabled"


def make(spec: dict[str, Any], pickled: Any, count: int) -> Any:
    """`pickled` is the function, if the job has brought it."""
    options = options_of(spec)
    if "num_envs" in options:
        raise Fault("env.options cannot have num_envs; that is rollout.envs_per_shard")
    if "envpool" in spec:
        return Pool(spec["envpool"], count, int(spec.get("max_episode_steps", 0)), options)
    function = making.find_factory(spec["vector"]) if pickled is None else pickled
    env = sized(function, count, options)()
    if not isinstance(env, VectorEnv):
        raise Fault(f"it must return a gymnasium.vector.VectorEnv, not {type(env).__name__}")
    for name in ("num_envs", "single_observation_space", "single_action_space"):
        if not hasattr(env, name):
            raise Fault(f"the VectorEnv has no {name}")
    if env.num_envs != count:
        raise Fault(
            f"it was asked for a num_envs of {count}, and made {env.num_envs}; if its size is"
            f" fixed, set rollout.envs_per_shard: {env.num_envs}, and leave out evaluation.envs and"
            " --envs"
        )
    if hasattr(env.unwrapped, "all_env_ids"):
        raise Fault("EnvPool ignores the seed of a reset; name its task in env.envpool instead")
    return env


def sized(function: Any, count: int, options: dict[str, Any]) -> Callable[[], Any]:
    """Passes num_envs by name, or else first, unless the function has no place for it."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return partial(function, count, **options)
    first = parameters[0] if parameters else None
    if any(each.name == "num_envs" and each.kind != each.POSITIONAL_ONLY for each in parameters):
        return partial(function, num_envs=count, **options)
    if first is None or first.name in options or first.kind == first.KEYWORD_ONLY:
        return partial(function, **options)
    if first.kind == first.VAR_KEYWORD:
        return partial(function, num_envs=count, **options)
    return partial(function, count, **options)


def holds_copies(env: Any) -> bool:
    return isinstance(env.unwrapped, (SyncVectorEnv, AsyncVectorEnv))


def mode_of(env: Any) -> Mode:
    given = env.metadata.get(MODE_KEY)
    if holds_copies(env) and env.metadata is env.unwrapped.metadata:
        # Their metadata is that of the copies' class, which any other batch of it overwrites.
        given = getattr(env.unwrapped, MODE_KEY, Mode.NEXT_STEP)
    try:
        return Mode(getattr(given, "value", given))
    except ValueError:
        raise Fault(
            f'metadata["{MODE_KEY}"] is {given!r}, so it is unknown when the VectorEnv resets an'
            ' environment; set it to a gymnasium.vector.AutoresetMode, or to "NextStep", "SameStep"'
            ' or "Disabled"'
        ) from None


class Innermost:
    """Keeps what the environment within all wrappers last returned from `step` or `reset`."""

    def __init__(self, env: Any, watch_steps: Callable[[Any], None]) -> None:
        self.result: Any = None
        self.watch_steps = watch_steps
        inner = env.unwrapped
        inner.step, inner.reset = partial(self.step, inner.step), partial(self.call, inner.reset)

    def call(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        self.result = method(*arguments, **keywords)
        return self.result

    def step(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        self.watch_steps(self.call(method, *arguments, **keywords))
        return self.result

    def gave(self, place: int, value: Any) -> bool:
        """Whether that part of a result has come through the wrappers as it was."""
        return isinstance(self.result, tuple) and self.result[place] is value


def attribute(env: Any, name: str) -> Any:
    """Of the batch or a wrapper, or else a function that collects it from the copies within."""
    for layer in (*making.layers(env), env.unwrapped):
        if hasattr(layer, name):
            return getattr(layer, name)
    if holds_copies(env) and all(env.unwrapped.call("has_wrapper_attr", name)):
        return partial(env.unwrapped.call, name)
    raise AttributeError(name)


class Pool(VectorEnv):  # type: ignore[misc]
    """EnvPool takes its seed when it is made, so a reset with a seed makes it."""

    def __init__(self, name: str, count: int, limit: int, options: dict[str, Any]) -> None:
        envpool = importlib.import_module("envpool")
        if name not in envpool.list_all_envs():
            raise Lack(
                f"EnvPool {envpool.__version__} has no such task; see envpool.list_all_envs()"
            )
        for key in options.keys() & {"seed", "env_seed", "batch_size"}:
            raise Fault(f"env.options cannot have {key}, which eligo sets")
        options = {"num_envs": count, "num_threads": 1, **options}
        if limit:
            options["max_episode_steps"] = min(limit, NO_LIMIT)
        spec = envpool.make_spec(name, **options)
        if spec.config.max_num_players > 1:
            raise Fault("it has several players, and eligo trains one")
        # Only a pool says how it resets. Before EnvPool named that, all did so in the next step.
        smallest = envpool.make_gymnasium(name, **{**options, "num_envs": 1})
        self.metadata = {MODE_KEY: getattr(smallest, "metadata", {}).get(MODE_KEY, Mode.NEXT_STEP)}
        self.num_envs = count
        self.single_observation_space = spec.gymnasium_observation_space
        self.single_action_space = spec.gymnasium_action_space
        self.time_limit = spec.config.max_episode_steps % NO_LIMIT
        self.make = partial(envpool.make_gymnasium, name, **options)

    def reset(self, *, seed: int | None = None) -> Any:
        if seed is not None:
            self.pool = self.make(seed=seed)
        return self.pool.reset()

    def step(self, actions: Any) -> Any:
        return self.pool.step(actions)

"""Steps a batch of environments in the plainest way, and learns nothing. Prints one JSON object.

The actions are drawn beforehand, as an untrained policy would draw them. Resets have no seed.
"""

import argparse
import json
import pkgutil
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import gymnasium
import numpy as np


def maker(kind: str, name: str) -> Callable[[], Any]:
    """Of one environment, from a job's `env`."""
    factory: Callable[[], Any] = (
        pkgutil.resolve_name(name) if kind == "factory" else partial(gymnasium.make, name)
    )
    return factory


def draw(space: Any, steps: int, envs: int) -> Any:
    random = np.random.default_rng(0)
    if isinstance(space, gymnasium.spaces.Discrete):
        return random.integers(space.n, size=(steps // envs, envs))
    normal = random.normal(size=(steps // envs, envs, *space.shape))
    return normal.clip(space.low, space.high).astype(space.dtype)


def one_by_one(make: Callable[[], Any], count: int, steps: int) -> float:
    envs = [make() for _ in range(count)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    drawn = [list(row) for row in draw(envs[0].action_space, steps, count)]
    start = time.perf_counter()
    for actions in drawn:
        for env, action in zip(envs, actions, strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return len(drawn) * count / (time.perf_counter() - start)


def pooled(name: str, count: int, steps: int) -> float:
    """A step that only resets counts, as it does in training."""
    import envpool

    pool = envpool.make_gymnasium(name, num_envs=count, num_threads=1)
    pool.reset()
    drawn = draw(pool.action_space, steps, count)
    start = time.perf_counter()
    for actions in drawn:
        pool.step(actions)
    return len(drawn) * count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["gymnasium", "factory", "envpool"])
    parser.add_argument("name")
    parser.add_argument("--envs", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    arguments = parser.parse_args()
    sizes = arguments.envs, arguments.steps
    if arguments.kind == "envpool":
        rate, about = pooled(arguments.name, *sizes), f"EnvPool {version('envpool')}"
    else:
        rate = one_by_one(maker(arguments.kind, arguments.name), *sizes)
        about = f"Gymnasium {version('gymnasium')}"
    print(json.dumps({"steps_per_second": rate, "about": about}))


if __name__ == "__main__":
    main()

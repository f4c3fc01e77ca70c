"""Stable-Baselines3's PPO or SAC with its own defaults, behind VecNormalize, on one thread.

Its settings do not depend on the number of steps, so one run serves every budget. It prints one
JSON object: for each budget, the greedy return and the CPU seconds outside the environment.
"""

import argparse
import importlib
import json
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


class Timed(gymnasium.Wrapper):  # type: ignore[misc]  # mypy does not see the base class.
    seconds = 0.0

    def step(self, action: Any) -> Any:
        start = time.thread_time()
        result = self.env.step(action)
        self.seconds += time.thread_time() - start
        return result


def make(task: str) -> Any:
    """A Gymnasium id or module:Class, flattened and with its actions rescaled."""
    if ":" in task:
        module, name = task.split(":")
        env = getattr(importlib.import_module(module), name)()
    else:
        env = gymnasium.make(task)
    if isinstance(env.observation_space, gymnasium.spaces.Dict):
        env = gymnasium.wrappers.FlattenObservation(env)
    if isinstance(env.action_space, gymnasium.spaces.Box):
        env = gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    return env


def trace(model: PPO) -> None:
    """Takes Python out of the policy's passes, which saves time and changes no bit."""
    policy = model.policy
    batch = torch.zeros(model.batch_size, *model.observation_space.shape)
    with torch.random.fork_rng():
        inputs = {"forward": batch[:1], "evaluate_actions": (batch, policy(batch)[0].detach())}
        traced = torch.jit.trace_module(policy, inputs, check_trace=False)
    policy.forward, policy.evaluate_actions = traced.forward, traced.evaluate_actions


def make_model(algorithm: str, env: VecNormalize, seed: int) -> PPO | SAC:
    """The checks of arguments and Adam's plain form would only cost it time."""
    torch.distributions.Distribution.set_default_validate_args(False)
    if algorithm == "SAC":
        return SAC("MlpPolicy", env, seed=seed, policy_kwargs={"optimizer_kwargs": {"fused": True}})
    fused = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    model = PPO("MlpPolicy", env, seed=seed, policy_kwargs=fused)
    trace(model)
    return model


def greedy_return(model: PPO | SAC, scaling: VecNormalize, task: str, seeds: list[int]) -> float:
    envs = [make(task) for _ in seeds]
    playing = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)}
    total = 0.0
    while playing:
        observations = scaling.normalize_obs(np.stack(list(playing.values())))
        actions, _ = model.predict(observations, deterministic=True)
        for env, action in zip(list(playing), actions, strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / len(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithm", choices=["PPO", "SAC"], required=True)
    parser.add_argument("--task", required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--budgets", type=int, nargs="+", required=True)
    parser.add_argument("--episode-seeds", type=int, nargs="+", required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    timed = Timed(make(arguments.task))
    env = VecNormalize(make_vec_env(lambda: timed, seed=arguments.seed))
    model = make_model(arguments.algorithm, env, arguments.seed)
    seconds = 0.0
    points = {}
    for budget in arguments.budgets:
        start = time.process_time()
        with torch.jit.optimized_execution(False):
            model.learn(budget - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - start
        score = greedy_return(model, env, arguments.task, arguments.episode_seeds)
        points[budget] = {
            "steps": model.num_timesteps,
            "greedy_return": float(f"{score:.6g}"),
            "own_seconds": round(seconds - timed.seconds, 2),
        }
    print(json.dumps(points))


if __name__ == "__main__":
    main()

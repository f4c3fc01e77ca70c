"""Stable-Baselines3's PPO with its own defaults, behind VecNormalize, on one thread.

Prints one JSON object: the learning curve without start-up, and the greedy return at the end.
"""

import argparse
import importlib
import json
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


class Curve(BaseCallback):  # type: ignore[misc]  # mypy does not see the base class.
    """After each rollout: the steps, the seconds and the mean return of the last 100 episodes."""

    def __init__(self) -> None:
        super().__init__()
        self.start = time.perf_counter()
        self.points: list[list[float]] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        returns = [episode["r"] for episode in self.model.ep_info_buffer]
        if len(returns) == 100:
            seconds = time.perf_counter() - self.start
            self.points.append([self.num_timesteps, seconds, float(np.mean(returns))])


def make(task: str) -> Any:
    """A Gymnasium id, or module:Class with its actions rescaled, as the peer's docs advise."""
    if ":" not in task:
        return gymnasium.make(task)
    module, name = task.split(":")
    env = getattr(importlib.import_module(module), name)()
    return gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", required=True)
    for name in ("--seed", "--steps", "--episodes", "--evaluation-seed"):
        parser.add_argument(name, type=int, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    env = VecNormalize(make_vec_env(lambda: make(arguments.task), seed=arguments.seed))
    model = PPO("MlpPolicy", env, seed=arguments.seed)
    curve = Curve()
    model.learn(arguments.steps, callback=curve)
    env.training = False
    env.seed(arguments.evaluation_seed)
    greedy_return, _ = evaluate_policy(model, env, arguments.episodes)  # Of the unscaled rewards.
    print(json.dumps({"greedy_return": float(greedy_return), "curve": curve.points}))


if __name__ == "__main__":
    main()

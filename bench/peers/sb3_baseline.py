#!/usr/bin/env python3
"""Stable-Baselines3 on the work that eligo's benchmarks use. Prints one JSON object.

    sb3_baseline.py throughput gymnasium CartPole-v1 [--algorithm A2C] [--envs 16] [--rollout 16]
    sb3_baseline.py solve CartPole-v1 [--algorithm PPO] [--seed 0] [--limit SECONDS]

`throughput` trains separate 64x64 tanh networks, or the Nature network on images, and PPO makes
10 epochs of 16 minibatches by default. `solve` uses the RL Baselines3 Zoo settings and stops when
the mean return of the last 100 training episodes reaches the task's threshold. Both run on one
thread and leave out start-up.
"""

import argparse
import json
import math
import sys
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from alone import maker
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

VERSIONS = (
    f"{version('stable_baselines3')} on PyTorch {version('torch')} "
    f"and Gymnasium {version('gymnasium')}"
)
ALGORITHMS = {"A2C": A2C, "PPO": PPO}
THRESHOLDS = {"CartPole-v1": 475, "Acrobot-v1": -100, "MountainCar-v0": -110}

PPO_CARTPOLE = dict(
    n_steps=32,
    batch_size=256,
    gae_lambda=0.8,
    gamma=0.98,
    n_epochs=20,
    learning_rate=lambda left: 1e-3 * left,
    clip_range=lambda left: 0.2 * left,
)

# (algorithm, task): environments, step budget, normalise, constructor arguments
SETTINGS: dict[tuple[str, str], tuple[int, int, bool, dict[str, Any]]] = {
    ("A2C", "CartPole-v1"): (8, 500_000, False, dict(ent_coef=0.0)),
    ("A2C", "Acrobot-v1"): (16, 500_000, True, dict(ent_coef=0.0)),
    ("A2C", "MountainCar-v0"): (16, 1_000_000, True, dict(ent_coef=0.0)),
    ("PPO", "CartPole-v1"): (8, 100_000, False, PPO_CARTPOLE),
    ("PPO", "Acrobot-v1"): (16, 1_000_000, True, dict(n_steps=256, gae_lambda=0.94, n_epochs=4)),
    ("PPO", "MountainCar-v0"): (16, 1_000_000, True, dict(n_steps=16, gae_lambda=0.98, n_epochs=4)),
}


class StopWhenSolved(BaseCallback):  # type: ignore[misc]  # mypy does not see the base class.
    def __init__(self, threshold: float, deadline: float) -> None:
        super().__init__()
        self.threshold = threshold
        self.deadline = deadline
        self.solved = False

    def _on_step(self) -> bool:
        if self.locals["dones"].any() and len(self.model.ep_info_buffer) == 100:
            mean = np.mean([episode["r"] for episode in self.model.ep_info_buffer])
            self.solved = bool(mean >= self.threshold)
        return not self.solved and time.perf_counter() < self.deadline


def throughput(env: Any, options: argparse.Namespace) -> dict[str, object]:
    algorithm, rollout = options.algorithm, options.rollout
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    if is_image_space(env.observation_space):
        policy = "CnnPolicy"
    samples = env.num_envs * rollout
    settings = {"n_steps": rollout, "seed": 0, "device": options.device}
    if algorithm == "PPO":
        settings |= {"n_epochs": options.epochs, "batch_size": samples // options.minibatches}
    model = ALGORITHMS[algorithm](policy, env, **settings)
    if model.device != torch.device(options.device):  # It would go on with the CPU.
        sys.exit(f"PyTorch cannot use {options.device}")
    model.learn(max(samples, 1024))
    start = time.perf_counter()
    model.learn(options.steps)
    rate = model.num_timesteps / (time.perf_counter() - start)
    return {"steps_per_second": rate, "about": f"{VERSIONS}; {algorithm}"}


def solve(algorithm: str, task: str, seed: int, limit: float) -> dict[str, object]:
    envs, budget, normalise, arguments = SETTINGS[algorithm, task]
    env = make_vec_env(task, envs, seed=seed)
    if normalise:
        env = VecNormalize(env)
    model = ALGORITHMS[algorithm]("MlpPolicy", env, seed=seed, **arguments)
    start = time.perf_counter()
    stop = StopWhenSolved(THRESHOLDS[task], start + limit)
    model.learn(budget, callback=stop)
    return {
        "solved": stop.solved,
        "steps": model.num_timesteps,
        "seconds": time.perf_counter() - start,
        "about": f"{VERSIONS}; the Zoo's settings, and its budget of {budget:,} steps",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    speed = commands.add_parser("throughput")
    speed.add_argument("kind", choices=["gymnasium", "factory"])
    speed.add_argument("name")
    speed.add_argument("--algorithm", choices=ALGORITHMS, default="A2C")
    speed.add_argument("--envs", type=int, default=16)
    speed.add_argument("--rollout", type=int, default=16)
    speed.add_argument("--steps", type=int, default=100_000)
    speed.add_argument("--epochs", type=int, default=10)
    speed.add_argument("--minibatches", type=int, default=16)
    speed.add_argument("--device", default="cpu")
    race = commands.add_parser("solve")
    race.add_argument("task", choices=THRESHOLDS)
    race.add_argument("--algorithm", choices=ALGORITHMS, default="PPO")
    race.add_argument("--seed", type=int, default=0)
    race.add_argument("--limit", type=float, default=math.inf, help="seconds")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.command == "throughput":
        env = make_vec_env(maker(arguments.kind, arguments.name), arguments.envs, seed=0)
        result = throughput(env, arguments)
    else:
        result = solve(arguments.algorithm, arguments.task, arguments.seed, arguments.limit)
    print(json.dumps(result))


if __name__ == "__main__":
    main()

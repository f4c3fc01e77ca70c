"""sb3-contrib's RecurrentPPO on one thread, until a target, a step budget or a time limit.

Prints one JSON object, whose seconds leave out start-up. The two classic tasks have the settings of
the RL Baselines3 Zoo. It has none for POPGym, where it gets eligo's discount and λ.
"""

import argparse
import json
import math
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_baseline import PPO_CARTPOLE, StopWhenSolved
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

NETWORK = dict(
    ortho_init=False,
    activation_fn=torch.nn.ReLU,
    lstm_hidden_size=64,
    enable_critic_lstm=True,
    net_arch=dict(pi=[64], vf=[64]),
)
PENDULUM = dict(n_steps=1024, gamma=0.9, learning_rate=1e-3, use_sde=True, sde_sample_freq=4)
POPGYM = dict(
    n_steps=128, batch_size=256, n_epochs=4, gamma=0.9, gae_lambda=0.5, learning_rate=1e-3
)
# The environments, the features that are no velocities, and the constructor's arguments.
SETTINGS: dict[str, tuple[int, list[int], dict[str, Any]]] = {
    "CartPole-v1": (8, [0, 2], PPO_CARTPOLE),
    "Pendulum-v1": (4, [0, 1], PENDULUM),
}


def make(task: str, shown: list[int]) -> Any:
    env = gymnasium.make(task)
    if not shown:
        return gymnasium.wrappers.FlattenObservation(env)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(shown),))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[shown], space)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--target", type=float, default=math.inf)
    parser.add_argument("--limit", type=float, default=math.inf, help="seconds")
    options = parser.parse_args()
    torch.set_num_threads(1)
    envs, shown, arguments = SETTINGS.get(options.task, (8, [], POPGYM))
    env = make_vec_env(lambda: make(options.task, shown), envs, seed=options.seed)
    env = VecNormalize(env, norm_obs=bool(shown), gamma=arguments.get("gamma", 0.99))
    model = RecurrentPPO(
        "MlpLstmPolicy", env, seed=options.seed, policy_kwargs=NETWORK, **arguments
    )
    start = time.perf_counter()
    stop = StopWhenSolved(options.target, start + options.limit)
    model.learn(options.steps, callback=stop)
    outcome = {
        "reached": stop.solved,
        "steps": model.num_timesteps,
        "seconds": time.perf_counter() - start,
        "mean_return": float(np.mean([episode["r"] for episode in model.ep_info_buffer])),
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()

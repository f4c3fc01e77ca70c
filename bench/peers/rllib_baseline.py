"""Times RLlib with two environment runners on CartPole-v1. Prints one JSON object.

The networks and the batch are eligo's, and each sample is learned from once. Ray stays on loopback
and ends with this process. Start-up and the first update are left out.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

RUNNERS = 2


def keep_ray_local(home: str) -> None:
    """Ray reads these when it is imported."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Loopback only, on Linux too.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Without this file Ray queries the clouds' metadata services, even with statistics off.
    os.environ["HOME"] = home
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")


def configure(envs: int, rollout: int) -> Any:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    batch = RUNNERS * envs * rollout
    config = PPOConfig().training(num_epochs=1, minibatch_size=batch)
    model = DefaultModelConfig(
        fcnet_hiddens=[64, 64], fcnet_activation="tanh", vf_share_layers=False
    )
    config.environment("CartPole-v1")
    config.env_runners(
        num_env_runners=RUNNERS,
        num_envs_per_env_runner=envs,
        rollout_fragment_length=rollout,
        gym_env_vectorize_mode="vector_entry_point",  # Gymnasium's CartPole in NumPy arrays.
    )
    config.learners(num_learners=0)
    config.training(train_batch_size_per_learner=batch)
    config.rl_module(model_config=model)
    config.reporting(min_time_s_per_iteration=1)
    return config


def steps_per_second(config: Any, seconds: float) -> float:
    trainer = config.build_algo()

    def train() -> int:
        return int(trainer.train()["num_env_steps_sampled_lifetime"])

    try:
        first = last = train()
        start = time.perf_counter()
        while time.perf_counter() - start < seconds:
            last = train()
        return (last - first) / (time.perf_counter() - start)
    finally:
        trainer.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=64, help="of a runner")
    parser.add_argument("--rollout", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=6)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, contextlib.redirect_stdout(sys.stderr):
        keep_ray_local(home)
        import ray

        try:
            ray.init("local", num_cpus=RUNNERS + 1, include_dashboard=False, _temp_dir=home)
            config = configure(arguments.envs, arguments.rollout)
            rate = steps_per_second(config, arguments.seconds)
        finally:
            ray.shutdown()
    about = (
        f"{version('ray')} on PyTorch {version('torch')}; PPO, one pass, "
        f"{RUNNERS} runners of {arguments.envs} × {arguments.rollout}, Gymnasium's vector CartPole"
    )
    print(json.dumps({"steps_per_second": rate, "about": about}))


if __name__ == "__main__":
    main()

"""rllib_agents.py TASK SEED DECISIONS: RLlib's default PPO on a task of mpe2, in one process.

Agents with the same spaces share a policy, as in eligo. Each iteration prints a line of JSON. Ray
stays on loopback, and neither its start nor its other processes count towards the CPU time.
"""

import importlib
import json
import sys
import tempfile
import time
from typing import Any

from rllib_baseline import keep_ray_local


def train(task: str, seed: int, decisions: int) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
    from ray.tune.registry import register_env

    module: Any = importlib.import_module(f"mpe2.{task}")
    agents = module.parallel_env().possible_agents
    register_env(task, lambda _: ParallelPettingZooEnv(module.parallel_env()))
    config = PPOConfig().environment(task).env_runners(num_env_runners=0).debugging(seed=seed)
    config = config.multi_agent(
        policies={agent.split("_")[0] for agent in agents},
        policy_mapping_fn=lambda agent, *_, **__: agent.split("_")[0],
    )
    algorithm = config.build_algo()
    began, made = time.process_time(), 0
    while made < decisions:
        played = algorithm.train()["env_runners"]
        made = int(played["num_env_steps_sampled_lifetime"]) * len(agents)
        point = {
            "decisions": made,
            "mean_return": float(played["episode_return_mean"]) / len(agents),
            "cpu_seconds": time.process_time() - began,
        }
        print(json.dumps(point), flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        keep_ray_local(home)
        import ray

        try:
            ray.init("local", num_cpus=1, include_dashboard=False, _temp_dir=home)
            train(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()

"""Times PufferLib's trainer on its own CartPole, which is in C. Prints one JSON object.

The networks are eligo's and the optimiser is Adam; the rest is PufferLib's configuration for the
task. It runs on one thread. Start-up and the first update are left out.
"""

import argparse
import contextlib
import json
import sys
import time
from typing import Any

import pufferlib
import torch
from pufferlib import pufferl
from torch import nn

TASK = "puffer_cartpole"


def stack(outputs: int) -> Any:
    layers = nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    return nn.Sequential(*layers)


class Policy(nn.Module):  # type: ignore[misc]  # mypy does not see the base class.
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = stack(2), stack(1)

    def forward(self, observations: Any, state: Any = None) -> tuple[Any, Any]:
        return self.actor(observations), self.critic(observations)

    forward_eval = forward


def steps_per_second(envs: int, rollout: int, minibatch: int, seconds: float) -> float:
    config = pufferl.load_config(TASK)
    config["env"]["num_envs"] = envs
    config["vec"] |= {"backend": "PufferEnv", "num_envs": 1}
    settings = config["train"] | {
        "env": TASK,
        "device": "cpu",
        "optimizer": "adam",
        "learning_rate": 3e-3,
        "use_rnn": False,
        "bptt_horizon": rollout,
        "minibatch_size": minibatch,
        "checkpoint_interval": sys.maxsize,
    }
    trainer = pufferl.PuffeRL(settings, pufferl.load_env(TASK, config), Policy())

    def update() -> int:
        trainer.evaluate()
        trainer.train()
        return int(trainer.global_step)

    try:
        first = last = update()
        start = time.perf_counter()
        while time.perf_counter() - start < seconds:
            last = update()
        return (last - first) / (time.perf_counter() - start)
    finally:
        trainer.utilization.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=4096)
    parser.add_argument("--rollout", type=int, default=64)
    parser.add_argument("--minibatch", type=int, default=32768, help="at most")
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    del sys.argv[1:]  # PufferLib parses them too.
    torch.set_num_threads(1)
    minibatch = min(arguments.minibatch, arguments.envs * arguments.rollout)
    with contextlib.redirect_stdout(sys.stderr):
        rate = steps_per_second(arguments.envs, arguments.rollout, minibatch, arguments.seconds)
    about = (
        f"{pufferlib.__version__} on PyTorch {torch.__version__}; PPO, one pass in minibatches of "
        f"{minibatch:,}, Adam, its own CartPole"
    )
    print(json.dumps({"steps_per_second": rate, "about": about}))


if __name__ == "__main__":
    main()

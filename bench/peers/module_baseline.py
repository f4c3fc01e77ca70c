"""PPO on a PyTorch module, in eligo or in Stable-Baselines3. Prints one JSON object.

Both have the same module, settings and thread. The rate is per second of CPU time, of all
processes, and leaves out the start and the first rollout.
"""

import argparse
import json
import os
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from entities import FEATURES, Entities
from frames import Frames
from torch import nn

ROLLOUT = 128


class Transformer(nn.Module):  # type: ignore[misc]  # mypy does not see the base class.
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, 64)
        layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, observation: Any) -> Any:
        present = observation["present"]
        rows = self.encoder(self.embed(observation["rows"]), src_key_padding_mask=present == 0)
        return (rows * present[..., None]).sum(1) / present.sum(1, keepdim=True)


def nature() -> Any:
    layers = []
    for sizes in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [nn.Conv2d(*sizes), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU())


@dataclass(frozen=True)
class Work:
    env: Any
    module: Any
    features: int
    envs: int
    epochs: int
    minibatches: int


WORK = {
    "transformer": Work(Entities, Transformer, 64, envs=16, epochs=4, minibatches=16),
    "nature": Work(Frames, nature, 512, envs=8, epochs=4, minibatches=4),
}


def eligo_seconds(work: Work, steps: int) -> float:
    eligo = resolve_name("python_package:install")(Path("package").resolve())

    def seconds(steps: int) -> float:
        before = sum(os.times()[2:4])
        eligo.train(
            work.env,
            model=work.module(),
            steps=steps,
            threads=1,
            quiet=True,
            ppo={"epochs": work.epochs, "minibatches": work.minibatches}
            | {"recompute_advantages": False, "normalize_advantages": True},
            normalize={"observations": False, "rewards": False},
            rollout={"shards": 1, "envs_per_shard": work.envs, "steps": ROLLOUT},
        )
        return sum(os.times()[2:4]) - before

    first = work.envs * ROLLOUT
    return seconds(first + steps) - seconds(first)


def stable_baselines3_seconds(work: Work, steps: int) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def extractor(_: Any) -> Any:
        module = work.module()
        module.features_dim = work.features
        return module

    model = PPO(
        "MultiInputPolicy" if work.env is Entities else "CnnPolicy",
        make_vec_env(work.env, work.envs, seed=0),
        n_steps=ROLLOUT,
        n_epochs=work.epochs,
        batch_size=work.envs * ROLLOUT // work.minibatches,
        policy_kwargs={"features_extractor_class": extractor, "net_arch": []},
        device="cpu",
    )
    model.learn(1)
    start = time.process_time()
    model.learn(steps)
    return time.process_time() - start


def main() -> None:
    libraries = {"eligo": eligo_seconds, "stable_baselines3": stable_baselines3_seconds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=libraries)
    parser.add_argument("work", choices=WORK)
    parser.add_argument("--rollouts", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    work = WORK[arguments.work]
    steps = arguments.rollouts * work.envs * ROLLOUT
    report: dict[str, Any] = {"steps_per_second": steps / libraries[arguments.library](work, steps)}
    if arguments.library != "eligo":
        report["about"] = f"{version('stable_baselines3')} on PyTorch {version('torch')}"
    print(json.dumps(report))


if __name__ == "__main__":
    main()

"""Measures what a job learns with nothing tuned (docs/ppo.md), and prints a table for each suite.

The defaults were tuned on seeds from 100 up. A trial that has ended in --out is not repeated: empty
that folder after changing eligo.
"""

import argparse
import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from programs import ROOT
from results import number, spread, table
from trials import Trial, Trials, train_peer

MILLION = 1_000_000
SEEDS = range(1, 4)
TARGET_SEEDS = range(1, 11)
TUNING_SEEDS = range(100, 103)

Rows = list[dict[str, str]]


@dataclass(frozen=True)
class Task:
    kind: str
    id: str
    steps: int = MILLION

    @property
    def name(self) -> str:
        return self.id.rpartition(":")[2]

    def job(self, seed: int, fields: dict[str, Any], **stop: float) -> dict[str, Any]:
        stop = {"steps": self.steps, **stop}
        return {"env": {self.kind: self.id}, "seed": seed, "stop": stop, **fields}


PPO: dict[str, Any] = {"ppo": {}}
SCORED = [
    Task("gymnasium", "HalfCheetah-v5"),
    Task("gymnasium", "Hopper-v5"),
    Task("gymnasium", "Walker2d-v5"),
    Task("gymnasium", "Ant-v5"),
    Task("gymnasium", "LunarLander-v3"),
    Task("gymnasium", "BipedalWalker-v3"),
    Task("factory", "own_environments:Pump", 100_000),
]
TARGETS = {
    Task("builtin", "CartPole-v1"): 475,
    Task("builtin", "Acrobot-v1"): -100,
    Task("builtin", "MountainCar-v0"): -110,
    Task("builtin", "Pendulum-v1"): -200,
    Task("gymnasium", "MountainCarContinuous-v0"): 90,
}
RACED = [
    Task("gymnasium", "HalfCheetah-v5", 300_000),
    Task("gymnasium", "LunarLander-v3", 300_000),
    Task("factory", "own_environments:Pump", 100_000),
]
COMPARED = [
    Task("builtin", "CartPole-v1", 30_000),
    Task("builtin", "Pendulum-v1", 100_000),
    Task("builtin", "MountainCar-v0", 300_000),
    Task("gymnasium", "LunarLander-v3", 200_000),
    Task("factory", "own_environments:Stock", 200_000),
]
# Each with its default learning rate.
ALGORITHMS: dict[str, tuple[dict[str, Any], float]] = {
    "PPO": (PPO, 7e-4),
    "Carried traces": ({"actor_critic": {}}, 2e-3),
    "Truncated traces": ({"actor_critic": {"traces": "truncated"}}, 2e-3),
}


def ended(started: list[Future[Trial]]) -> list[Trial]:
    return [trial.result() for trial in started]


def scores(trials: Trials, _: argparse.Namespace) -> Rows:
    started = {task: [trials.start(task.job(seed, PPO)) for seed in SEEDS] for task in SCORED}
    return [
        {
            "Task": task.name,
            "Steps": f"{task.steps:,}",
            "Greedy return": spread([each.greedy_return for each in ended(runs)]),
            "Training return": spread([each.mean_return for each in ended(runs)]),
        }
        for task, runs in started.items()
    ]


def targets(trials: Trials, _: argparse.Namespace) -> Rows:
    started = {
        task: [trials.start(task.job(seed, PPO, mean_return=target)) for seed in TARGET_SEEDS]
        for task, target in TARGETS.items()
    }
    return [
        {
            "Task": task.name,
            "Target": str(TARGETS[task]),
            "Reached": f"{sum(each.reached_target for each in ended(runs))} of {len(runs)}",
            "Steps, in thousands": spread([each.steps / 1000 for each in ended(runs)]),
        }
        for task, runs in started.items()
    ]


def first_at(trial: Trial, score: float) -> list[float]:
    return next((point for point in trial.curve if point[2] >= score), [math.inf] * 2)


def peer(trials: Trials, options: argparse.Namespace) -> Rows:
    """The steps and seconds until the training return first reaches the peer's final one."""
    started = {
        task: {
            "Stable-Baselines3": [
                trials.start({"task": task.id, "steps": task.steps, "seed": seed}, train_peer)
                for seed in SEEDS[: options.peer_seeds]
            ],
            "eligo": [trials.start(task.job(seed, PPO)) for seed in SEEDS],
        }
        for task in RACED
    }
    rows = []
    for task, entrants in started.items():
        score = median(each.mean_return for each in ended(entrants["Stable-Baselines3"]))
        for entrant, runs in entrants.items():
            points = [first_at(each, score) for each in ended(runs)]
            rows.append(
                {
                    "Task": f"{task.name}, {task.steps:,} steps",
                    "Entrant": entrant,
                    "Final training return": spread([each.mean_return for each in ended(runs)]),
                    "Greedy return": spread([each.greedy_return for each in ended(runs)]),
                    "Thousand steps to the peer's": spread([point[0] / 1000 for point in points]),
                    "Seconds to it": spread([point[1] for point in points]),
                    "Seconds in all": number(median(each.seconds for each in ended(runs))),
                }
            )
    return rows


def algorithms(trials: Trials, _: argparse.Namespace) -> Rows:
    """The best rate is chosen on other seeds than those that are reported."""

    def start(task: Task, name: str, factor: float, seeds: range) -> list[Future[Trial]]:
        fields, rate = ALGORITHMS[name]
        if factor != 1:
            fields = fields | {"optimizer": {"learning_rate": {"start": rate * factor, "end": 0}}}
        return [trials.start(task.job(seed, fields)) for seed in seeds]

    def greedy(runs: list[Future[Trial]]) -> list[float]:
        return [each.greedy_return for each in ended(runs)]

    rows = []
    for task in COMPARED:
        for name, (_fields, rate) in ALGORITHMS.items():
            tuning = {factor: start(task, name, factor, TUNING_SEEDS) for factor in (1, 1 / 3, 3)}
            default = start(task, name, 1, SEEDS)
            means = {factor: sum(greedy(runs)) / len(runs) for factor, runs in tuning.items()}
            best = max(means, key=means.__getitem__)
            rows.append(
                {
                    "Task": f"{task.name}, {task.steps:,} steps",
                    "Algorithm": name,
                    "At its defaults": spread(greedy(default)),
                    "At its best rate": spread(greedy(start(task, name, best, SEEDS))),
                    "That rate": f"{rate * best:.2g}",
                    "Seconds": number(median(each.seconds for each in ended(default))),
                }
            )
    return rows


SUITES: dict[str, Callable[[Trials, argparse.Namespace], Rows]] = {
    suite.__name__: suite for suite in (peer, scores, targets, algorithms)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/defaults", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument(
        "--out", type=Path, default=ROOT / "build/trials", help="default: build/trials"
    )
    parser.add_argument(
        "--peer-seeds", type=int, choices=SEEDS, default=len(SEEDS), help="default: 3"
    )
    parser.add_argument(
        "--parallel",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="trials at once, of one thread each; default: one for each CPU",
    )
    options = parser.parse_args()
    pool = ThreadPoolExecutor(options.parallel)
    try:
        trials = Trials(options.out, pool)
        for name in options.suites or SUITES:
            print(f"### {name}\n\n{table(SUITES[name](trials, options))}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()

"""Measures what a job learns with nothing tuned (docs/ppo.md), and prints a table for each suite.

The defaults were tuned on seeds from 100 up. A trial that has ended in --out is not repeated: empty
that folder after changing eligo.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from budgets import budgets
from learning_tasks import Task
from programs import ROOT
from results import Rows, number, spread, table
from trials import Trial, Trials, ended

SEEDS = range(1, 4)
TARGET_SEEDS = range(1, 11)
TUNING_SEEDS = range(100, 103)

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
COMPARED = [
    Task("builtin", "CartPole-v1", 30_000),
    Task("builtin", "Pendulum-v1", 100_000),
    Task("builtin", "MountainCar-v0", 300_000),
    Task("gymnasium", "LunarLander-v3", 200_000),
    Task("factory", "own_environments:Stock", 200_000),
]
ALGORITHMS: dict[str, dict[str, Any]] = {
    "PPO": {"ppo": {}},
    "Carried traces": {"actor_critic": {}},
    "Truncated traces": {"actor_critic": {"traces": "truncated"}},
}
RATES = (7e-4, 2e-3, 6e-3)


def scores(trials: Trials) -> Rows:
    started = {task: [trials.start(task.job(seed)) for seed in SEEDS] for task in SCORED}
    return [
        {
            "Task": task.name,
            "Steps": f"{task.steps:,}",
            "Greedy return": spread([each.greedy_return for each in ended(runs)]),
            "Training return": spread([each.mean_return for each in ended(runs)]),
        }
        for task, runs in started.items()
    ]


def targets(trials: Trials) -> Rows:
    started = {
        task: [trials.start(task.job(seed, mean_return=target)) for seed in TARGET_SEEDS]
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


def algorithms(trials: Trials) -> Rows:
    """The best rate is chosen on other seeds than those that are reported."""

    def start(task: Task, name: str, seeds: range, rate: float = 0) -> list[Future[Trial]]:
        optimizer = {"optimizer": {"learning_rate": {"start": rate, "end": 0}}} if rate else {}
        return [trials.start(task.job(seed, ALGORITHMS[name] | optimizer)) for seed in seeds]

    def greedy(runs: list[Future[Trial]]) -> list[float]:
        return [each.greedy_return for each in ended(runs)]

    rows = []
    for task in COMPARED:
        for name in ALGORITHMS:
            tuning = {rate: start(task, name, TUNING_SEEDS, rate) for rate in RATES}
            default = start(task, name, SEEDS)
            totals = {rate: sum(greedy(runs)) for rate, runs in tuning.items()}
            best = max(totals, key=totals.__getitem__)
            rows.append(
                {
                    "Task": f"{task.name}, {task.steps:,} steps",
                    "Algorithm": name,
                    "At its defaults": spread(greedy(default)),
                    "At its best rate": spread(greedy(start(task, name, SEEDS, best))),
                    "That rate": f"{best:.2g}",
                    "CPU seconds": number(median(each.cpu_seconds for each in ended(default))),
                }
            )
    return rows


SUITES: dict[str, Callable[[Trials], Rows]] = {
    suite.__name__: suite for suite in (budgets, scores, targets, algorithms)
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
            print(f"### {name}\n\n{table(SUITES[name](trials))}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()

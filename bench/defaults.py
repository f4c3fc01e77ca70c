"""Measures what a job learns with nothing tuned and prints a table for each suite.

The defaults were tuned on seeds from 100 up. A trial that has ended in --out is not repeated: empty
that folder after changing eligo.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from budgets import budgets, sac_budgets
from curves import curves
from learning_tasks import Task
from programs import ROOT
from results import Rows, spread, table
from starting import fine_tuning, imitation, sac_fine_tuning, sac_imitation
from trials import Trials, ended

SEEDS = range(1, 4)
TARGET_SEEDS = range(1, 11)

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
SCORED_WITH_SAC = {
    **{Task("gymnasium", task.id, 100_000): SEEDS for task in SCORED[:4]},
    Task("gymnasium", "LunarLander-v3", 100_000): range(1, 6),
    Task("gymnasium", "Pendulum-v1", 5000): range(1, 6),
}


def score_table(trials: Trials, tasks: dict[Task, range], fields: dict[str, Any]) -> Rows:
    started = {
        task: [trials.start(task.job(seed, fields)) for seed in seeds]
        for task, seeds in tasks.items()
    }
    return [
        {
            "Task": task.name,
            "Steps": f"{task.steps:,}",
            "Greedy return": spread([each.greedy_return for each in ended(runs)]),
            "Training return": spread([each.mean_return for each in ended(runs)]),
        }
        for task, runs in started.items()
    ]


def scores(trials: Trials) -> Rows:
    return score_table(trials, dict.fromkeys(SCORED, SEEDS), {})


def sac_scores(trials: Trials) -> Rows:
    return score_table(trials, SCORED_WITH_SAC, {"sac": {}})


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


SUITES: dict[str, Callable[[Trials], Rows]] = {
    suite.__name__: suite
    for suite in (
        *(budgets, scores, targets, sac_budgets, sac_scores, curves),
        *(imitation, sac_imitation, fine_tuning, sac_fine_tuning),
    )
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

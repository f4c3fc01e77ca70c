"""Measures policies with a min_gru (docs/memory.md), and prints a table for each suite.

The jobs were tuned on seeds from 100 up. Everything runs in turn, on one thread.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from programs import Fields, example, peer, train
from results import number, spread, table

SEEDS = range(1, 11)
LONG_DELAYS = {
    "model.input_variance": 16,
    "actor_critic": "{lambda_actor: 0, lambda_critic: 0}",
    "optimizer.learning_rate": "{start: 2e-3, end: 0}",
    "stop.steps": 10_000_000,
}
RACES = {"CartPole-v1": ("cartpole", 475), "Pendulum-v1": ("pendulum", -250)}
ZOO_STEPS = 100_000
POPGYM = ["RepeatFirstEasy", "RepeatPreviousEasy"]
POPGYM_STEPS = 200_000
SPEED_ROUNDS = 5

Rows = list[dict[str, str]]
Outcome = dict[str, Any]  # Has `reached`, `steps`, `seconds` and `mean_return`.


def run_eligo(job: Path, fields: Fields, seeds: range = SEEDS) -> list[Outcome]:
    """The seconds are from start to exit."""
    runs = [train(job, {**fields, "seed": seed}) for seed in seeds]
    return [
        run.report | {"reached": run.report["reached_target"], "seconds": run.seconds}
        for run in runs
    ]


def run_peer(seeds: int, **flags: object) -> list[Outcome]:
    words = [f"--{key}={value}" for key, value in flags.items()]
    return [
        peer("memory", "sb3_recurrent.py", f"--seed={seed}", *words).report
        for seed in SEEDS[:seeds]
    ]


def summary(outcomes: list[Outcome]) -> dict[str, str]:
    return {
        "Reached": f"{sum(each['reached'] for each in outcomes)} of {len(outcomes)}",
        "Return": spread([each["mean_return"] for each in outcomes]),
        "Thousand steps": spread([each["steps"] / 1000 for each in outcomes]),
        "Seconds": spread([each["seconds"] for each in outcomes]),
    }


def recall(_: argparse.Namespace) -> Rows:
    job = example("recall_min_gru")
    return [
        {"Traces": traces} | summary(run_eligo(job, {"actor_critic.traces": traces}))
        for traces in ("carried", "truncated")
    ]


def delays(_: argparse.Namespace) -> Rows:
    rows = []
    for most in (128, 256, 512):
        fields = LONG_DELAYS | {
            "env.options.delay": [most // 2, most],
            "model.layers.shared": f"[{{min_gru: {{size: 32, horizon: {32 * most}}}}}]",
        }
        rows.append(
            {"Delay": f"{most // 2} to {most}"}
            | summary(run_eligo(example("recall_min_gru"), fields))
        )
    return rows


def race(options: argparse.Namespace) -> Rows:
    rows = []
    for task, (name, target) in RACES.items():
        ours = run_eligo(example(f"{name}_no_velocities"), {})
        theirs = run_peer(
            options.peer_seeds, task=task, target=target, steps=ZOO_STEPS, limit=options.limit
        )
        seconds = median(each["seconds"] if each["reached"] else math.inf for each in ours)
        ratio = number(median(each["seconds"] for each in theirs) / seconds)
        sooner = ratio if all(each["reached"] for each in theirs) else f"over {ratio}"
        rows.append({"Task": task, "Entrant": "eligo"} | summary(ours) | {"Times sooner": sooner})
        rows.append(
            {"Task": task, "Entrant": "RecurrentPPO"} | summary(theirs) | {"Times sooner": ""}
        )
    return rows


def popgym(options: argparse.Namespace) -> Rows:
    rows = []
    job = example("gymnasium/popgym")
    for name in POPGYM:
        task = f"popgym:popgym-{name}-v0"
        fields = {"env.gymnasium": task, "stop.steps": POPGYM_STEPS}
        one_layer = fields | {"model.layers.shared": "[{min_gru: {size: 32}}]"}
        entrants = {
            "eligo, two layers": run_eligo(job, fields, SEEDS[:3]),
            "eligo, one layer": run_eligo(job, one_layer, SEEDS[:3]),
            "RecurrentPPO": run_peer(options.peer_seeds, task=task, steps=POPGYM_STEPS),
        }
        for entrant, outcomes in entrants.items():
            cells = summary(outcomes)
            rows.append(
                {
                    "Task": name,
                    "Entrant": entrant,
                    "Return": cells["Return"],
                    "Seconds": cells["Seconds"],
                }
            )
    return rows


def speed(_: argparse.Namespace) -> Rows:
    """On CartPole, beside a linear layer of twice the size, which has as many parameters."""

    def rate(algorithm: Fields, below: str, layer: str) -> float:
        head = "[{linear: {size: 64}}, tanh]"
        model = f"{{layers: {{shared: [{below}{layer}], actor: {head}, critic: {head}}}}}"
        status = train(example("cartpole"), {"model": model, **algorithm}).report
        return float(status["steps"] / status["train_seconds"])

    algorithms: dict[str, Fields] = {
        "Carried traces": {"rollout": "{envs_per_shard: 16, steps: 16}", "stop": "{steps: 400000}"},
        "PPO": {
            "actor_critic": "null",
            "ppo": "{minibatches: 4}",
            "optimizer": "{}",
            "rollout": "{shards: 1, envs_per_shard: 16, steps: 128}",
            "stop": "{steps: 60000}",
        },
    }
    rows = []
    for name, algorithm in algorithms.items():
        for inputs, below in ((4, ""), (64, "{linear: {size: 64}}, tanh, ")):
            pairs = [
                [
                    rate(algorithm, below, layer)
                    for layer in ("{min_gru: {size: 64}}", "{linear: {size: 128}}")
                ]
                for _round in range(SPEED_ROUNDS)
            ]
            rows.append(
                {
                    "Algorithm": name,
                    "The layer's inputs": str(inputs),
                    "Thousand steps a second": spread([ours / 1000 for ours, _linear in pairs]),
                    "Of linear's": spread([ours / linear for ours, linear in pairs]),
                }
            )
    return rows


SUITES: dict[str, Callable[[argparse.Namespace], Rows]] = {
    suite.__name__: suite for suite in (recall, delays, race, popgym, speed)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/memory", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument(
        "--peer-seeds", type=int, choices=SEEDS, default=3, metavar="N", help="default: 3"
    )
    parser.add_argument(
        "--limit",
        type=float,
        default=600,
        help="the seconds that the peer gets in a race; default: 600",
    )
    options = parser.parse_args()
    for name in options.suites or SUITES:
        print(f"### {name}\n\n{table(SUITES[name](options))}", flush=True)


if __name__ == "__main__":
    main()

"""Trains each job to its stop.mean_return on several seeds, and prints a table.

Exits with 1 if a job reaches its target on fewer than 9 seeds in 10. The examples were tuned on
seeds from 100 up, so the default seeds are a fair test.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = [
    "cartpole",
    "acrobot",
    "mountain_car",
    "pendulum",
    "maze",
    "recall_conv1d",
    "recall_row_conv",
]


@dataclass(frozen=True)
class Run:
    solved: bool
    steps: int
    seconds: float
    score: float  # Of the greedy policy, on episodes that it never trained on.


def eligo(*words: str | Path) -> dict[str, Any]:
    command = [ROOT / "build/bin/eligo", *words, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout:  # A job that fails still prints its status.
        sys.exit(result.stderr)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def train(job: Path, seed: int, overrides: list[str]) -> Run:
    flags = [f"--set={override}" for override in [*overrides, f"seed={seed}"]]
    with tempfile.TemporaryDirectory() as run:
        status = eligo("train", job, "--threads=1", f"--out={run}", *flags)
        played = eligo("eval", f"{run}/policy.safetensors", "--episodes=100", "--seed=1000000")
    return Run(
        status["reached_target"], status["steps"], status["train_seconds"], played["mean_return"]
    )


def row(name: str, runs: list[Run]) -> str:
    def median_and_range(values: list[float], style: str) -> str:
        middle, least, most = statistics.median(values), min(values), max(values)
        return f"{middle:{style}} ({least:{style}} to {most:{style}})"

    cells = [
        name,
        f"{sum(run.solved for run in runs)} of {len(runs)}",
        median_and_range([run.steps for run in runs], ",.0f"),
        median_and_range([run.seconds for run in runs], ".3f"),
        median_and_range([run.score for run in runs], ".3g"),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/seeds", description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, metavar="JOB", help="default: the examples")
    parser.add_argument("--first", type=int, default=1, help="the first seed (default: 1)")
    parser.add_argument("--count", type=int, default=10, help="how many seeds (default: 10)")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")

    seeds = range(arguments.first, arguments.first + arguments.count)
    print("| Job | Solved | Steps | Seconds | Greedy return |\n|---|---|---|---|---|")
    reliable = True
    for job in arguments.jobs or [ROOT / "examples" / f"{name}.yaml" for name in EXAMPLES]:
        runs = [train(job, seed, arguments.set) for seed in seeds]
        print(row(job.stem, runs), flush=True)
        reliable &= 10 * sum(run.solved for run in runs) >= 9 * len(runs)
    return 0 if reliable else 1


if __name__ == "__main__":
    sys.exit(main())

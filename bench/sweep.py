"""Times a sweep of 200 runs on two threads, against half of what the same runs train for alone."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

ROUNDS = 3
GRID = [
    "--vary=actor_critic.gamma=[0.95, 0.97, 0.98, 0.99, 0.995]",
    "--vary=actor_critic.lambda_actor=[0.7, 0.8, 0.9, 0.95]",
    "--seeds=10",
    "--set=evaluation=null",  # The runs alone are timed without one.
]


def ask(*words: str | Path) -> Any:
    return json.loads(subprocess.check_output([*words, "--json"], stderr=subprocess.DEVNULL))


def measure(program: str, job: str, folder: Path) -> tuple[float, float]:
    """The sweep's seconds from start to exit, and the sum of `train_seconds` alone."""
    start = time.monotonic()
    sweep = ask(program, "sweep", job, *GRID, "--threads=2", "--out", folder / "sweep")
    seconds = time.monotonic() - start
    alone = 0.0
    for run in (Path(run) for result in sweep["results"] for run in result["runs"]):
        status = ask(program, "train", run / "job.yaml", "--threads=1", "--out", folder / run.name)
        assert status["parameters_sha256"] == ask(program, "inspect", run)["parameters_sha256"]
        alone += status["train_seconds"]
    return seconds, alone


def main() -> None:
    print("| Round | Sweep, seconds | Half the sum alone | Ratio |\n|---|---|---|---|")
    ratios = []
    # Nothing is removed between rounds: ext4 is slow to make files where it has just deleted many.
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, ROUNDS + 1):
            seconds, alone = measure(sys.argv[1], sys.argv[2], Path(folder, str(number)))
            ratios.append(2 * seconds / alone)
            print(f"| {number} | {seconds:.2f} | {alone / 2:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe median is {median(ratios):.2f}.")


if __name__ == "__main__":
    main()

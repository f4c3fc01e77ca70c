"""Times training on a GPU beside one thread of the simd backend, on CartPole with 64×64 tanh."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROUNDS = 3
WARM_ROWS = 1  # Of progress.csv, which gets one a second. They hold the recording of the graph.
TIMED_ROWS = 3
MEMORY = {
    "shared": [{"min_gru": {"size": 64}}],
    "actor": [{"linear": {"size": 64}}, "tanh"],
    "critic": [{"linear": {"size": 64}}, "tanh"],
}
# Each job, and its numbers of environments on the GPU.
CASES: dict[str, tuple[dict[str, Any], list[int]]] = {
    "Carried traces": ({}, [1024, 16_384, 131_072]),
    "Carried traces with min_gru": ({"model": {"layers": MEMORY}}, [16_384]),
    "PPO": ({"ppo": {"epochs": 4, "minibatches": 4}}, [16_384]),
}


def rows_of(progress: Path) -> list[list[str]]:
    lines = progress.read_text().split("\n")[1:-1] if progress.exists() else []
    return [line.split(",") for line in lines]


def steps_per_second(eligo: Path, fields: dict[str, Any], device: str, envs: int) -> float:
    """An endless job, killed, saves nothing and measures its traces only once a second."""
    job = {
        "env": {"builtin": "CartPole-v1"},
        "model": {"mlp": {"hidden": [64, 64]}},
        "rollout": {"shards": 1, "envs_per_shard": envs, "steps": 32},
        "stop": {"steps": 10**15},
        "checkpoint": {"every_seconds": 3600},
    }
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        Path(folder, "job.json").write_text(json.dumps(job | fields))
        words = [str(eligo), "train", "job.json", "--out=run", "--threads=1", f"--device={device}"]
        with subprocess.Popen(words, cwd=folder, stdout=log, stderr=log) as process:
            try:
                while (
                    len(rows := rows_of(Path(folder, "run/progress.csv"))) <= WARM_ROWS + TIMED_ROWS
                ):
                    if process.poll() is not None:
                        log.seek(0)
                        sys.exit(log.read())
                    time.sleep(0.1)
            finally:
                process.kill()
    first, last = rows[WARM_ROWS], rows[-1]
    return (int(last[1]) - int(first[1])) / (float(last[2]) - float(first[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eligo", type=Path, help="the program, built for GPUs")
    parser.add_argument("--device", default="cuda:0", help="default: cuda:0")
    parser.add_argument("--envs", type=int, help="in place of each case's own numbers")
    options = parser.parse_args()
    eligo = options.eligo.resolve()
    print(
        "| Job | Device | Environments | Steps a second | Times one thread |\n|---|---|---|---|---|"
    )
    for name, (fields, sizes) in CASES.items():
        entrants = [
            ("cpu", 16),
            *((options.device, envs) for envs in ([options.envs] if options.envs else sizes)),
        ]
        rounds = [
            [steps_per_second(eligo, fields, *each) for each in entrants] for _ in range(ROUNDS)
        ]
        for index, (device, envs) in enumerate(entrants):
            rate = statistics.median(rates[index] for rates in rounds)
            ratio = statistics.median(rates[index] / rates[0] for rates in rounds)
            print(f"| {name} | {device} | {envs:,} | {rate:,.0f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()

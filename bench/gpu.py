"""Times a GPU beside one thread of the simd backend: CartPole, 64×64 tanh, carried traces."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROLLOUT = 16
ROUNDS = 3
ENTRANTS = [("cpu", 16), ("cuda:0", 1024), ("cuda:0", 16_384), ("cuda:0", 131_072)]


def steps_per_second(eligo: Path, device: str, envs: int) -> float:
    """Over the second half of a run, which leaves out the recording of the graph."""
    updates = 8000 if device == "cpu" else 400
    job = {
        "env": {"builtin": "CartPole-v1"},
        "rollout": {"envs_per_shard": envs, "steps": ROLLOUT},
        "stop": {"steps": updates * envs * ROLLOUT},
        "checkpoint": {"every_seconds": 3600, "keep": 1},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        words = [str(eligo), "train", "job.json", "--out=run", "--threads=1", f"--device={device}"]
        result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)
        rows = [line.split(",") for line in Path(folder, "run/progress.csv").read_text().split()]
    middle, last = rows[len(rows) // 2], rows[-1]
    return (int(last[1]) - int(middle[1])) / (float(last[2]) - float(middle[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eligo", type=Path, help="the program, built for GPUs")
    eligo = parser.parse_args().eligo.resolve()
    rounds = [[steps_per_second(eligo, *entrant) for entrant in ENTRANTS] for _ in range(ROUNDS)]
    print("| Device | Environments | Steps a second | Times one thread |\n|---|---|---|---|")
    for index, (device, envs) in enumerate(ENTRANTS):
        rate = statistics.median(rates[index] for rates in rounds)
        ratio = statistics.median(rates[index] / rates[0] for rates in rounds)
        print(f"| {device} | {envs:,} | {rate:,.0f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()

"""Trains three jobs of examples/gymnasium/ to their stop.mean_return, and prints a table.

A run that has ended in --out is not repeated, so the work can be done in parts. The examples were
tuned on seeds from 100 up, so the default seeds are a fair test.
"""

import argparse
import csv
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from programs import ELIGO, ROOT, run

EXAMPLES = ["breakout", "hopper", "lunar_lander"]  # The others need further packages.


@dataclass(frozen=True)
class Run:
    seed: int
    status: dict[str, Any]
    curve: list[tuple[float, float]]  # Millions of steps, and the mean return.


def train(job: Path, seed: int, out: Path) -> Run:
    folder = out / f"{job.stem}-{seed}"
    record = folder / "status.json"
    if not record.exists():
        print(f"{job.stem}, seed {seed}", file=sys.stderr)
        flags = ["--threads=1", "--json", f"--out={folder}", f"--set=seed={seed}"]
        record.write_text(json.dumps(run(ELIGO, "train", job, *flags).report))
    with (folder / "progress.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["mean_return"]]
    curve = [(int(row["steps"]) / 1e6, float(row["mean_return"])) for row in rows]
    return Run(seed, json.loads(record.read_text()), curve)


def print_table(results: dict[str, list[Run]]) -> None:
    columns = {"mean_return": ",.1f", "steps": ",.0f", "train_seconds": ",.0f"}
    print("| Job | Solved | Mean return | Steps | Seconds |\n|---|---|---|---|---|")
    for name, runs in results.items():
        cells = [name, f"{sum(each.status['reached_target'] for each in runs)} of {len(runs)}"]
        for key, style in columns.items():
            values = [each.status[key] for each in runs]
            middle, least, most = statistics.median(values), min(values), max(values)
            cells.append(f"{middle:{style}} ({least:{style}} to {most:{style}})")
        print(f"| {' | '.join(cells)} |")


def draw(results: dict[str, list[Run]], file: Path) -> None:
    figure = Figure(figsize=(3.6 * len(results), 3), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (name, runs) in zip(panels, results.items(), strict=True):
        for each in runs:
            panel.plot(*zip(*each.curve, strict=True), linewidth=1.2, label=f"seed {each.seed}")
        panel.set(title=name, xlabel="millions of steps")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("mean return of 100 episodes")
    panels[0].legend()
    figure.savefig(file, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/gymnasium learning", description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, metavar="JOB", help="default: the examples")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="default: 1 2 3")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"), help="default: runs/bench")
    parser.add_argument("--chart", type=Path, help="also draw the curves into this file")
    arguments = parser.parse_args()
    jobs = arguments.jobs or [ROOT / f"examples/gymnasium/{name}.yaml" for name in EXAMPLES]
    results = {
        job.stem: [train(job, seed, arguments.out) for seed in arguments.seeds] for job in jobs
    }
    print_table(results)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()

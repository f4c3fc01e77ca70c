"""Trains many jobs, several at once, and keeps what each one scored."""

import csv
import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from programs import ELIGO, peer, run

EPISODES = 50  # Of a greedy return.
EVALUATION_SEED = 1000


@dataclass(frozen=True)
class Trial:
    greedy_return: float
    curve: list[list[float]]  # Steps, seconds, and the mean return of the last 100 episodes.
    reached_target: bool = False

    @property
    def steps(self) -> float:
        return self.curve[-1][0]

    @property
    def seconds(self) -> float:
        return self.curve[-1][1]

    @property
    def mean_return(self) -> float:
        return self.curve[-1][2]


def train_eligo(job: dict[str, Any]) -> Trial:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(job))
        status = run(ELIGO, "train", "job.yaml", "--out=run", "--threads=1", "--json", folder=name)
        flags = [f"--episodes={EPISODES}", f"--seed={EVALUATION_SEED}", "--allow-env=*", "--json"]
        score = run(ELIGO, "eval", folder / "run/policy.safetensors", *flags)
        with (folder / "run/progress.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if int(row["episodes"]) >= 100]
    curve = [[float(row[key]) for key in ("steps", "seconds", "mean_return")] for row in rows]
    return Trial(score.report["mean_return"], curve, status.report["reached_target"])


def train_peer(job: dict[str, Any]) -> Trial:
    flags = job | {"episodes": EPISODES, "evaluation-seed": EVALUATION_SEED}
    words = [f"--{key}={value}" for key, value in flags.items()]
    return Trial(**peer("bench", "sb3_defaults.py", *words).report)


class Trials:
    """A trial that has ended in `folder` is not repeated, so the work can be done in parts."""

    def __init__(self, folder: Path, pool: ThreadPoolExecutor) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.pool = pool
        self.started: dict[str, Future[Trial]] = {}

    def start(
        self, job: dict[str, Any], train: Callable[[dict[str, Any]], Trial] = train_eligo
    ) -> Future[Trial]:
        text = json.dumps(job, sort_keys=True)
        record = self.folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"

        def trial() -> Trial:
            if not record.exists():
                print(text, file=sys.stderr)
                record.write_text(json.dumps({"job": job, "trial": asdict(train(job))}))
            return Trial(**json.loads(record.read_text())["trial"])

        if text not in self.started:
            self.started[text] = self.pool.submit(trial)
        return self.started[text]

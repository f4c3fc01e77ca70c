"""Trains many jobs, several at once, and keeps what each one scored."""

import csv
import hashlib
import json
import shutil
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from learning_tasks import EPISODES, EVALUATION_SEED
from programs import ELIGO, run


@dataclass(frozen=True)
class Trial:
    greedy_return: float
    mean_return: float  # Of the last 100 episodes of training.
    steps: int
    reached_target: bool
    cpu_seconds: float  # With the environment's, and with starting.
    curve: list[tuple[int, float]] = field(default_factory=list)  # Of any evaluations.
    policy: str = ""  # Its file.


def train(job: dict[str, Any], policy: Path) -> Trial:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(job))
        trained = run(ELIGO, "train", "job.yaml", "--out=run", "--threads=1", "--json", folder=name)
        flags = [f"--episodes={EPISODES}", f"--seed={EVALUATION_SEED}", "--allow-env=*", "--json"]
        score = run(ELIGO, "eval", folder / "run/policy.safetensors", *flags).report["mean_return"]
        shutil.copy(folder / "run/policy.safetensors", policy)
        rows = (
            (folder / "run/evaluation.csv").read_text().splitlines() if "evaluation" in job else []
        )
    curve = [(int(row["steps"]), float(row["mean_return"])) for row in csv.DictReader(rows)]
    mean, steps, reached = (trained.report[k] for k in ("mean_return", "steps", "reached_target"))
    return Trial(score, mean, steps, reached, trained.cpu_seconds, curve, str(policy))


class Trials:
    """A trial that has ended in `folder` is not repeated, so the work can be done in parts."""

    def __init__(self, folder: Path, pool: ThreadPoolExecutor) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.pool = pool
        self.started: dict[str, Future[Trial]] = {}

    def start(self, job: dict[str, Any]) -> Future[Trial]:
        text = json.dumps(job, sort_keys=True)
        record = self.folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"

        def trial() -> Trial:
            if not record.exists():
                print(text, file=sys.stderr)
                trained = train(job, record.with_suffix(".safetensors").absolute())
                record.write_text(json.dumps({"job": job, "trial": asdict(trained)}))
            return Trial(**json.loads(record.read_text())["trial"])

        if text not in self.started:
            self.started[text] = self.pool.submit(trial)
        return self.started[text]


def ended(started: list[Future[Trial]]) -> list[Trial]:
    return [trial.result() for trial in started]

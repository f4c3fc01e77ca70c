"""Trains many jobs, several at once, and keeps what each one scored."""

import hashlib
import json
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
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


def train(job: dict[str, Any]) -> Trial:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(job))
        trained = run(ELIGO, "train", "job.yaml", "--out=run", "--threads=1", "--json", folder=name)
        flags = [f"--episodes={EPISODES}", f"--seed={EVALUATION_SEED}", "--allow-env=*", "--json"]
        score = run(ELIGO, "eval", folder / "run/policy.safetensors", *flags).report["mean_return"]
    status = trained.report
    return Trial(
        score, status["mean_return"], status["steps"], status["reached_target"], trained.cpu_seconds
    )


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
                record.write_text(json.dumps({"job": job, "trial": asdict(train(job))}))
            return Trial(**json.loads(record.read_text())["trial"])

        if text not in self.started:
            self.started[text] = self.pool.submit(trial)
        return self.started[text]


def ended(started: list[Future[Trial]]) -> list[Trial]:
    return [trial.result() for trial in started]

"""What Stable-Baselines3's defaults learn. That takes hours, so it is kept in a file."""

import csv
import json
import tempfile
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from gymnasium import Env, spaces
from learning_tasks import BUDGETS, EPISODES, EVALUATION_SEED, Task
from programs import ELIGO, ROOT, peer, run

RECORD = ROOT / "bench/peers/sb3_defaults.json"
WRITING = Lock()

Curve = dict[str, dict[str, float]]  # By budget.


class TellsItsSeed(Env[int, int]):  # type: ignore[misc]  # mypy does not see the base class.
    """An episode's return is its seed, paid in two parts that float32 can hold."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, Any]:
        high, low = divmod(seed or 0, 2**16)
        self.owed = [high * 2**16, low]
        return 0, {}

    def step(self, action: int) -> tuple[int, int, bool, bool, dict[str, Any]]:
        return 0, self.owed.pop(), not self.owed, False, {}


@cache
def episode_seeds() -> list[str]:
    """Those that `eligo eval` plays, so that both sides are scored on the same episodes."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"env": {"factory": "peer_curves:TellsItsSeed"}, "stop": {"steps": 1}}
        Path(folder, "job.yaml").write_text(json.dumps(job))
        run(ELIGO, "train", "job.yaml", "--out=run", folder=folder)
        flags = [f"--episodes={EPISODES}", f"--seed={EVALUATION_SEED}", "--allow-env=*"]
        run(ELIGO, "eval", "run/policy.safetensors", *flags, "--episodes-csv=e.csv", folder=folder)
        with Path(folder, "e.csv").open() as file:
            return [str(int(float(row["return"]))) for row in csv.DictReader(file)]


def recorded() -> dict[str, Curve]:
    return json.loads(RECORD.read_text()) if RECORD.exists() else {}


def peer_curve(algorithm: str, task: Task, seed: int) -> Curve:
    """Trains the peer only if the file lacks this task and seed."""
    key = f"{algorithm} {task.name} {seed}"
    if key not in recorded():
        words = [f"--algorithm={algorithm}", f"--task={task.id}", f"--seed={seed}"]
        words += ["--budgets", *map(str, BUDGETS[algorithm])]
        curve = peer("bench", "sb3_defaults.py", *words, "--episode-seeds", *episode_seeds()).report
        with WRITING:
            curves = sorted((recorded() | {key: curve}).items())
            lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in curves)
            RECORD.with_suffix(".new").write_text(f"{{\n{lines}\n}}\n")
            RECORD.with_suffix(".new").replace(RECORD)
    return recorded()[key]

"""What the defaults make of a teacher, of demonstrations and of an old policy.

A share is of the way from a random policy's return to that of the task's rule of thumb.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
from learning_tasks import EPISODES, EVALUATION_SEED, SEEDS, Task
from results import Rows, spread
from starting_tasks import PlayedBy
from trials import Trial, Trials, ended

TASKS = ("Heating", "Queues", "MaskedQueues", "Battery", "Dosing", "Pricing")
SAC_TASKS = ("Heating", "MaskedQueues")
STEPS, CLONED, FROM_NOTHING, FINE_TUNING = 40_000, 10_000, 160_000, 20_000
LOGGED_STEPS = 10_000
EVALUATION = {"every_steps": 5000, "episodes": EPISODES, "seed": EVALUATION_SEED}


def task_of(name: str, steps: int) -> Task:
    return Task("factory", f"starting_tasks:{name}", steps)


def sharer(trials: Trials, name: str) -> Callable[[Sequence[float]], str]:
    job = task_of("PlayedBy", 1).job(0)
    random, rule = (
        trials.start(job | {"env": job["env"] | {"options": {"task": name, "player": player}}})
        for player in ("random", "rule")
    )

    def shares(returns: Sequence[float]) -> str:
        low, high = random.result().greedy_return, rule.result().greedy_return
        found = sorted(100 * (each - low) / (high - low) for each in returns)
        return f"{found[len(found) // 2]:.1f} ({found[0]:.1f} to {found[-1]:.1f})"

    return shares


def log(name: str, folder: Path) -> str:
    """Whole episodes of the rule, in an .npz file."""
    env = PlayedBy(name, "rule")
    steps: list[dict[str, Any]] = []
    while len(steps) < LOGGED_STEPS:
        env.reset(seed=len(steps))
        over = False
        while not over:
            step = {f"observations.{key}": np.copy(part) for key, part in env.seen.items()}
            step["actions"] = env.choose()
            over = any(env.step(None)[2:4])
            steps.append(step | {"terminations": over})
    path = folder.absolute() / f"{name}.npz"
    np.savez(path, **{key: [step[key] for step in steps] for key in steps[0]})
    return str(path)


def imitate(trials: Trials, names: Sequence[str], seeds: range, fields: dict[str, Any]) -> Rows:
    started: dict[tuple[str, str], list[Future[Trial]]] = {}
    for name in names:
        sources = {
            "teacher": f"starting_tasks:{name}.rule",
            "demonstrations": log(name, trials.folder),
        }
        for source, value in sources.items():
            more = fields | {"imitation": {source: value}, "evaluation": EVALUATION}
            started[name, source] = [trials.start(task_of(name, STEPS).job(s, more)) for s in seeds]
    rows = []
    for (name, source), runs in started.items():
        shares = sharer(trials, name)
        alone = [trials.start(task_of(name, FROM_NOTHING).job(seed)) for seed in seeds]
        # A rollout may end a little after the step at which its evaluation was due.
        curves = [[score for steps, score in run.curve if steps >= CLONED] for run in ended(runs)]
        rows.append(
            {
                "Task": name,
                "From": source,
                f"At {CLONED:,}": shares([curve[0] for curve in curves]),
                "Lowest after": shares([min(curve) for curve in curves]),
                f"At {STEPS:,}": shares([curve[-1] for curve in curves]),
                f"PPO from nothing at {FROM_NOTHING:,}": shares(
                    [r.greedy_return for r in ended(alone)]
                ),
            }
        )
    return rows


def imitation(trials: Trials) -> Rows:
    return imitate(trials, TASKS, SEEDS, {})


def sac_imitation(trials: Trials) -> Rows:
    return imitate(trials, SAC_TASKS, SEEDS[:3], {"sac": {}})


def fine_tune(trials: Trials, names: Sequence[str], seeds: range, fields: dict[str, Any]) -> Rows:
    def gains(name: str, new: str) -> str:
        olds = ended([trials.start(task_of(name, FROM_NOTHING).job(seed)) for seed in seeds])
        starts = [{"model": {"init_from": old.policy}} for old in olds]
        # A job of one step scores the old policy on the new task.
        frozen = {"optimizer": {"critic_first_steps": 1}, "rollout": {"steps": 2}}
        before = [trials.start(task_of(new, 1).job(0, start | frozen)) for start in starts]
        jobs = map(task_of(new, FINE_TUNING).job, seeds, [start | fields for start in starts])
        after = list(map(trials.start, jobs))
        pairs = list(zip(ended(before), ended(after), strict=True))
        changes = [new.greedy_return - old.greedy_return for old, new in pairs]
        return f"{spread(changes)} on {spread([old.greedy_return for old, _ in pairs])}"

    return [
        {"Task": name, "Changed": gains(name, f"Changed{name}"), "Unchanged": gains(name, name)}
        for name in names
    ]


def fine_tuning(trials: Trials) -> Rows:
    return fine_tune(trials, [name for name in TASKS if "Masked" not in name], SEEDS, {})


def sac_fine_tuning(trials: Trials) -> Rows:
    """From PPO's policies."""
    return fine_tune(trials, ("Heating", "Queues"), SEEDS[:3], {"sac": {}})

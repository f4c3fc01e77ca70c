"""What each algorithm's defaults learn, over steps and over time (docs/choosing.md)."""

from statistics import median
from typing import Any

from learning_tasks import Task
from matplotlib.figure import Figure
from results import Rows, number, spread
from trials import Trials, ended

SEEDS = range(1, 4)
TASKS = [Task("factory", "applied:Battery"), Task("gymnasium", "LunarLander-v3")]
# Defaults follow the budget, so each point is a run of its own.
ALGORITHMS: dict[str, tuple[dict[str, Any], tuple[int, ...]]] = {
    "SAC": ({"sac": {}}, (3000, 10_000, 30_000)),
    "PPO": ({}, (3000, 10_000, 30_000, 100_000, 300_000)),
    "The trace rule": ({"actor_critic": {}}, (30_000, 100_000, 300_000)),
}


def curves(trials: Trials) -> Rows:
    """It also leaves their plot in the trials' folder."""
    started = {
        (task, name, steps): [trials.start(task.job(seed, fields, steps=steps)) for seed in SEEDS]
        for task in TASKS
        for name, (fields, budgets) in ALGORITHMS.items()
        for steps in budgets
    }
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    rows = []
    for task, panels in zip(TASKS, figure.subplots(len(TASKS), 2, sharey="row"), strict=True):
        for name, (_, budgets) in ALGORITHMS.items():
            points = [ended(started[task, name, steps]) for steps in budgets]
            returns = [[each.greedy_return for each in runs] for runs in points]
            seconds = [median(each.cpu_seconds for each in runs) for runs in points]
            for panel, costs in zip(panels, (budgets, seconds), strict=True):
                panel.semilogx(costs, list(map(median, returns)), "o-", label=name)
                panel.fill_between(costs, *(list(map(f, returns)) for f in (min, max)), alpha=0.15)
            rows += [
                {
                    "Task": task.name,
                    "Algorithm": name,
                    "Steps": f"{steps:,}",
                    "Greedy return": spread(scores),
                    "CPU seconds": number(cost),
                }
                for steps, scores, cost in zip(budgets, returns, seconds, strict=True)
            ]
        panels[0].set(xlabel="steps", ylabel=f"greedy return of {task.name}")
        panels[1].set(xlabel="CPU seconds", xlim=(1, 200))
    figure.axes[0].legend()
    figure.savefig(trials.folder / "curves.svg", metadata={"Date": None, "Creator": None})
    return rows

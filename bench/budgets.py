"""What the defaults learn from each budget of steps, beside Stable-Baselines3's."""

from statistics import median

from learning_tasks import BUDGETS, CONTINUOUS, HELD_OUT, SEEDS, TUNED_ON
from peer_curves import peer_curve
from results import Rows, spread
from trials import Trials, ended


def verdict(ours: list[float], theirs: list[float]) -> str:
    """One side is ahead if its seed is the better in at least four pairs of seeds out of five."""
    pairs = [(one > other) - (one < other) for one in ours for other in theirs]
    lead = sum(pairs) / len(pairs)
    return "ahead" if lead >= 0.6 else "behind" if lead <= -0.6 else "level"


def budgets(trials: Trials) -> Rows:
    tasks = TUNED_ON + HELD_OUT
    started = {
        (task, budget): [trials.start(task.job(seed, steps=budget)) for seed in SEEDS]
        for task in tasks
        for budget in (1, *BUDGETS["PPO"])  # A job of one step shows what starting takes.
    }
    curves = {
        task: [trials.pool.submit(peer_curve, "PPO", task, seed) for seed in SEEDS]
        for task in tasks
    }
    rows = []
    for task in tasks:
        starting = median(each.cpu_seconds for each in ended(started[task, 1]))
        for budget in BUDGETS["PPO"]:
            runs = ended(started[task, budget])
            points = [curve.result()[str(budget)] for curve in curves[task]]
            ours = [each.greedy_return for each in runs]
            theirs = [point["greedy_return"] for point in points]
            seconds = median(each.cpu_seconds for each in runs) - starting
            rows.append(
                {
                    "Task": task.name + ("*" if task in HELD_OUT else ""),
                    "Steps": f"{budget:,}",
                    "eligo": spread(ours),
                    "Stable-Baselines3": spread(theirs),
                    "eligo is": verdict(ours, theirs),
                    "CPU time": f"{seconds / median(p['own_seconds'] for p in points):.0%}",
                }
            )
    return rows


def sac_budgets(trials: Trials) -> Rows:
    """eligo gets half of the peer's steps. The peer has fewer seeds, which take minutes each."""
    steps, twice = BUDGETS["SAC"][-2:]
    started = {
        task: [trials.start(task.job(seed, {"sac": {}}, steps=steps)) for seed in SEEDS]
        for task in CONTINUOUS
    }
    curves = {
        task: [trials.pool.submit(peer_curve, "SAC", task, seed) for seed in SEEDS[:3]]
        for task in CONTINUOUS
    }
    rows = []
    for task in CONTINUOUS:
        ours = [each.greedy_return for each in ended(started[task])]
        theirs = [curve.result()[str(twice)]["greedy_return"] for curve in curves[task]]
        rows.append(
            {
                "Task": task.name + ("*" if task in HELD_OUT else ""),
                f"eligo at {steps:,}": spread(ours),
                f"Stable-Baselines3 at {twice:,}": spread(theirs),
                "eligo is": verdict(ours, theirs),
            }
        )
    return rows

"""Time to solve the examples on one thread, beside Stable-Baselines3.

eligo's time is that of the whole process. A run that does not solve its task counts as infinitely
long, so a median exists only if most seeds are solved.
"""

import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from options import Options
from programs import ELIGO, example, peer, run, train
from results import Result, Target, number, spread


@dataclass(frozen=True)
class Attempt:
    solved: bool
    steps: int
    seconds: float  # Until it was solved or given up.
    score: float | None = None  # Of the greedy policy, on episodes that it never trained on.


@dataclass
class Entrant:
    name: str
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def times(self) -> list[float]:
        return [each.seconds if each.solved else math.inf for each in self.attempts]

    def lost(self, seeds: int) -> bool:
        """Whether so many seeds went unsolved that the others cannot change the median."""
        return 2 * self.times.count(math.inf) > seeds

    def row(self) -> dict[str, str]:
        steps = [float(each.steps) for each in self.attempts if each.solved]
        scores = [each.score for each in self.attempts if each.score is not None]
        given_up = [each.seconds for each in self.attempts if not each.solved]
        return {
            "": self.name,
            "Solved": f"{len(self.attempts) - len(given_up)} of {len(self.attempts)}",
            "Seconds": spread(self.times),
            "Given up after": spread(given_up) if given_up else "",
            "Steps": spread(steps) if steps else "",
            "Greedy return": spread(scores) if scores else "",
        }


def eligo(name: str, seed: int, options: Options) -> Attempt:
    with tempfile.TemporaryDirectory() as out:
        finished = train(example(name), {"seed": seed}, f"--out={out}", *options.overrides)
        played = run(ELIGO, "eval", f"{out}/policy.safetensors", "--seed=1000000", "--json")
    status, score = finished.report, played.report["mean_return"]
    return Attempt(status["reached_target"], status["steps"], finished.seconds, score)


def summarize(result: Result, entrants: list[Entrant], options: Options) -> Result:
    result.notes["Seeds"] = f"{options.seeds[0]} to {options.seeds[-1]}"
    if options.overrides:
        result.notes["eligo's overrides"] = " ".join(options.overrides)
    for entrant in entrants:
        if entrant.attempts:
            result.points[entrant.name] = entrant.times
            result.figures.append(entrant.row())
            result.samples[entrant.name] = entrant.attempts
    return result


def compare(result: Result, ours: Entrant, theirs: float, exact: bool, target: float) -> None:
    """If the peer's seconds are not exact, they are a lower bound, and so is the ratio."""
    ratio = theirs / median(ours.times)
    verdict = Target(at_least=target).verdict(ratio)
    result.targets.append(
        {
            "": "Times sooner than the best peer",
            "Ratio": number(ratio) if exact else f"over {number(ratio)}",
            "Target": verdict if exact else verdict.replace("missed", "not shown"),
        }
    )


def beside_stable_baselines(
    name: str, task: str, algorithms: list[str], target: float, options: Options
) -> Result:
    """The first algorithm takes turns with eligo. The second only gets the first one's median time,
    as a longer run could not make it the better one. Either stops once it has lost."""
    result = Result(task, "solve", "seconds to solve")
    ours = Entrant("eligo")
    peers = [Entrant(f"Stable-Baselines3 {algorithm}") for algorithm in algorithms]

    def attempt(index: int, seed: int, limit: float) -> None:
        if "Stable-Baselines3" in options.skip or peers[index].lost(len(options.seeds)):
            return
        print(f"{task}: {peers[index].name}, seed {seed}", file=sys.stderr)
        flags = f"--algorithm={algorithms[index]}", f"--seed={seed}", f"--limit={limit}"
        report = peer("bench", "sb3_baseline.py", "solve", task, *flags).report
        peers[index].attempts.append(Attempt(report["solved"], report["steps"], report["seconds"]))
        result.notes[peers[index].name] = f"{report['about']}; at most {number(limit)} s"

    for seed in options.seeds:
        ours.attempts.append(eligo(name, seed, options))
        attempt(0, seed, options.limit)
    if peers[0].attempts:
        for seed in options.seeds:
            attempt(1, seed, min(options.limit, median(peers[0].times)))
        best = min(median(each.times) for each in peers)
        if best < math.inf:
            compare(result, ours, best, True, target)
        else:
            compare(result, ours, options.limit, False, target)
    return summarize(result, [ours, *peers], options)


def alone(name: str, options: Options) -> Result:
    ours = Entrant("eligo", [eligo(name, seed, options) for seed in options.seeds])
    return summarize(Result(f"examples/{name}.yaml", None, "seconds to solve"), [ours], options)


SUITES: dict[str, Callable[[Options], Result]] = {
    "solve-cartpole": partial(
        beside_stable_baselines, "cartpole", "CartPole-v1", ["PPO", "A2C"], 100
    ),
    "solve-acrobot": partial(beside_stable_baselines, "acrobot", "Acrobot-v1", ["A2C", "PPO"], 50),
    "solve-mountain_car": partial(
        beside_stable_baselines, "mountain_car", "MountainCar-v0", ["PPO", "A2C"], 100
    ),
    **{
        f"solve-{name}": partial(alone, name)
        for name in ("pendulum", "maze", "recall_conv1d", "recall_row_conv")
    },
}

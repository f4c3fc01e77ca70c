"""Suites that measure steps a second.

Each round runs every entrant once, so that all of them meet the same machine. A ratio is the median
of the rounds' ratios.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from options import Options
from programs import Finished, Unavailable
from results import Result, Target, number, spread


@dataclass(frozen=True)
class Sample:
    rate: float  # Steps a second.
    peak_megabytes: float | None = None
    about: str = ""  # A peer's versions and settings.


def sample_of(finished: Finished) -> Sample:
    report = finished.report
    return Sample(report["steps_per_second"], finished.peak_megabytes, report.get("about", ""))


@dataclass(frozen=True)
class Ratio:
    name: str
    entrants: tuple[str, ...]
    of: Callable[..., float]  # Takes one round's samples of those entrants.
    target: Target


def speed(above: str, below: str, **target: float) -> Ratio:
    name = f"Speed of {above} / {below}"
    return Ratio(name, (above, below), lambda a, b: a.rate / b.rate, Target(**target))


@contextmanager
def held_to(cores: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@dataclass(frozen=True)
class Rounds:
    title: str
    plot: str | None
    entrants: dict[str, Callable[[Options], Sample]]
    ratios: list[Ratio]
    cores: int = 1  # That every process of every entrant is held to.

    def __call__(self, options: Options) -> Result:
        result = Result(self.title, self.plot, "steps a second")
        result.notes["Rounds"] = str(options.rounds)
        with held_to(self.cores):
            samples = self._measure(options, result.notes)
        result.samples = dict(samples)
        for name, taken in samples.items():
            rates = result.points[name] = [sample.rate for sample in taken]
            peaks = [sample.peak_megabytes for sample in taken if sample.peak_megabytes]
            memory = f"{number(max(peaks))} MB" if peaks else ""
            result.figures.append({"": name, "Steps a second": spread(rates), "Memory": memory})
            if taken[0].about:
                result.notes[name] = taken[0].about
        for ratio in self.ratios:
            if samples.keys() >= set(ratio.entrants):
                values = list(map(ratio.of, *(samples[name] for name in ratio.entrants)))
                verdict = ratio.target.verdict(median(values))
                result.targets.append({"": ratio.name, "Ratio": spread(values), "Target": verdict})
        return result

    def _measure(self, options: Options, notes: dict[str, str]) -> dict[str, list[Sample]]:
        samples: dict[str, list[Sample]] = {
            name: [] for name in self.entrants if name not in options.skip
        }
        for index in range(options.rounds):
            print(f"{self.title}: round {index + 1} of {options.rounds}", file=sys.stderr)
            for name in list(samples):
                try:
                    samples[name].append(self.entrants[name](options))
                except Unavailable as reason:
                    notes[name] = f"not run: {reason}"
                    del samples[name]
        return samples

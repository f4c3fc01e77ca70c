"""Follows keys of `info` over episodes. core/job/metrics.h has the order of their places."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np

from eligo_bridge.faults import Fault

UNASKED = 2
FOLDS: dict[str, Callable[[float, float], float]] = {
    "last": lambda _, value: value,
    "sum": operator.add,
    "mean": operator.add,
    "max": max,
}


def number(value: Any) -> float:
    """NaN for whatever is not one finite number or flag."""
    if not isinstance(value, (float, int)):
        try:
            array = np.asarray(value)
        except (TypeError, ValueError):
            return math.nan
        value = array.item() if array.size == 1 and array.dtype.kind in "biuf" else math.nan
    return float(value) if math.isfinite(value) else math.nan


class Episode:
    """One environment's metrics, which go into `row` whenever its episode ends."""

    def __init__(self, reductions: dict[str, str], row: Any) -> None:
        self.reductions = sorted(reductions.items())
        self.row = row
        self.begin()

    def begin(self) -> None:
        self.values = [math.nan] * len(self.reductions)
        self.counts = [0] * len(self.reductions)

    def step(self, info: Any) -> None:
        values, counts = self.values, self.counts
        for place, (key, reduction) in enumerate(self.reductions):
            if key not in info:
                continue
            value = number(info[key])
            if math.isnan(value):
                raise Fault(
                    f"env.metrics names {key!r}, but info has {info[key]!r:.200} there, which is"
                    " not a finite number"
                )
            values[place] = FOLDS[reduction](values[place], value) if counts[place] else value
            counts[place] += 1

    def end(self, info: Any) -> None:
        row = self.row
        row[0] = number(info["is_success"]) if "is_success" in info else math.nan
        whole = info.get("episode")
        row[1] = number(whole.get("r")) if isinstance(whole, Mapping) else math.nan
        for place, (_, reduction) in enumerate(self.reductions):
            count = max(1, self.counts[place]) if reduction == "mean" else 1
            row[UNASKED + place] = self.values[place] / count

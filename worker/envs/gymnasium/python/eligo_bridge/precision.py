"""Finds the features of a trial's observations that do not survive the conversion to float32."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from eligo_bridge.spaces import COMPOSITES, parts_of

FLOAT32 = np.finfo(np.float32)
NEGLIGIBLE = 0.01  # A rounding error, as a share of the feature's range.
NOISE = 1e-13  # A range that float64's own rounding explains, as a share of the feature's size.
# A body at rest in a simulator trembles by less than the first, while others move by the second.
TREMOR, MOTION = 1e-5, 1e-2


class Precision:
    def __init__(self, space: Any, where: str = "the observation") -> None:
        self.boxes = list(boxes_of(space, (), where))
        self.first: Any = None
        self.moves = False

    def note(self, given: Any, converted: Any, rows: list[int]) -> None:
        """Takes an observation or a stack of them, its float32 rows, and which of those count."""
        if not rows:
            return
        if self.first is None:
            self.first = converted[rows[0]].copy()
        with np.errstate(all="ignore"):
            self.moves = self.moves or bool((abs(converted[rows] - self.first) > MOTION).any())
            for box in self.boxes:
                values = np.asarray(reduce(getitem, box.keys, given))
                if values.dtype.kind in "fiu" and not np.can_cast(values.dtype, np.float32):
                    box.note(values.reshape(len(converted), -1)[rows])

    def flaws(self) -> list[str]:
        with np.errstate(all="ignore"):
            return [flaw for box in self.boxes if (flaw := box.flaw(self.moves))]


class Features:
    """Those of one Box, each with its range and its largest rounding error so far."""

    def __init__(self, keys: tuple[Any, ...], where: str, shape: tuple[int, ...]) -> None:
        self.keys, self.where, self.shape = keys, where, shape
        self.low: Any = np.inf
        self.high: Any = -np.inf
        self.error: Any = 0.0
        self.sizes: Any = 0.0
        self.count = 0

    def note(self, rows: Any) -> None:
        exact = rows if rows.dtype.kind == "f" else rows.astype(np.longdouble)
        exact = np.where(np.isfinite(exact), exact, np.nan)  # Those are another fault.
        rounded = np.where(abs(exact) < FLOAT32.tiny, 0, exact.astype(np.float32))
        self.low = np.fmin(self.low, exact.min(axis=0))
        self.high = np.fmax(self.high, exact.max(axis=0))
        self.error = np.fmax(self.error, abs(exact - rounded).max(axis=0))
        self.sizes += abs(exact).sum(axis=0)
        self.count += len(rows)

    def flaw(self, others_move: bool) -> str:
        if not self.count:
            return ""
        span, size = self.high - self.low, np.maximum(abs(self.low), abs(self.high))
        # The tail of a bell curve spans many powers of ten, and means 0.
        too_small = (size < 1e-30) & (self.sizes > size * self.count / 10)
        varies = (span > NOISE * size) & (too_small | (span > TREMOR) | (not others_move))
        too_large = np.isinf(self.error)
        lost = np.flatnonzero(too_large | (varies & (self.error > NEGLIGIBLE * span)))
        if not lost.size:
            return ""
        at = lost[0]
        index = ", ".join(map(str, np.unravel_index(at, self.shape))) if self.shape else ""
        name = f"{self.where}[{index}]" if index else self.where
        if too_large[at]:
            fate, cure = "cannot hold that", "scale it down"
        elif too_small[at]:
            fate, cure = "rounds that to 0", "scale it up"
        else:
            fate = f"rounds it by up to {float(self.error[at]):.3g}"
            cure = "subtract its offset"
        more = f", as for {lost.size - 1:,} more of its elements" if lost.size > 1 else ""
        return (
            f"{name} is from {float(self.low[at]):.15g} to {float(self.high[at]):.15g}, but"
            f" observations reach the model as float32, which {fate}; {cure} in the environment,"
            f" or with gymnasium.wrappers.TransformObservation{more}"
        )


def boxes_of(space: Any, keys: tuple[Any, ...], where: str) -> Iterator[Features]:
    if isinstance(space, spaces.Box):
        yield Features(keys, where, space.shape)
    elif isinstance(space, COMPOSITES):
        for key, part in parts_of(space):
            yield from boxes_of(part, (*keys, key), f"{where}[{key!r}]")

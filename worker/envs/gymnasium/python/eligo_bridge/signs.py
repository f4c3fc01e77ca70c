"""Signs, gathered over many episodes, that a VectorEnv does not end episodes as it says.

One episode proves nothing here. Each sign is dropped for good at the first episode that
contradicts it, which for an honest batch is usually its first.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from eligo_bridge.arrays import to_host
from eligo_bridge.faults import Fault
from eligo_bridge.observations import observation_writer
from eligo_bridge.spaces import width
from eligo_bridge.stacks import FINAL_KEYS, row_of


class EndsAreStarts:
    """The last observation of every truncated episode is the first of the next one."""

    ENOUGH = 16  # If observations are coin tosses, that is by chance in 1 batch of 40 million.

    def __init__(self) -> None:
        self.possible = True
        self.jumps = 0
        self.kinds: set[int] = set()

    def holds(self, before: Any, last: Any, first: Any, one_buffer: bool) -> bool:
        """Takes an episode's last two observations and the next one's first."""
        self.possible = self.possible and np.array_equal(last, first)
        if not self.possible or np.array_equal(before, first):
            return False
        self.jumps += 1
        self.kinds.add(hash(before.tobytes() + first.tobytes()))
        # A clock that comes round to its start makes the same jump each time.
        return one_buffer or (self.jumps >= self.ENOUGH and len(self.kinds) > 1)


class RawEnds:
    """Wrappers change the observations of a SAME_STEP batch, and leave its final ones raw."""

    ENOUGH = 8  # A wrapper that clips both may leave a few final ones as they are.

    def __init__(self, space: Any, possible: bool) -> None:
        self.space, self.possible = space, possible
        self.raw = np.zeros((2, width(space)), np.float32)  # The next first, and the last.
        self.write = observation_writer(space, self.raw)
        self.env = -1
        self.cases = 0

    def note(self, result: Any) -> None:
        """Takes one truncated episode from the innermost `step`, before a wrapper can change it."""
        self.env = -1
        if not self.possible:
            return
        try:
            observations, _, _, truncated, infos = result
            for env in np.flatnonzero(to_host(truncated))[:1].tolist():
                final = next(infos[key] for key in FINAL_KEYS if key in infos)
                for row, stack in enumerate((observations, final)):
                    self.write(row, row_of(to_host(stack), env, self.space))
                self.env = env
        except (Fault, LookupError, StopIteration, TypeError, ValueError):
            self.possible = False  # Then a raw one would not pass for the wrapper's.

    def holds(self, truncated: set[int], firsts: Any, lasts: Any) -> bool:
        if self.env in truncated:
            self.possible = np.array_equal(self.raw[1], lasts[self.env])
            self.cases += not np.array_equal(self.raw[0], firsts[self.env])
        return self.possible and self.cases >= self.ENOUGH


class OnlyAfterReset:
    """Something happens in first steps after `reset`, and never in those after an episode's end."""

    CHANCE = 1e-9
    MOST_ROUNDS = 256  # Of episodes. Later, the policy may have changed what first steps do.

    def __init__(self, first_steps: int, happened: int) -> None:
        self.first_steps, self.happened = first_steps, happened
        self.later_steps = 0
        self.possible = happened > 0

    def holds(self, later: list[bool]) -> bool:
        """Takes whether it happened, for each step that followed an episode's end."""
        self.later_steps += len(later)
        in_time = self.later_steps <= self.MOST_ROUNDS * self.first_steps
        self.possible = self.possible and in_time and not any(later)
        # If both kinds of step were alike, each case would fall among the first with this chance.
        share = self.first_steps / (self.first_steps + self.later_steps)
        return self.possible and share**self.happened < self.CHANCE

"""A trial's copies, of which only the first moves the random generators that they share.

If the first still behaves otherwise than it does alone, they share more than generators.
"""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Callable

import numpy as np

from eligo_bridge.batch import WAIT
from eligo_bridge.copies import Copies


class Shielded(Copies):
    def make(self, seed: int, video: str) -> None:
        if not self.envs:
            super().make(seed, video)
            self.generators = list(generators())
            return
        with self._leaving_no_trace():
            super().make(seed, video)

    def advance(self) -> None:
        orders, waits = bytes(self.orders), bytes([WAIT]) * self.count
        self.orders[:] = orders[:1] + waits[1:]
        super().advance()
        self.orders[:] = waits[:1] + orders[1:]
        with self._leaving_no_trace():
            super().advance()

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        states = [(put, get()) for get, put in self.generators]
        yield
        for put, state in states:
            put(state)


def generators() -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """What gets and sets the state of each in this process, such as a module's or a space's."""
    for thing in gc.get_objects():
        kind = type(thing)
        if issubclass(kind, np.random.BitGenerator):
            yield partial(getattr, thing, "state"), partial(setattr, thing, "state")
        elif issubclass(kind, np.random.RandomState):
            yield partial(thing.get_state, legacy=False), thing.set_state
        elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
            yield thing.getstate, thing.setstate
    if "torch" in sys.modules:
        yield sys.modules["torch"].get_rng_state, sys.modules["torch"].set_rng_state

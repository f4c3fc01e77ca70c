"""Asks a user's controller what it would do in each step of a rollout."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np

from eligo_bridge import making
from eligo_bridge.arrays import to_host
from eligo_bridge.faults import Fault
from eligo_bridge.lessons import FIRST, IDLE, Array, Lessons, WrongRow, nest
from eligo_bridge.seeding import seed_globals
from eligo_bridge.source import Source

CHECKED_ROWS = 64  # A function is asked about so many twice, in two orders.


class Teaching(Lessons):
    def __init__(
        self, task: dict[str, Any], history: int, memory: int, source: Source, steps: int, envs: int
    ) -> None:
        super().__init__(task, history, memory)
        self.rows, self.envs = steps * envs, envs
        with source.explained():
            self.given = (
                making.find_factory(source.name) if source.pickled is None else source.pickled
            )
        self.teachers: list[Any] = [None] * envs
        self.unchecked = inspect.isfunction(self.given)
        self.takes_mask = self.masked and takes_mask(self._make())

    def _make(self) -> Callable[..., Any]:
        """One with a state of its own."""
        teacher = self.given() if inspect.isclass(self.given) else copy.deepcopy(self.given)
        if not callable(teacher):
            raise Fault(f"the class {type(teacher).__name__} needs __call__(self, observation)")
        return teacher  # type: ignore[no-any-return]

    def _begin_episode(self, env: int) -> None:
        def reset_of(teacher: Any) -> Any:
            return getattr(getattr(teacher, "__self__", teacher), "reset", None)

        if reset_of(self.teachers[env]) is None:
            self.teachers[env] = self._make()
        if reset := reset_of(self.teachers[env]):
            reset()

    def _observations(self, rows: Any) -> list[Any]:
        stacks = [array.unflatten(columns[rows]) for array, columns in self.frame_columns()]
        return [nest(self.observation_space, iter(values)) for values in zip(*stacks)]

    def _ask(self, row: int, observation: Any) -> list[Any]:
        self.current[0] += 1
        more = {"mask": self.masks[row].astype(bool)} if self.takes_mask else {}
        action = to_host(self.teachers[row % self.envs](observation, **more))
        return [part_of(action, array) for array in self.acted]

    def fill(self, seed: int) -> None:
        self.map_memory()
        rows = np.flatnonzero(self.moments != IDLE)
        seed_globals(seed)
        actions = []
        for row, observation in zip(rows.tolist(), self._observations(rows)):
            if self.moments[row] == FIRST or self.teachers[row % self.envs] is None:
                self._begin_episode(row % self.envs)
            actions.append(self._ask(row, observation))
        if not actions:
            return
        try:
            self.write_actions(rows, [np.stack(part) for part in zip(*actions)], name_of)
        except WrongRow as wrong:
            advice = "; a parameter named `mask` gets it" if "the mask" in wrong.what else ""
            (observation,) = self._observations(rows[wrong.row : wrong.row + 1])
            raise Fault(f"{wrong.what}{advice}. The observation is {observation!r:.400}") from None
        if self.unchecked and len(rows) > 1:
            self.unchecked = False
            self._check_has_no_state(rows[:CHECKED_ROWS])

    def _check_has_no_state(self, rows: Any) -> None:
        """All environments would share it, and a crash would lose it."""

        def answers(order: Any) -> list[Any]:
            found = []
            for row, observation in zip(order.tolist(), self._observations(order)):
                seed_globals(row)
                found += [np.concatenate([np.ravel(part) for part in self._ask(row, observation)])]
            return found

        if not np.array_equal(answers(rows), answers(rows[::-1])[::-1]):
            raise Fault(
                "it gives other actions for the same observation, so it has a state or a random"
                " generator of its own; make it a class, of which each environment gets an instance"
            )


def takes_mask(teacher: Callable[..., Any]) -> bool:
    try:
        return "mask" in inspect.signature(teacher).parameters
    except ValueError:
        return False


def name_of(array: Array) -> str:
    return "its action" + "".join(f"[{key!r}]" for key in array.keys)


def part_of(action: Any, array: Array) -> Any:
    part = action
    try:
        for key in array.keys:
            part = (
                {str(k): v for k, v in part.items()}[key]
                if isinstance(part, Mapping)
                else part[key]
            )
        values = np.array(part, np.float64)
        if part is not None and values.size == array.size:
            return values.reshape(array.shape) if values.ndim < 2 else values
    except (LookupError, TypeError, ValueError):
        pass
    raise Fault(
        f"it returned {action!r:.200}, but {name_of(array)} must be numbers of the shape"
        f" {array.shape}"
    )

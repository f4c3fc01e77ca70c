"""A batch of separate environments, which step one after another."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from eligo_bridge import making, masks
from eligo_bridge.actions import action_reader
from eligo_bridge.batch import (
    BAD_STEP,
    GOES_ON,
    RESET,
    STEP,
    TERMINATED,
    TRUNCATED,
    Batch,
    as_info,
    reset,
)
from eligo_bridge.faults import Fault
from eligo_bridge.observations import Writer, noting_batches, observation_writer
from eligo_bridge.precision import Precision
from eligo_bridge.seeding import seed_globals, seed_spaces
from eligo_bridge.spaces import describe_task
from eligo_bridge.video import make_recorded


# No method, since a cycle through the batch would keep its environments' files from being flushed.
def write_and_note(
    write: Writer, precision: Precision, rows: Any, index: int, observation: Any
) -> None:
    write(index, observation)
    precision.note(observation, rows[index : index + 1], [0])


class Copies(Batch):
    def make_one(self, **overrides: Any) -> Any:
        return making.make(self.spec, self.source.pickled, **overrides)

    def make(self, seed: int, video: str) -> None:
        seed_globals(seed)
        with self.source.explained():
            env = make_recorded(self.make_one, video) if video else self.make_one()
        self.envs.append(env)
        first = self.envs[0]
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise Fault(f"the environment has no {name}")
            if env is not first and getattr(env, name) != getattr(first, name):
                raise Fault(f"two of its environments differ in their {name}")
        if env is first:
            self.observation_space, self.action_space = env.observation_space, env.action_space
            self.time_limit = making.time_limit(env)
            describe_task(env.observation_space, env.action_space, False)  # Names a bad space.
        seed_spaces(env, seed)

    def attach(self, places: str) -> None:
        super().attach(places)
        self.write = observation_writer(self.observation_space, self.observations)
        if self.in_trial:
            self.write = noting_batches(self.write, self.observation_space, self.looks_batched)
            self.write = partial(write_and_note, self.write, self.precision, self.observations)
        self.read_actions = action_reader(self.action_space, self.choices, self.amounts)

    def advance(self) -> None:
        current, rewards, endings, write = self.current, self.rewards, self.endings, self.write
        masked, follows_steps, key = self.masked, bool(self.reductions), masks.KEY
        work = zip(range(self.count), self.envs, self.orders, self.read_actions())
        for index, env, order, action in work:
            current[0] = index
            if order == STEP:
                result = env.step(action)
                try:
                    observation, reward, terminated, truncated, info = result
                except (TypeError, ValueError):
                    raise Fault(BAD_STEP) from None
                if type(info) is not dict:
                    info = as_info(info)
                rewards[index] = reward if type(reward) in NUMBERS else as_number(reward)
                if follows_steps:
                    self.episodes[index].step(info)
                if terminated or truncated:
                    self._end_episode(index, observation, info, terminated)
                    seed = None if self.spec.get("seed_once") else self.seeds[index]
                    observation, info = self._begin_episode(index, seed)
                else:
                    endings[index] = GOES_ON
            elif order == RESET:
                observation, info = self._begin_episode(index, self.seeds[index])
            else:
                continue
            write(index, observation)
            if masked:
                mask = self._read_mask(env, observation, info)
                self.masks[index] = self.flatten_mask(mask)
            elif key in info and self.refuses_late_masks:
                raise masks.uneven(masks.SOURCES["info"])

    def _begin_episode(self, index: int, seed: int | None) -> tuple[Any, Any]:
        self.episodes[index].begin()
        return reset(self.envs[index], seed)

    def _end_episode(self, index: int, observation: Any, info: Any, terminated: bool) -> None:
        self.endings[index] = TERMINATED if terminated else TRUNCATED
        self.episodes[index].end(info)
        self._keep_last(index, observation, terminated)
        if self.masked and not terminated:
            self._keep_last_mask(
                index, partial(self._read_mask, self.envs[index], observation, info)
            )


NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})


def as_number(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise Fault(f"the reward must be one number, not {reward!r}") from None

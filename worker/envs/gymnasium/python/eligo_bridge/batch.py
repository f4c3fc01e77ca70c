"""A batch of environments that take their orders from shared memory, and answer in it."""

from __future__ import annotations

import json
import mmap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Callable

import numpy as np

from eligo_bridge import masks, normalizers, origin
from eligo_bridge.faults import Fault
from eligo_bridge.metrics import Episode
from eligo_bridge.observations import observation_writer
from eligo_bridge.precision import Precision
from eligo_bridge.seeding import seed_globals
from eligo_bridge.source import Source
from eligo_bridge.spaces import choice_sizes, describe_task

WAIT, RESET, STEP = range(3)  # eligo::Order
GOES_ON, TERMINATED, TRUNCATED, IDLE = range(4)  # eligo::Ending
MOST_FLAWS = 4
BAD_STEP = "step must return (observation, reward, terminated, truncated, info)"


def word(name: str) -> str:
    """Of an enum's value, as the job file has it."""
    return name.rpartition("_")[2].lower()


class Batch(ABC):
    """Its public methods are the commands in __main__.py."""

    # Of one environment, from the first `make` on.
    observation_space: Any
    action_space: Any
    time_limit: int

    def __init__(
        self, spec: dict[str, Any], count: int, masked: bool | None, source: Source, memory: int
    ) -> None:
        self.spec = spec
        self.count = count
        self.mask_setting = word(spec.get("action_mask", "info"))
        self.reductions = {key: word(how) for key, how in spec.get("metrics", {}).items()}
        self.masked = masked
        self.in_trial = masked is None
        self.highest_masks: dict[str, int] = {}
        self.mask_source: masks.Source | None = None
        self.source = source
        self.memory = memory
        self.envs: list[Any] = []

    @abstractmethod
    def make(self, seed: int, video: str) -> None: ...

    @abstractmethod
    def advance(self) -> None: ...

    def describe(self) -> str:
        if self.masked is None:
            self.masked = self._find_masks(self.envs[0], *reset(self.envs[0], 0)) is not None
        task = describe_task(self.observation_space, self.action_space, self.masked)
        return json.dumps({**task, "max_episode_steps": self.time_limit})

    def survey(self) -> str:
        return json.dumps(origin.survey(self.spec, self.envs[0], self.source))

    def flaws(self) -> str:
        found = [
            self.source.hiding_own(),
            *normalizers.flaws(self.envs[0]),
            *masks.flaws(self.highest_masks),
            *self.precision.flaws(),
        ]
        return json.dumps({"warnings": [origin.text(flaw) for flaw in found if flaw][:MOST_FLAWS]})

    def attach(self, places: str) -> None:
        whole = memoryview(mmap.mmap(self.memory, 0))
        fields = (place.split(":") for place in places.split())
        part = {name: whole[int(begin) : int(end)] for name, begin, end in fields}

        def rows(name: str, dtype: Any) -> Any:
            values = np.frombuffer(part[name], dtype)
            return values.reshape(self.count, len(values) // self.count)

        # One element of a memoryview is several times quicker to reach than one of an array.
        self.current = part["current"].cast("i")
        self.looks_batched = part["looks_batched"]
        self.orders = part["orders"]
        self.seeds = part["seeds"].cast("I")
        self.rewards = part["rewards"].cast("d")
        self.endings = part["endings"]
        self.choices = rows("choices", np.int32)
        self.amounts = rows("amounts", np.float32)
        self.masks = rows("masks", np.uint8)
        self.wants_last_masks = part["wants_last_masks"]
        self.last_masks = rows("last_masks", np.uint8)
        self.observations = rows("observations", np.float32)
        self.last_observations = rows("last_observations", np.float32)
        self.episodes = [Episode(self.reductions, row) for row in rows("metrics", np.float64)]
        self.write_last = observation_writer(self.observation_space, self.last_observations)
        self.precision = Precision(self.observation_space)
        obeys_info = self.mask_setting in ("auto", "info")
        self.refuses_late_masks = obeys_info and bool(choice_sizes(self.action_space))

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _keep_last(self, index: int, observation: Any, terminated: bool) -> None:
        self.last_observations[index] = 0
        try:
            self.write_last(index, observation)
        except (Fault, TypeError, ValueError):
            if not terminated:
                raise
            self.last_observations[index] = 0  # Nothing is learned from it.

    def _keep_last_mask(self, index: int, read: Callable[[], Any]) -> None:
        """Of a truncated episode. An environment need not have one once its episode is over."""
        if self.wants_last_masks[0]:
            self.last_masks[index] = 0
            with suppress(Exception):
                self.last_masks[index] = self.flatten_mask(read())

    def _find_masks(self, env: Any, observation: Any, info: Any) -> masks.Source | None:
        if not choice_sizes(self.action_space):
            return None
        return masks.find_source(self.mask_setting, env, observation, info)

    def _read_mask(self, env: Any, observation: Any, info: Any) -> Any:
        """As the environment gives it. After this, there is a `flatten_mask`."""
        if self.mask_source is None:
            self.mask_source = self._find_masks(env, observation, info)
            if self.mask_source is None:
                raise masks.uneven(masks.SOURCES["info"])
            self.flatten_mask = masks.flattener(
                self.action_space,
                self.mask_source.name,
                self.highest_masks if self.in_trial else None,
            )
        try:
            return self.mask_source.read(env, observation, info)
        except masks.Absent:
            raise masks.uneven(self.mask_source) from None


def reset(env: Any, seed: int | None, **options: Any) -> tuple[Any, Any]:
    if seed is not None:
        seed_globals(seed)
    result = env.reset(seed=seed, **options)
    if not (isinstance(result, tuple) and len(result) == 2 and is_info(result[1])):
        raise Fault("reset must return (observation, info)")
    return result[0], as_info(result[1])


def is_info(info: Any) -> bool:
    return info is None or isinstance(info, Mapping)


def as_info(info: Any) -> Any:
    """Whatever is no mapping has no keys."""
    return info if isinstance(info, Mapping) else {}

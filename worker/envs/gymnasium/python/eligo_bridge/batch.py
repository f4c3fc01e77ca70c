"""A batch of environments that take their orders from shared memory, and answer in it."""

from __future__ import annotations

import json
import mmap
import random
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space

from eligo_bridge import making, masks, origin
from eligo_bridge.actions import action_reader
from eligo_bridge.faults import Fault
from eligo_bridge.metrics import Episode
from eligo_bridge.observations import observation_writer
from eligo_bridge.source import Source
from eligo_bridge.spaces import choice_sizes, describe_task
from eligo_bridge.video import make_recorded

WAIT, RESET, STEP = range(3)  # eligo::Order
GOES_ON, TERMINATED, TRUNCATED = range(3)  # eligo::Ending


def word(name: str) -> str:
    """Of an enum's value, as the job file has it."""
    return name.rpartition("_")[2].lower()


class Batch:
    """Its methods are the commands in __main__.py."""

    def __init__(self, spec: str, masked: bool | None, source: Source, memory: int) -> None:
        self.spec = json.loads(spec)
        self.mask_setting = word(self.spec.get("action_mask", "info"))
        self.reductions = {key: word(how) for key, how in self.spec.get("metrics", {}).items()}
        self.masked = masked
        self.mask_source: masks.Source | None = None
        self.source = source
        self.memory = memory
        self.envs: list[Any] = []

    def make(self, seed: int, video: str) -> None:
        seed_globals(seed)
        make = partial(making.make, self.spec, self.source.pickled)
        with self.source.explained():
            env = make_recorded(make, video) if video else make()
        self.envs.append(env)
        first = self.envs[0]
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise Fault(f"the environment has no {name}")
            if env is not first and getattr(env, name) != getattr(first, name):
                raise Fault(f"two of its environments differ in their {name}")
        if env is first:
            describe_task(env.observation_space, env.action_space, False)  # Names a bad space.
        seed_spaces(env, seed)

    def describe(self) -> str:
        env = self.envs[0]
        if self.masked is None:
            self.masked = masks.find_source(self.mask_setting, env, *reset(env, 0)) is not None
        task = describe_task(env.observation_space, env.action_space, self.masked)
        return json.dumps({**task, "max_episode_steps": making.time_limit(env)})

    def survey(self) -> str:
        return json.dumps(origin.survey(self.spec, self.envs[0], self.source))

    def attach(self, places: str) -> None:
        whole = memoryview(mmap.mmap(self.memory, 0))
        fields = (place.split(":") for place in places.split())
        part = {name: whole[int(begin) : int(end)] for name, begin, end in fields}
        env, count = self.envs[0], len(self.envs)

        def rows(name: str, dtype: Any) -> Any:
            values = np.frombuffer(part[name], dtype)
            return values.reshape(count, len(values) // count)

        # One element of a memoryview is several times quicker to reach than one of an array.
        self.current = part["current"].cast("i")
        self.orders = part["orders"]
        self.seeds = part["seeds"].cast("I")
        self.rewards = part["rewards"].cast("d")
        self.endings = part["endings"]
        self.masks = rows("masks", np.uint8)
        self.last_observations = rows("last_observations", np.float32)
        self.episodes = [Episode(self.reductions, row) for row in rows("metrics", np.float64)]
        self.write = observation_writer(env.observation_space, rows("observations", np.float32))
        self.write_last = observation_writer(env.observation_space, self.last_observations)
        self.read_actions = action_reader(
            env.action_space, rows("choices", np.int32), rows("amounts", np.float32)
        )
        obeys_info = self.mask_setting in ("auto", "info")
        self.refuses_late_masks = obeys_info and bool(choice_sizes(env.action_space))

    def advance(self) -> None:
        current, rewards, endings, write = self.current, self.rewards, self.endings, self.write
        masked, follows_steps = self.masked, bool(self.reductions)
        work = zip(self.envs, self.orders, self.read_actions())
        for index, (env, order, action) in enumerate(work):
            if order == WAIT:
                continue
            current[0] = index
            if order == RESET:
                observation, info = self.begin_episode(index, self.seeds[index])
            else:
                result = env.step(action)
                try:
                    observation, reward, terminated, truncated, info = result
                except (TypeError, ValueError):
                    raise Fault(
                        "step must return (observation, reward, terminated, truncated, info)"
                    ) from None
                if type(info) is not dict:
                    info = as_info(info)
                rewards[index] = reward if type(reward) is float else as_number(reward)
                if follows_steps:
                    self.episodes[index].step(info)
                if terminated or truncated:
                    self.end_episode(index, observation, info, terminated)
                    seed = None if self.spec.get("seed_once") else self.seeds[index]
                    observation, info = self.begin_episode(index, seed)
                else:
                    endings[index] = GOES_ON
            write(index, observation)
            if masked:
                self.take_mask(index, observation, info)
            elif masks.KEY in info and self.refuses_late_masks:
                raise masks.uneven(masks.SOURCES["info"])

    def begin_episode(self, index: int, seed: int | None) -> tuple[Any, Any]:
        self.episodes[index].begin()
        return reset(self.envs[index], seed)

    def end_episode(self, index: int, observation: Any, info: Any, terminated: bool) -> None:
        self.endings[index] = TERMINATED if terminated else TRUNCATED
        self.episodes[index].end(info)
        try:
            self.write_last(index, observation)
        except (Fault, TypeError, ValueError):
            if not terminated:
                raise
            self.last_observations[index] = 0  # Nothing is learned from it.

    def take_mask(self, index: int, observation: Any, info: Any) -> None:
        env = self.envs[index]
        if self.mask_source is None:
            self.mask_source = masks.find_source(self.mask_setting, env, observation, info)
            if self.mask_source is None:
                raise masks.uneven(masks.SOURCES["info"])
            self.flatten_mask = masks.flattener(env.action_space, self.mask_source.name)
        try:
            self.masks[index] = self.flatten_mask(self.mask_source.read(env, observation, info))
        except masks.Absent:
            raise masks.uneven(self.mask_source) from None

    def close(self) -> None:
        for env in self.envs:
            env.close()


def reset(env: Any, seed: int | None) -> tuple[Any, Any]:
    if seed is not None:
        seed_globals(seed)
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and is_info(result[1])):
        raise Fault("reset must return (observation, info)")
    return result[0], as_info(result[1])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def seed_spaces(env: Any, seed: int) -> None:
    """For an environment that draws with `sample`, as for an opponent's move."""
    for layer in (env, env.unwrapped):
        for offset, name in enumerate(("observation_space", "action_space"), 1):
            space = getattr(layer, name, None)
            # One that the environment has seeded, or drawn from, is left alone.
            if isinstance(space, Space) and space._np_random is None:
                space.seed(seed + offset)


def is_info(info: Any) -> bool:
    return info is None or isinstance(info, Mapping)


def as_info(info: Any) -> Any:
    """Whatever is no mapping has no keys."""
    return info if isinstance(info, Mapping) else {}


def as_number(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise Fault(f"the reward must be one number, not {reward!r}") from None

"""A batch of environments that take their orders from shared memory, and answer in it."""

from __future__ import annotations

import json
import mmap
from typing import Any

import numpy as np
from gymnasium import spaces

from eligo_bridge import convert, making
from eligo_bridge.faults import Fault
from eligo_bridge.spaces import describe_task
from eligo_bridge.video import make_recorded

WAIT, RESET, STEP = range(3)  # eligo::Order
GOES_ON, TERMINATED, TRUNCATED = range(3)  # eligo::Ending
MASK = "action_mask"


class Batch:
    """Its methods are the commands in __main__.py."""

    def __init__(self, spec: str, memory: int) -> None:
        self.spec = json.loads(spec)
        self.memory = memory
        self.envs: list[Any] = []

    def make(self, video: str) -> None:
        env = make_recorded(self.spec, video) if video else making.make(self.spec)
        self.envs.append(env)
        first = self.envs[0]
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise Fault(f"the environment has no {name}")
            if env is not first and getattr(env, name) != getattr(first, name):
                raise Fault(f"two of its environments differ in their {name}")

    def describe(self) -> str:
        env = self.envs[0]
        describe_task(env.observation_space, env.action_space, False)  # Names a bad space first.
        _, info = reset(env, 0)
        self.takes_masks = not isinstance(env.action_space, spaces.Box)
        self.masked = self.takes_masks and MASK in info
        task = describe_task(env.observation_space, env.action_space, self.masked)
        return json.dumps({**task, "max_episode_steps": making.time_limit(env)})

    def attach(self, places: str) -> None:
        whole = memoryview(mmap.mmap(self.memory, 0))
        fields = (place.split(":") for place in places.split())
        part = {name: whole[int(begin) : int(end)] for name, begin, end in fields}
        env, count = self.envs[0], len(self.envs)

        def rows(name: str, dtype: Any) -> Any:
            return np.frombuffer(part[name], dtype).reshape(count, -1)

        # One element of a memoryview is several times quicker to reach than one of an array.
        self.current = part["current"].cast("i")
        self.orders = part["orders"]
        self.seeds = part["seeds"].cast("I")
        self.rewards = part["rewards"].cast("d")
        self.endings = part["endings"]
        self.observations = rows("observations", np.float32)
        self.last_observations = rows("last_observations", np.float32)
        self.read_actions = convert.action_reader(env.action_space, part["actions"], count)
        self.write = convert.observation_writer(env.observation_space, self.observations)
        if self.masked:
            self.write_mask = convert.mask_writer(env.action_space, rows("masks", np.uint8))

    def advance(self) -> None:
        current, rewards, endings, write = self.current, self.rewards, self.endings, self.write
        masked = self.masked
        work = zip(self.envs, self.orders, self.read_actions())
        for index, (env, order, action) in enumerate(work):
            if order == WAIT:
                continue
            current[0] = index
            if order == STEP:
                result = env.step(action)
                try:
                    observation, reward, terminated, truncated, info = result
                except (TypeError, ValueError):
                    raise Fault(
                        "step must return (observation, reward, terminated, truncated, info)"
                    ) from None
                write(index, observation)
                rewards[index] = reward if type(reward) is float else as_number(reward)
                if terminated or truncated:
                    endings[index] = TERMINATED if terminated else TRUNCATED
                    self.last_observations[index] = self.observations[index]
                    order = RESET
                else:
                    endings[index] = GOES_ON
            if order == RESET:
                observation, info = reset(env, self.seeds[index])
                write(index, observation)
            if masked or MASK in info:
                self.take_mask(index, info)

    def take_mask(self, index: int, info: dict[str, Any]) -> None:
        if self.masked and MASK in info:
            self.write_mask(index, info[MASK])
        elif self.takes_masks:
            raise Fault(
                f'info["{MASK}"] must come from every reset and from every step that does not'
                " end the episode, or from none"
            )

    def close(self) -> None:
        for env in self.envs:
            env.close()


def reset(env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise Fault("reset must return (observation, info)")
    return result


def as_number(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise Fault(f"the reward must be one number, not {reward!r}") from None

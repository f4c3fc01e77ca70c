"""Environments that would train wrongly, and look-alikes that do not."""

import itertools
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from habits import Task


def normalized(wrapper, frozen=False):
    env = getattr(gym.wrappers, wrapper)(gym.make("CartPole-v1"))
    env.update_running_mean = not frozen
    return gym.wrappers.RecordEpisodeStatistics(env)


def normalized_batch(num_envs, wrapper, place, frozen=False):
    if place == "around":
        return getattr(gym.wrappers.vector, wrapper)(gym.make_vec("CartPole-v1", num_envs))
    return getattr(gym.vector, place)([lambda: normalized(wrapper, frozen)] * num_envs)


class SharedCue(Task):
    """One step, which pays for a cue from the global generator that a class attribute keeps."""

    length = 1

    def begin(self):
        self.seen = SharedCue.cue = np.random.randint(2)

    def play(self, action):
        return float(action == SharedCue.cue)


GENERATOR = np.random.default_rng(1)
DAYS = itertools.count()


class Noisy(Task):
    """Its steps draw from a generator that all copies have."""

    def __init__(self, source):
        self.draw = {"module": GENERATOR.random, "normal": np.random.normal}[source]

    def play(self, action):
        return self.draw()


class SharedDays(Task):
    """Each reset of any copy takes the next day."""

    def begin(self):
        self.seen = next(DAYS)

    def play(self, action):
        return float(action)


class OwnSeed(Task):
    """Pays draws from a generator with a fixed seed."""

    def __init__(self):
        self.generator = np.random.default_rng(42)

    def play(self, action):
        return self.generator.random()


class Switches(Task):
    action_space = spaces.MultiBinary(3)

    def __init__(self, mask):
        self.mask = np.array(mask, np.int8)

    def action_masks(self):
        return self.mask

    def play(self, action):
        return -float(action.sum())


class Reading(gym.Env):
    """Its second level is `offset + scale * x`, for an x from 0 to 1. The first is x, or 0."""

    action_space = spaces.Discrete(2)

    def __init__(self, offset, scale, dtype="float64", moves=True):
        self.offset, self.scale, self.dtype, self.moves = offset, scale, dtype, moves
        self.observation_space = spaces.Dict(levels=spaces.Box(0, 2**62, (2,), dtype))

    def show(self):
        x = self.np_random.random()
        levels = np.array([x * self.moves, self.scale * x]).astype(self.dtype)
        levels[1] += self.offset
        return {"levels": levels}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        return self.show(), 0.0, bool(action), False, {}


def readings(num_envs, **options):
    return gym.vector.SyncVectorEnv([lambda: Reading(**options)] * num_envs)


class Priced(Task):
    """Pays what the file in the variable PRICES says."""

    def __init__(self):
        self.price = float(Path(os.environ["PRICES"]).read_text())

    def play(self, action):
        return self.price


class Keyed(Task):
    """Pays the length of its key, and is careless with it."""

    def __init__(self, login, fails=False):
        self.key = login["api_key"]
        print("logging in with", self.key, dict(os.environ))
        if fails:
            raise ValueError(f"no such key: {self.key!r}")

    def play(self, action):
        return len(self.key) * self.over()

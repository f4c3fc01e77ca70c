"""Tasks that have a controller, and one that needs stages."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Dial(gymnasium.Env):
    """Each step shows a number, and pays for turning the dial to it, times the `gain`."""

    observation_space = spaces.Dict(wanted=spaces.Box(10, 20, (1,)), noise=spaces.Discrete(3))
    action_space = spaces.Box(0, 40, (1,))

    def __init__(self, gain=1.0):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.show(), {}

    def show(self):
        self.wanted = self.np_random.uniform(10, 20, 1).astype(np.float32)
        return {"wanted": self.wanted, "noise": int(self.np_random.integers(3))}

    def step(self, action):
        reward, self.left = -abs(self.gain * self.wanted[0] - action[0]), self.left - 1
        return self.show(), reward, self.left == 0, False, {}


def turn(observation):
    return observation["wanted"]


class Smoothed:
    """A controller with a state."""

    def reset(self):
        self.level = 15.0

    def __call__(self, observation):
        self.level = (self.level + observation["wanted"][0]) / 2
        return self.level


def counting(observation, calls=[0]):  # noqa: B006
    calls[0] += 1
    return calls[0] % 40


def too_far(observation):
    return 41


class Doors(gymnasium.Env):
    """Pays for the open door that is nearest to the left of the one that is shown, or that one."""

    observation_space = action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.show()

    def show(self):
        self.shown = int(self.np_random.integers(4))
        self.mask = np.arange(4) != self.np_random.integers(4)
        return self.shown, {"action_mask": self.mask}

    def step(self, action):
        reward, self.left = float(action == nearest(self.shown, self.mask)), self.left - 1
        shown, info = self.show()
        return shown, reward, self.left == 0, False, info


def nearest(observation, mask):
    return observation if mask[observation] else (observation - 1) % 4


def shown_door(observation):
    return observation


class Lock(gymnasium.Env):
    """Pays only for so many right digits in a row, each of which it shows in code."""

    observation_space = action_space = spaces.Discrete(4)

    def __init__(self, digits=12, wider=False):
        self.digits = digits
        if wider:
            self.observation_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.shown = self.digits, int(self.np_random.integers(4))
        return self.shown, {}

    def step(self, action):
        right, self.left = action == (self.shown + 1) % 4, self.left - 1
        self.shown = int(self.np_random.integers(4))
        return self.shown, float(right and not self.left), not (right and self.left), False, {}


def log(steps=400):
    """Of `turn`, as arrays for an .npz file."""
    wanted = np.random.default_rng(0).uniform(10, 20, (steps, 1)).astype(np.float32)
    noise = np.arange(steps) % 3
    return {"observations.wanted": wanted, "observations.noise": noise, "actions": wanted.copy()}

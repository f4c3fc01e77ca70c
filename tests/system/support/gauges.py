"""Environments whose numbers are hard on a normaliser."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Gauge(gymnasium.Env):
    """Name the sign of the first reading. The second is only displayed. 20 is best, 10 chance."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, unit=1.0, pay=1.0, placeholders=0.0):
        self.unit, self.pay, self.placeholders = unit, pay, placeholders

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 20
        return self.show(), {}

    def show(self):
        self.x = self.np_random.uniform(-1, 1)
        lost = self.np_random.random() < self.placeholders
        return np.array([3e38 if lost else self.unit * (self.x + 100), 9.81], np.float32)

    def step(self, action):
        reward = self.pay * (action == (self.x > 0))
        self.left -= 1
        return self.show(), reward, self.left == 0, False, {}


class Windfall(gymnasium.Env):
    """A rare client pays 3,000 at once, for action 0, or else 1,000 twice."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.random() < 0.003)
        return self.state, {}

    def step(self, action):
        if self.state == 1 and action == 1:
            self.state = 2
            return 2, 1000.0, False, False, {}
        return 0, (1.0, 3000.0, 1000.0)[self.state], True, False, {}

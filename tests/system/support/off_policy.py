"""Environments for the tests of `sac`."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Kitchen(gymnasium.Env):
    """Two steps, each of which pays 10 for the legal burner that is asked for and the right heat.

    The next burner would pay more, but it is masked. The switch has to be on for burner 1 alone.
    """

    observation_space = spaces.Dict(
        {
            "burner": spaces.Discrete(3),
            "heat": spaces.Box(100, 200, (1,)),
            "step": spaces.Discrete(3),
        }
    )
    action_space = spaces.Dict(
        {
            "burner": spaces.Discrete(3),
            "heat": spaces.Box(50, 250, (1,)),
            "switch": spaces.Discrete(2),
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        burner, heat = self.shown["burner"], self.shown["heat"][0]
        assert action["burner"] != (burner + 1) % 3
        reward = 10 - abs(action["heat"][0] - heat) / 10
        reward -= 4 * (action["burner"] != burner) + 4 * (
            action["switch"] != (action["burner"] == 1)
        )
        self.steps += 1
        observation, info = self.show()
        return observation, float(reward), self.steps == 2, False, info

    def show(self):
        burner = int(self.np_random.integers(3))
        heat = self.np_random.uniform(100, 200, 1).astype(np.float32)
        self.shown = {"burner": burner, "heat": heat, "step": self.steps}
        return self.shown, {"action_mask": np.arange(5) != (burner + 1) % 3}


class Salary(gymnasium.Env):
    """It pays 1,000 a step for ever, and is cut off after five. One action pays a tenth more."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, seconds=0):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        time.sleep(self.seconds)
        self.steps += 1
        observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return observation, 1000 + 100 * action, False, self.steps == 5, {}


class Lamps(gymnasium.Env):
    """An image whose left or right half is brighter. Naming that half pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, size=8):
        self.observation_space = spaces.Box(0, 255, (1, size, size), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        image = self.np_random.integers(0, 128, self.observation_space.shape, np.uint8)
        np.split(image, 2, axis=2)[self.side][...] += 127
        return image, {}

    def step(self, action):
        reward = float(action == self.side)
        return self.reset()[0], reward, True, False, {}

"""Small tasks whose observations need a certain kind of model. None needs PyTorch."""

import copy
import time

import gymnasium
import numpy as np
from gymnasium import spaces


def reals(*shape):
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


class Quiz(gymnasium.Env):
    """Each step pays 1 for the right answer. `ask` returns the observation and that."""

    action_space = spaces.Discrete(2)
    length = 8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        observation, self.answer = self.ask(self.np_random)
        return observation, {}

    def step(self, action):
        reward = self.pay(action)
        self.left -= 1
        observation, self.answer = self.ask(self.np_random)
        return observation, reward, self.left == 0, False, {}

    def pay(self, action):
        return float(action == self.answer)


class Crowd(Quiz):
    """Is the sum of the present rows' first values over 100 each? `junk` scales the other rows."""

    observation_space = spaces.Dict({"rows": reals(6, 5), "present": spaces.MultiBinary(6)})

    def __init__(self, junk=1.0, amounts=False, pause=0):
        self.junk, self.pause = junk, pause
        if amounts:
            self.action_space = spaces.Box(-1, 1, (1,))

    def ask(self, random):
        present = random.permutation(6) < random.integers(1, 6)
        rows = random.normal(size=(6, 5))
        answer = int(rows[present, 0].sum() > 0)
        rows = np.where(present[:, None], 100 + 10 * rows, self.junk * rows)
        return {"rows": rows.astype(np.float32), "present": present.astype(np.int8)}, answer

    def pay(self, action):
        if self.pause:
            time.sleep(self.pause)
        return super().pay(int(np.ravel(action)[0] > 0))


class Dots(Quiz):
    """In which quarter of the image is the red square? The green one is a distraction."""

    action_space = spaces.Discrete(4)
    length = 1

    def __init__(self, channels_last=True, side=20):
        self.channels_last, self.side = channels_last, side
        self.observation_space = pixels(side, side, 3) if channels_last else pixels(3, side, side)

    def ask(self, random):
        image = random.integers(40, size=(3, self.side, self.side), dtype=np.uint8)
        half, size = self.side // 2, self.side // 5
        quarters = random.integers(4, size=2)
        for channel, quarter in enumerate(quarters):
            top, left = half * np.array(divmod(quarter, 2)) + random.integers(half - size, size=2)
            image[channel, top : top + size, left : left + size] = 255
        return image.transpose(1, 2, 0) if self.channels_last else image, quarters[0]


class Market(Quiz):
    """A hidden trend adds to each reward, whatever the action, and drowns what that earns."""

    action_space = spaces.Discrete(4)
    length = 1

    def __init__(self, shows_trend=True):
        parts = {"signal": reals(4)} | ({"trend": reals(1)} if shows_trend else {})
        self.observation_space = spaces.Dict(parts)

    def ask(self, random):
        self.trend = random.normal(size=1).astype(np.float32)
        signal = random.normal(size=4).astype(np.float32)
        parts = {"signal": signal, "trend": self.trend}
        return {key: parts[key] for key in self.observation_space}, signal.argmax()

    def pay(self, action):
        return super().pay(action) + 10 * float(self.trend[0])


class Sampled(Quiz):
    """Shows samples of any space."""

    def __init__(self, space):
        self.observation_space = copy.deepcopy(space)

    def ask(self, random):
        if self.left == self.length:
            self.observation_space.seed(int(random.integers(2**31)))
        return self.observation_space.sample(), 0


def share_right(policy, env, count=400):
    """Of the policy's greedy answers."""
    env.reset(seed=0)
    questions = (env.ask(env.np_random) for _ in range(count))
    return np.mean([policy(observation) == answer for observation, answer in questions])

"""Small environments with the habits of real ones. Jobs name them as `factory: habits:CLASS`."""

import json
import os
import random
import socket

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Task(gym.Env):
    """Episodes of `length` steps, with one number to see."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)
    length = 10
    seen = 0.0

    def begin(self):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return np.array([self.seen], np.float32), {}

    def step(self, action):
        self.time += 1
        reward = self.play(action)
        return np.array([self.seen], np.float32), reward, self.over(), False, {}

    def over(self):
        return self.time == self.length


class Pump(Task):
    """Set the pump to the share of its range that is shown. The lower bound scores -10."""

    action_space = spaces.Box(5, 35, (1,), np.float32)
    length = 20

    def begin(self):
        self.seen = self.np_random.uniform(0.2, 0.8)

    def play(self, action):
        miss = abs((float(action[0]) - 5) / 30 - self.seen)
        self.begin()
        return -miss


class PumpAndValve(Pump):
    """The valve is switched off."""

    action_space = spaces.Box(np.float32([5, 2]), np.float32([35, 2]))

    def play(self, action):
        assert action[1] == 2
        return super().play(action)


class Seats(Task):
    """Take four free seats of eight. Only the mask tells which are free."""

    action_space = spaces.Discrete(8)
    length = 4

    def begin(self):
        self.free = self.np_random.permutation(8) >= 3

    def action_masks(self):
        return self.free.copy()

    def play(self, action):
        was_free, self.free[action] = self.free[action], False
        return 1.0 if was_free else -1.0


class CodedSeats(Seats):
    """Its mask has these values for a taken and a free seat."""

    def __init__(self, values):
        self.values = np.array(values, float)

    def action_masks(self):
        return self.values[self.free.astype(int)]


def coded_batch(num_envs, values):
    batch = gym.vector.SyncVectorEnv([lambda: CodedSeats(values)] * num_envs)
    batch.action_masks = lambda: np.array(batch.call("action_masks"))
    return batch


class Errand(Task):
    """Walk home at -1 a step; -15.5 at best.

    Train with 64 environments, max_episode_steps 200 and a checkpoint at the second update.
    """

    def begin(self):
        self.seen = self.np_random.integers(1, 31)

    def play(self, action):
        self.seen = min(30, self.seen + (-1 if action else 1))
        return -1.0

    def over(self):
        return bool(self.seen == 0)


class SharedWorld(Task):
    """Steer to 0 and stay, for about 29. All copies in a process share the cart."""

    action_space = spaces.Discrete(3)
    length = 30

    def begin(self):
        SharedWorld.seen = self.np_random.uniform(-1, 1)

    def play(self, action):
        SharedWorld.seen += 0.2 * (int(action) - 1)
        return float(abs(self.seen) < 0.25)


class Days(Task):
    """An episode returns the number of its day."""

    resets = -1

    def __init__(self, days=100, stay=1):
        self.days, self.stay = days, stay

    def begin(self):
        self.resets += 1

    def play(self, action):
        return self.resets // self.stay % self.days if self.over() else 0


class Dice(Task):
    """Name the sign of a draw from the global generators."""

    def begin(self):
        self.seen = np.random.uniform(-1, 1) + random.uniform(-1, 1)

    def play(self, action):
        right = action == (self.seen > 0)
        self.begin()
        return float(right)


class Idle(Task):
    """Waiting is free, and leaving costs 1."""

    def play(self, action):
        self.left = bool(action)
        return -float(action)

    def over(self):
        return self.left


class Hermit(Task):
    """A second copy in its process raises."""

    alive = 0

    def __init__(self):
        assert Hermit.alive == 0, "the simulator is taken"
        Hermit.alive += 1

    def play(self, action):
        return float(action)


class Licensed(Task):
    """Only one copy can exist on the machine."""

    def __init__(self):
        self.licence = socket.socket(socket.AF_UNIX)
        self.licence.bind("\0" + os.getcwd()[-100:])

    def play(self, action):
        return float(action)


class Entropy(Task):
    """Draws from the operating system, which no seed reaches."""

    def play(self, action):
        return np.random.default_rng().random()


class Gauges(Task):
    """Which gauge it shows follows the order of a set."""

    def begin(self):
        self.seen = list(set("abcdefghijklmnopqrstuvwxyz")).index("a")

    def play(self, action):
        return float(action)


class Opponent(Task):
    """Draws when it is made, and from its own action space."""

    def __init__(self):
        self.action_space = spaces.Discrete(2)
        self.stake = np.random.uniform()

    def play(self, action):
        return self.stake * (action == self.action_space.sample())


class SeatsInView(gym.ObservationWrapper):
    """Has the mask in its observation, and hides the method."""

    def __init__(self):
        super().__init__(Seats())
        self.observation_space = spaces.Dict(
            observation=self.env.observation_space, action_mask=spaces.MultiBinary(8)
        )

    def get_wrapper_attr(self, name):
        raise AttributeError(name)

    def observation(self, observation):
        return {"observation": observation, "action_mask": self.env.free.astype(np.int8)}


def wrapped_seats():
    return gym.wrappers.RecordEpisodeStatistics(gym.wrappers.ClipReward(Seats(), -1, 1))


class Courier(Task):
    """Pays for the door that is shown, and costs the miss of the speed. Door 0 is locked."""

    observation_space = spaces.Dict(door=spaces.Discrete(2), speed=spaces.Box(10, 20, (1,)))
    length = 5

    def __init__(self, form):
        parts = {"door": spaces.Discrete(3, start=-1), "speed": spaces.Box(10, 20, (1,))}
        self.action_space = spaces.Dict(parts) if form == "dict" else spaces.Tuple(parts.values())

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.time = 0
        return self.show(), {}

    def show(self):
        speed = self.np_random.uniform(12, 18, 1).astype(np.float32)
        self.shown = {"door": int(self.np_random.integers(2)), "speed": speed}
        return self.shown

    def action_masks(self):
        doors = np.array([0, 1, 1], np.int8)
        return {"door": doors} if isinstance(self.action_space, spaces.Dict) else (doors, None)

    def step(self, action):
        assert self.action_space.contains(action), action
        door, speed = action.values() if isinstance(action, dict) else action
        assert door != -1
        reward = (door == self.shown["door"]) - abs(speed[0] - self.shown["speed"][0]) / 10
        self.time += 1
        return self.show(), reward, self.over(), False, {}


class Camera(gym.Env):
    """Pays for saying whether the picture is bright or, if the switch is on, whether it is dark."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (6, 6, 3), np.uint8), switch=spaces.Discrete(2)
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bright, self.switch = self.np_random.integers(2, size=2)
        image = self.np_random.integers(100, size=(6, 6, 3)) + 150 * self.bright
        return {"image": image.astype(np.uint8), "switch": self.switch}, {}

    def step(self, action):
        return None, float(action == self.bright ^ self.switch), True, False, {}


class Sloppy(gym.Wrapper):
    """Gymnasium's CartPole, as it might have been written in a hurry."""

    def __init__(self, habit):
        super().__init__(gym.make("CartPole-v1"))
        self.habit = habit

    def reset(self, **arguments):
        return self.spoil(*self.env.reset(**arguments))

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self.spoil(observation, info)
        if terminated:
            observation = {"none": None, "empty": np.array([])}.get(self.habit, observation)
        return observation, reward, terminated, truncated, info

    def spoil(self, observation, info):
        shape = {"row": (1, 4), "column": (4, 1)}.get(self.habit, (4,))
        return observation.reshape(shape), None if self.habit == "no_info" else info


class Ledger(Task):
    """Ten steps that pay `pay`, with figures in `info`. It notes the seeds of its resets."""

    def __init__(self, pay=1.0, cost="time"):
        self.pay, self.cost = pay, cost

    def reset(self, *, seed=None, options=None):
        if "ELIGO_TRIAL" not in os.environ:
            with open("seeds.jsonl", "a") as file:
                print(json.dumps(seed), file=file)
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        cost = np.float32(self.time) if self.cost == "time" else self.cost
        info = {"cost": cost, "peak": -abs(self.time - 3), "a/b <i>": np.array([self.time])}
        if self.time % 5 == 0:
            info["rare"] = True
        if self.over():
            info["is_success"] = np.True_ if self.cost == "time" else "yes"
        return np.zeros(1, np.float32), self.pay, self.over(), False, info


def clipped_ledger():
    scored = gym.wrappers.RecordEpisodeStatistics(Ledger(pay=7.0))
    return gym.wrappers.ClipReward(scored, -1, 1)


class Coin(Task):
    """Pays for an action that differs from the last, which no greedy policy can tell."""

    def begin(self):
        self.last = None

    def play(self, action):
        differs, self.last = self.last not in (None, action), action
        return float(differs)

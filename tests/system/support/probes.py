"""Gymnasium environments for the tests. Jobs name them as `factory: probes:CLASS`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

inf = np.inf
IN_TRIAL = "ELIGO_TRIAL" in os.environ


def make_space(text):
    return eval(text, {**vars(spaces), "np": np, "inf": inf})


def note(file, value):
    if IN_TRIAL:
        return
    with open(file, "a") as out:
        print(json.dumps(value), file=out)


class Plain(gymnasium.Env):
    """Shows random members of a space, and ends after five steps."""

    def __init__(self, observations="Box(-1, 1, (3,))", actions="Discrete(2)"):
        self.observation_space = make_space(observations)
        self.action_space = make_space(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observe(), self.info()

    def step(self, action):
        reward = self.act(action)
        self.steps += 1
        return self.observe(), reward, self.steps == 5, False, self.info()

    def act(self, action):
        return 0.0

    def observe(self):
        self.shown = self.observation_space.sample()
        return self.shown

    def info(self):
        return {}


class Padded(Plain):
    """Its steps, but not its resets, give each array a leading dimension of 1."""

    def observe(self):
        shown = super().observe()
        if self.steps == 0:
            return shown
        return {key: [part] for key, part in shown.items()} if isinstance(shown, dict) else [shown]


class Timed(Plain):
    """Each step costs 1. An episode has that `length`, or ends at each step with that `chance`."""

    def __init__(self, length=None, chance=0):
        super().__init__("Discrete(1)")
        self.length, self.chance = length, chance

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.length or self.np_random.random() < self.chance
        return 0, -1.0, bool(ended), False, {}


class Recorder(Plain):
    """Notes each action with the observation that it answers, flattened by Gymnasium."""

    def act(self, action):
        like = self.action_space.sample()
        assert self.action_space.contains(action), action
        assert (type(action), action.dtype, action.shape) == (type(like), like.dtype, like.shape)
        flat = spaces.flatten(self.observation_space, self.shown)
        note("steps.jsonl", [flat.astype(np.float32).tolist(), action.tolist()])
        return 0.0


class Reuser(Recorder):
    """Shows the same array every time."""

    def observe(self):
        if not hasattr(self, "shown"):
            self.shown = np.zeros(3, np.float32)
        self.shown[:] = self.observation_space.sample()
        return self.shown


class Cue(Plain):
    """Pays for the action that the observation's last part names."""

    def __init__(self):
        super().__init__(
            "Dict(a=Box(0, 255, (2,), np.uint8), b=Tuple([MultiBinary(2), Discrete(3, start=-1)]))",
            "Discrete(3, start=-1)",
        )

    def act(self, action):
        return action == self.shown["b"][1]


class Masked(Plain):
    """Leaves each choice some of its options, and none once the episode has ended."""

    def __init__(self, actions, sizes, form):
        super().__init__(actions=actions)
        self.sizes, self.form = sizes, form

    def info(self):
        self.legal = []
        for size in self.sizes:
            legal = self.np_random.random(size) < 0.3
            legal[self.np_random.integers(size)] = True
            self.legal.append(legal & (self.steps < 5))
        forms = {
            "flat": lambda: np.concatenate(self.legal),
            "list": lambda: np.concatenate(self.legal).tolist(),
            "nested": lambda: tuple(legal.astype(np.int8) for legal in self.legal),
            "forcing": lambda: np.array([2 if all(x) else x[1] for x in self.legal], np.int8),
        }
        return {"action_mask": forms[self.form]()}

    def act(self, action):
        if isinstance(action, dict):
            action = np.array(list(action.values()))
        options = np.ravel(action - getattr(self.action_space, "start", 0))
        for legal, option in zip(self.legal, options, strict=True):
            assert legal[option], f"{action} is not legal"
            note("steps.jsonl", [int(option), int(legal.sum())])
        return 0.0


class OneStep(gymnasium.Env):
    """Shows 0, and after a step that pays 1, shows 1."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(1)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, self.terminates, False, {}


class Faulty(Plain):
    """Goes wrong at the third step of an episode."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def info(self):
        return {"action_mask": [1, 1]} if "mask" in self.fault else {}

    def step(self, action):
        result = list(super().step(action))
        if self.steps == 3:
            getattr(self, self.fault)(result)
        return tuple(result)

    def prints(self, result):
        if IN_TRIAL:
            return
        print("from Python")
        os.write(1, b".\nfrom C\n")

    def reads(self, result):
        input()

    def raises(self, result):
        raise ValueError("the wheels fell off")

    def shouts(self, result):
        raise ValueError("red \x9b31m \x1b[31m")

    def exits(self, result):
        sys.exit(0)

    def vanishes(self, result):
        os._exit(7)

    def crashes(self, result):
        os.kill(os.getpid(), signal.SIGSEGV)

    def hangs(self, result):
        time.sleep(1000)

    def nan_observation(self, result):
        result[0][2] = np.nan

    def infinite_last_observation(self, result):
        result[0][1], result[2] = inf, True

    def infinite_reward(self, result):
        result[1] = -inf

    def no_reward(self, result):
        result[1] = None

    def wrong_shape(self, result):
        result[0] = result[0][:1]

    def old_interface(self, result):
        del result[3]

    def empty_mask(self, result):
        result[4] = {"action_mask": [0, 0]}

    def short_mask(self, result):
        result[4] = {"action_mask": [1]}

    def lost_mask(self, result):
        result[4] = {}


class Parent(Plain):
    """Starts a process of its own, and notes both ids once it is in a step."""

    def __init__(self, hangs):
        super().__init__()
        self.hangs = hangs
        self.child = subprocess.Popen(["sleep", "600"])
        self.noted = False

    def act(self, action):
        if not self.noted:
            note("pids.jsonl", [os.getpid(), self.child.pid])
            self.noted = True
        if self.hangs and not IN_TRIAL:
            time.sleep(600)
        return 0.0


class Closer(Plain):
    def __init__(self):
        super().__init__()
        note("life.jsonl", "made")

    def close(self):
        note("life.jsonl", "closed")


class Options(Plain):
    def __init__(self, **options):
        super().__init__()
        Path("options.txt").write_text(repr(options))


class Quirky(Plain):
    """Breaks one of the promises that `eligo check` tests."""

    episodes_of_all = 0

    def __init__(self, quirk):
        super().__init__()
        self.quirk = quirk
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        Quirky.episodes_of_all += 1
        return super().reset(seed=None if self.quirk == "ignores_seed" else seed)

    def step(self, action):
        observation, reward, ended, _, info = super().step(action)
        reward = {"remembers": self.episodes, "shares": Quirky.episodes_of_all}.get(self.quirk, 0)
        reward = np.random.random() if self.quirk == "draws" else reward
        ended = self.quirk != "endless" and self.steps == 7
        return observation, reward, ended, False, info


class Painter(Plain):
    """Its picture is a grey that tells the step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((6, 8, 3), 40 * self.steps, np.uint8)


class Gate(gymnasium.Wrapper):
    """Stands still after so many steps, for as long as the file `gate` is there."""

    def __init__(self, env, after, forgets_seed):
        super().__init__(env)
        self.left, self.forgets_seed = after, forgets_seed and not IN_TRIAL

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=None if self.forgets_seed else seed)

    def step(self, action):
        self.left -= 1
        while self.left < 0 and not IN_TRIAL and os.path.exists("gate"):
            Path("waiting").touch()
            time.sleep(0.01)
        return self.env.step(action)


def gated(id, after, forgets_seed=False):
    return Gate(gymnasium.make(id), after, forgets_seed)


class Slow(Plain):
    """If it `dawdles`, each step takes its time while `gate` and the folder `run` are there."""

    def __init__(self, dawdles=False):
        super().__init__()
        self.dawdles = dawdles

    def step(self, action):
        if self.dawdles and os.path.exists("gate") and os.path.exists("run"):
            Path("waiting").touch()
            time.sleep(0.05)
        return super().step(action)


def slow_to_make():
    """Does not return for as long as the file `gate` is there."""
    while os.path.exists("gate"):
        Path("waiting").touch()
        time.sleep(0.01)
    return Plain()


def vector():
    return gymnasium.make_vec("CartPole-v1", 2)


gymnasium.register("Cue-v0", Cue)


class Valve(gymnasium.Env):
    """Each of 10 steps costs the gap from the observation to the action's share of its range."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Box(5, 35, (1,), np.float32)

    def _show(self):
        self.wanted = self.np_random.uniform(0.2, 0.8, 1).astype(np.float32)
        return self.wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show(), {}

    def step(self, action):
        gap = abs(float((action[0] - 5) / 30 - self.wanted[0]))
        self.steps += 1
        return self._show(), -gap, self.steps == 10, False, {}


class Talker(Plain):
    """Prints numbered lines, and then goes on, waits for a file or fails."""

    def __init__(self, lines=1, then="goes on"):
        super().__init__()
        self.lines, self.then = 0 if IN_TRIAL else lines, "goes on" if IN_TRIAL else then

    def act(self, action):
        for line in range(self.lines):
            print(f"\x1b[33mline {line} é\x1b[0m")
        self.lines = 0
        if self.then == "fails":
            os.write(2, b"last \xff words\x07")
            raise ValueError("the wheels fell off")
        while self.then == "waits" and not Path("go").exists():
            time.sleep(0.01)
        return 0.0

    def close(self):
        if self.then == "waits":
            print("closed")

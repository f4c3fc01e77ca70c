"""VectorEnvs in each reset mode, and with their faults, that note every true transition."""

import json
import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import RecordEpisodeStatistics

PLAIN = spaces.Box(-np.inf, np.inf, (3,))
PARTS = spaces.Dict({"a": spaces.Box(-np.inf, np.inf, (3,)), "b": spaces.Discrete(7, start=-3)})


def note(**transition):
    if "ELIGO_TRIAL" not in os.environ:
        with open("transitions", "a") as file:
            print(json.dumps(transition, default=lambda value: value.tolist()), file=file)


class Walk(gymnasium.Env):
    """It terminates three steps from home, and times out after `limit` steps."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, batch=None, index=0, limit=6, parts=False, masks=None, noted=True):
        self.batch, self.index, self.limit, self.parts = batch, index, limit, parts
        self.observation_space = PARTS if parts else PLAIN
        self.masks, self.noted = masks, noted
        if masks == "method":
            self.action_masks = self.legal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = int(self.np_random.integers(-1, 2)), 0
        return self.see(), self.info(is_success=False, cost=1000)

    def step(self, action):
        assert self.action_space.contains(action) and abs(self.place) < 3
        assert not self.masks or self.legal()[action + 1]
        before = self.flat
        self.place += int(action)
        self.steps += 1
        observation, reward = self.see(), 1 + self.place / 4 + self.np_random.random()
        terminated, truncated = abs(self.place) == 3, self.steps == self.limit
        if self.noted:
            note(
                clock=self.batch.clock,
                env=self.index,
                before=before,
                action=action + 1,
                reward=reward,
                after=self.flat,
                terminated=terminated,
                truncated=truncated,
            )
        info = {} if terminated and self.masks else self.info()
        return observation, reward, terminated, truncated, info | {"is_success": True, "cost": 2}

    def legal(self):
        return np.arange(3) != (self.place + self.steps) % 3

    def info(self, **info):
        return info | ({"action_mask": self.legal()} if self.masks == "info" else {})

    def see(self):
        values = np.array([self.place, self.steps, self.np_random.normal()], np.float32)
        observation = {"a": values, "b": self.place} if self.parts else values
        self.flat = spaces.flatten(self.observation_space, observation)
        return observation


class Copies(SyncVectorEnv):
    def __init__(self, num_envs, mode, **options):
        self.clock = -1
        makers = [lambda i=i: Walk(self, i, **options) for i in range(num_envs)]
        super().__init__(makers, autoreset_mode=AutoresetMode[mode])

    def step(self, actions):
        self.clock += 1
        return super().step(actions)


class Native(VectorEnv):
    """As a simulator of many does it: one generator, and a reset of some only where it must."""

    def __init__(self, count, mode, says=None, final="final_obs", obeys_mask=True, **options):
        self.num_envs, self.mode, self.final, self.obeys_mask = count, mode, final, obeys_mask
        self.metadata = {} if says == "nothing" else {"autoreset_mode": AutoresetMode[says or mode]}
        self.walks = [Walk(self, i, **options) for i in range(count)]
        self.single_observation_space = self.walks[0].observation_space
        self.single_action_space = Walk.action_space
        self.action_space = batch_space(Walk.action_space, count)
        self.clock = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        some = options and self.mode == "DISABLED" and self.obeys_mask
        self.shown = self.shown if some else [None] * self.num_envs
        self.done = [False] * self.num_envs
        for i, walk in enumerate(self.walks):
            walk.np_random = self.np_random
            if not some or options["reset_mask"][i]:
                self.shown[i] = walk.reset()[0]
        return self.stack(), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.clock += 1
        results = [
            (walk.reset()[0], 0, False, False) if done else walk.step(action)[:4]
            for walk, action, done in zip(self.walks, actions, self.done, strict=True)
        ]
        self.shown, rewards, terminated, truncated = map(list, zip(*results, strict=True))
        ended, infos = np.logical_or(terminated, truncated), {}
        if self.mode == "NEXT_STEP":
            self.done = ended
        elif self.mode == "SAME_STEP":
            infos = {self.final: self.stack()} if self.final else {}
            for i in np.flatnonzero(ended):
                self.shown[i] = self.walks[i].reset()[0]
        return self.stack(), np.array(rewards), np.array(terminated), np.array(truncated), infos

    def stack(self):
        if self.single_observation_space is PLAIN:
            return np.array(self.shown)
        return {key: np.array([each[key] for each in self.shown]) for key in PARTS}


class Ovens(VectorEnv):
    """They warm for three steps, in one buffer. `does` is the true mode, whatever it `says`."""

    single_observation_space = spaces.Box(-9, 99, (1,))
    single_action_space = spaces.Discrete(2)

    def __init__(self, num_envs, does, says, final=None, noise=1, ends="truncated", pay=1):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode[says]}
        self.does, self.final, self.noise, self.ends, self.pay = does, final, noise, ends, pay
        self.heat = np.zeros((num_envs, 1), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.heat[:] = self.noise * self.np_random.random(self.heat.shape)
        return self.heat, {}

    def step(self, actions):
        never, info = np.zeros(self.num_envs, bool), {}
        if self.does == "NEXT_STEP" and self.age == 3:
            return self.reset()[0], never * 0.0, never, never, info
        self.age += 1
        self.heat += 1 + self.noise * actions[:, None]
        over, last = never | (self.age >= 3), self.heat.copy()
        if self.does == "SAME_STEP" and self.age == 3:
            self.reset()
            finals = {"true": last, "buffer": self.heat, "late_copy": self.heat.copy()}
            info = {"final_obs": finals[self.final]} if self.final else {}
        flags = (never, over) if self.ends == "truncated" else (over, never)
        return self.heat, np.maximum(self.pay, over), *flags, info


class Lottery(gymnasium.Env):
    """Notes what it draws from the global generators."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        note(numpy=np.random.random(), python=random.random())
        return 0, {}

    def step(self, action):
        return 0, np.random.random() + random.random(), False, False, {}


def lotteries(num_envs):
    return AsyncVectorEnv([Lottery] * num_envs, context="fork")


class Bonus(VectorWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, rewards + 1, *rest


class Doubling(VectorWrapper):
    """In place, and by default not in `info`."""

    def __init__(self, env, finals=False):
        super().__init__(env)
        self.finals = finals

    def step(self, actions):
        observations, *_, infos = result = self.env.step(actions)
        observations *= 2
        infos["final_obs"] *= 2 if self.finals else 1
        return result


WRAPPERS = {
    "Bonus": Bonus,
    "Statistics": RecordEpisodeStatistics,
    "Doubling": Doubling,
    "DoublingAll": lambda env: Doubling(env, finals=True),
}


def wrapped(num_envs, wrapper, **options):
    return WRAPPERS[wrapper](Native(num_envs, **options))


def beside_another(num_envs):
    """The second overwrites the first one's metadata."""
    first, _ = Copies(num_envs, "NEXT_STEP"), Copies(1, "SAME_STEP")
    return first


def two_at_most(num_envs):
    return Copies(2, "NEXT_STEP")


class Fixed(Native):
    """It has 12 environments whatever it is asked for, and exists once in a process."""

    made = False

    def __init__(self, *, mode="SAME_STEP"):
        assert not Fixed.made, "the simulator is taken"
        Fixed.made = True
        super().__init__(12, mode, noted=False)


def insists(num_envs):
    assert num_envs == 12, "it was compiled for 12"
    return Fixed()


def single(num_envs):
    return Walk()


def note_envpool():
    """Makes each pool note its transitions, by its own count of each episode's steps."""
    import envpool

    make = envpool.make_gymnasium

    class Noted:
        def __init__(self, *words, **options):
            self.pool, self.clock = make(*words, **options), -1

        def reset(self):
            self.shown, info = self.pool.reset()
            return self.shown, info

        def step(self, actions):
            self.clock += 1
            after, rewards, terminated, truncated, info = result = self.pool.step(actions)
            for i in np.flatnonzero(info["elapsed_step"] > 0):
                note(
                    clock=self.clock,
                    env=i,
                    before=self.shown[i],
                    action=actions[i],
                    reward=rewards[i],
                    after=after[i],
                    terminated=terminated[i],
                    truncated=truncated[i],
                )
            self.shown = after
            return result

    envpool.make_gymnasium = Noted

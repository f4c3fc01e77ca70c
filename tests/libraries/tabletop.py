"""Small games, in both of PettingZoo's forms."""

import json
import os
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

VECTOR = spaces.Box(-9, 9, (2,), np.float32)


class Diary:
    """Writes down the seeds and the actions that a copy gets, in a file for each process."""

    diary = None

    def note(self, *entry):
        if self.diary:
            with Path(f"{self.diary}.{os.getpid()}").open("a") as file:
                print(json.dumps(entry, default=int), file=file)


class Brawl(Diary, ParallelEnv):
    """Agents die at random, one is cut off early, and the scout arrives late, with other spaces."""

    possible_agents = ("fighter_0", "scout", "fighter_1")

    def __init__(self, diary=None):
        self.diary = diary

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "scout" else 2)

    def state(self):
        return np.array([self.time / 4, len(self.agents)])

    def see(self, agents):
        return {agent: self.random.normal(size=2).astype(np.float32) for agent in agents}

    def reset(self, seed=None, options=None):
        self.note("reset", seed)
        self.random, self.time = np.random.default_rng(seed), 0
        self.agents = ["fighter_0", "fighter_1"]
        return self.see(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.note("step", actions)
        assert set(actions) == set(self.agents)
        self.time += 1
        rewards = {agent: action + self.random.integers(4) / 4 for agent, action in actions.items()}
        dead = {agent: self.random.random() < 0.15 for agent in actions}
        late = {agent: agent == "fighter_1" and self.time == 3 for agent in actions}
        self.agents = [agent for agent in actions if not dead[agent] and not late[agent]]
        self.agents += ["scout"] * (self.time == 2)
        seen = self.see(dict.fromkeys([*actions, *self.agents]))
        return seen, rewards, dead, late, {agent: {"hits": 1} for agent in seen}


class Relay(Diary, AECEnv):
    """Turns come in no fixed order. Each move pays everyone, and may put out any agent."""

    possible_agents = ("runner_0", "runner_1", "runner_2")

    def __init__(self, diary=None, fault=None):
        self.diary, self.fault = diary, fault

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return np.array([self.time / 4, self.mood], np.float32)

    def deal(self):
        self.mood = np.nan if self.fault == "nan" and self.time else self.random.normal()
        mask = np.arange(3) != self.random.integers(3)
        self.infos = {
            agent: {"action_mask": mask & (self.fault != "mask")} for agent in self.agents
        }

    def reset(self, seed=None, options=None):
        self.note("reset", seed)
        self.random, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.agent_selection, self._skip_agent_selection = "runner_1", None
        self.deal()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            return None if self.fault == "stays" else self._was_dead_step(action)
        self.note("step", action)
        assert self.infos[agent]["action_mask"][action]
        self.time += 1
        if self.fault != "sums":
            self._cumulative_rewards[agent] = 0
        self.rewards = {each: (action + self.random.integers(4)) / 4 for each in self.agents}
        self._accumulate_rewards()
        self.terminations = {each: self.random.random() < 0.15 for each in self.agents}
        living = [each for each in self.agents if not self.terminations[each]] or [agent]
        self.agent_selection = living[self.random.integers(len(living))]
        self.deal()
        self._deads_step_first()
        return None


class Nim(AECEnv):
    """Take one to three sticks. Whoever takes the last wins."""

    possible_agents = ("north", "south")

    def __init__(self, most=11, prize=1):
        self.most, self.prize = most, prize

    def observation_space(self, agent):
        return spaces.Dict(sticks=spaces.Discrete(12), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def observe(self, agent):
        return {"sticks": self.sticks, "action_mask": np.arange(3) < self.sticks}

    def reset(self, seed=None, options=None):
        self.sticks = int(np.random.default_rng(seed).integers(2, self.most + 1))
        self.agents, self.agent_selection = list(self.possible_agents), "north"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            return self._was_dead_step(action)
        self.sticks -= int(action)
        self.agent_selection = "south" if agent == "north" else "north"
        if self.sticks == 0:
            self.rewards = {agent: self.prize, self.agent_selection: -self.prize}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        return None


class Signal(ParallelEnv):
    """The caller sees a side and names it. The walker hears that a step later, and must go there.

    As in PettingZoo's tutorial, the caller's space leaves out the mask that comes beside it.
    """

    possible_agents = ("caller", "walker")

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "caller" else 3)

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "caller" else spaces.Box(-1, 1, (1,))

    def see(self, heard):
        caller = {"observation": self.side, "action_mask": np.array([1, 1, 0], np.int8)}
        return {"caller": caller, "walker": heard}

    def reset(self, seed=None, options=None):
        self.side, self.time = int(np.random.default_rng(seed).integers(2)), 0
        self.agents = list(self.possible_agents)
        return self.see(2), {}

    def step(self, actions):
        self.time += 1
        over = self.time == 2
        reward = over * (1 - abs(actions["walker"][0] - (self.side - 0.5)))
        ends = [dict.fromkeys(self.agents, value) for value in (reward, over, False)]
        return self.see(actions["caller"]), *ends, {}

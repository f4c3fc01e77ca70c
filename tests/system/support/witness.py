"""A Gymnasium environment that keeps its episodes just as it saw them."""

import os
import pickle
import time
from pathlib import Path
from uuid import uuid4

import gymnasium
import probes


def evaluated(folder):
    """The episodes there, but for those of the first copy, which `eval` only tries at random."""
    paths = sorted(folder.glob("episodes/*"))
    tried = paths[0].name.rpartition("-")[0]
    return [pickle.loads(path.read_bytes()) for path in paths if not path.name.startswith(tried)]


class Witness(gymnasium.Wrapper):
    """Writes each episode of a probe into the folder `episodes`, as (observation, mask, action)."""

    def __init__(self, observations, actions, masks=None):
        super().__init__(
            probes.Masked(actions, **masks) if masks else probes.Plain(actions=actions)
        )
        self.env.observation_space = probes.make_space(observations)
        self.made = time.monotonic_ns()

    def reset(self, **arguments):
        self.episode = []
        self.shown, self.info = self.env.reset(**arguments)
        return self.shown, self.info

    def step(self, action):
        self.episode.append((self.shown, self.info.get("action_mask"), action))
        self.shown, reward, ended, _, self.info = self.env.step(action)
        if ended and Path("episodes").exists():
            Path("episodes", f"{self.made:020}-{os.getpid()}-{uuid4().hex}").write_bytes(
                pickle.dumps(self.episode)
            )
        return self.shown, reward, ended, False, self.info

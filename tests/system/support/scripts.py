"""Users' scripts, each in a Python of its own that has the package and finds the program."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import BIN, PATIENCE

# Each step pays 1 for naming the coin that was shown.
COIN = """
import json, os, sys, time
import gymnasium
import eligo

class Coin(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=10, pause=0):
        self.length, self.pause = length, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return self.toss(), {}

    def toss(self):
        self.shown = int(self.np_random.integers(2))
        return self.shown

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        self.left -= 1
        reward = float(action == self.shown)
        return self.toss(), reward, self.left == 0, False, {}

SMALL = {"rollout": {"shards": 2, "envs_per_shard": 2, "steps": 32}, "quiet": True}

def answer(*values):
    print(json.dumps(values, default=str))
"""


class Scripts:
    """Runs them in the `eligo` fixture's folder."""

    def __init__(self, eligo, package):
        self.eligo = eligo
        self.variables = {
            "PYTHONPATH": str(Path(package.__file__).parents[1]),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def write(self, text, name="script.py", before=COIN):
        path = self.eligo.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(before + textwrap.dedent(text))
        return path

    def run(self, path, *words, expect=0):
        done = subprocess.run(
            [sys.executable, path, *words],
            cwd=self.eligo.folder,
            env=self.eligo.env | self.variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == expect, done.stderr
        return done

    def answer(self, text, *words):
        """What a script that follows COIN passes to `answer`."""
        return json.loads(self.run(self.write(text), *words).stdout)

    def start(self, path, *words):
        variables = (f"{name}={value}" for name, value in self.variables.items())
        return self.eligo.start(*variables, sys.executable, path, *words, program="/usr/bin/env")

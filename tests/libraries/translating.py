"""The package's translator by itself, with no environment. It needs the fixture `package`."""

import importlib
import sys

import numpy as np
from gymnasium import spaces
from harness import ROOT

sys.path.insert(0, str(ROOT / "worker/envs/gymnasium/python"))


def task_of(space, actions=1):
    describe_task = importlib.import_module("eligo_bridge.spaces").describe_task
    return describe_task(space, spaces.Box(-np.inf, np.inf, (actions,)), False)


def translated(module, space):
    translate = importlib.import_module("eligo._modules.translation").translate
    return translate(module, task_of(space)["observation_space"], None)

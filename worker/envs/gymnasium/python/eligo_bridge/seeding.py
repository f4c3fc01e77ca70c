"""Seeds the generators that an environment may draw from besides its own."""

from __future__ import annotations

import os
import random
import sys
from typing import Any

import numpy as np
from gymnasium import Space


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def seed_spaces(env: Any, seed: int) -> None:
    """For an environment that draws with `sample`, as for an opponent's move."""
    for layer in (env, env.unwrapped):
        for offset, name in enumerate(("observation_space", "action_space"), 1):
            space = getattr(layer, name, None)
            # One that the environment has seeded, or drawn from, is left alone.
            if isinstance(space, Space) and space._np_random is None:
                space.seed(seed + offset)


def seed_devices(seed: int) -> None:
    """The generators of PyTorch's GPUs. That is too slow for each episode of a single copy."""
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def seed_forks(seed: int) -> None:
    """Those of an AsyncVectorEnv would each inherit the global generators, and so draw alike."""
    seeds = random.Random(seed)
    os.register_at_fork(
        after_in_parent=lambda: seeds.getrandbits(31),
        after_in_child=lambda: seed_child(seeds),
    )


def seed_child(seeds: random.Random) -> None:
    own = seeds.getrandbits(31)
    seeds.seed(own)  # For children of its own.
    seed_globals(own)

"""An environment with Atari's observations and next to no cost, so that the learner is timed."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

Stack: TypeAlias = NDArray[np.uint8]
SHAPE = (4, 84, 84)
NOISE = np.random.default_rng(0).integers(256, size=(16, *SHAPE), dtype=np.uint8)


class Frames(Env[Stack, int]):  # type: ignore[misc]  # mypy does not see the base class.
    """It shows one of 16 stacks of noise, and each has a right action. Episodes last 200 steps."""

    observation_space = spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Stack, Any]:
        super().reset(seed=seed)
        self.left = 200
        return self._show(), {}

    def step(self, action: int) -> tuple[Stack, float, bool, bool, dict[str, Any]]:
        reward = float(action == self.shown % 4)
        self.left -= 1
        return self._show(), reward, self.left == 0, False, {}

    def _show(self) -> Stack:
        self.shown = int(self.np_random.integers(len(NOISE)))
        stack: Stack = NOISE[self.shown].copy()
        return stack

"""An environment with a set of entities and next to no cost, so that the learner is timed."""

from typing import Any

import numpy as np
from gymnasium import Env, spaces

ROWS, FEATURES = 16, 12
NOISE = np.random.default_rng(0).normal(size=(64, ROWS, FEATURES)).astype(np.float32)


class Entities(Env[Any, int]):  # type: ignore[misc]  # mypy does not see the base class.
    """It shows some rows of one of 64 sets of noise, and each has a right action."""

    observation_space = spaces.Dict(
        {"rows": spaces.Box(-np.inf, np.inf, (ROWS, FEATURES)), "present": spaces.MultiBinary(ROWS)}
    )
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        self.steps = 0
        return self._show(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        reward = float(action == self.shown % 4)
        return self._show(), reward, self.steps == 200, False, {}

    def _show(self) -> dict[str, Any]:
        self.shown = int(self.np_random.integers(len(NOISE)))
        present = np.arange(ROWS) <= self.shown % ROWS
        return {"rows": NOISE[self.shown].copy(), "present": present.astype(np.int8)}

"""Environments as users write them: in their own units, with nothing scaled for learning."""

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float32]
Step = tuple[Vector, float, bool, bool, dict[str, Any]]


class Pump(Env[Vector, Vector]):  # type: ignore[misc]  # mypy does not see the base class.
    """Twenty times, set a pump to the share of its range that is asked for. A miss is the cost."""

    LEAST, MOST = 5.0, 35.0
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(LEAST, MOST, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Vector, Any]:
        super().reset(seed=seed)
        self.left = 20
        return self._ask(), {}

    def step(self, action: Vector) -> Step:
        share = (float(action[0]) - self.LEAST) / (self.MOST - self.LEAST)
        cost = abs(share - self.asked)
        self.left -= 1
        return self._ask(), -cost, self.left == 0, False, {}

    def _ask(self) -> Vector:
        self.asked: float = self.np_random.uniform(0.2, 0.8)
        return np.array([self.asked], np.float32)


class Stock(Env[Vector, Vector]):  # type: ignore[misc]
    """Two years of weekly orders for three products, which take three weeks to arrive.

    Demand follows the seasons, and what is out of stock is not sold.
    """

    DEMAND = np.array([20.0, 60.0, 150.0])
    PRICE, COST, HOLDING, ROOM = 10, 5, 0.3, 1000
    observation_space = spaces.Box(-np.inf, np.inf, (14,))
    action_space = spaces.Box(0, 500, (3,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Vector, Any]:
        super().reset(seed=seed)
        self.week = 0
        self.stock = np.full(3, 100.0)
        self.coming = [np.zeros(3)] * 3
        return self._see(), {}

    def step(self, action: Vector) -> Step:
        self.week += 1
        self.coming.append(action.astype(float))
        stock = self.stock + self.coming.pop(0)
        demand = self.np_random.poisson(self.DEMAND * (1 + 0.4 * np.sin(self._season())))
        sold = np.minimum(demand, stock)
        self.stock = np.minimum(stock - sold, self.ROOM)
        profit = self.PRICE * sold - self.COST * action - self.HOLDING * self.stock
        return self._see(), float(profit.sum()), False, self.week == 104, {}

    def _season(self) -> float:
        return math.tau * self.week / 52

    def _see(self) -> Vector:
        season = [np.sin(self._season()), np.cos(self._season())]
        return np.concatenate([self.stock, *self.coming, season], dtype=np.float32)

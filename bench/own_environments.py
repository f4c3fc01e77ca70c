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


class Courier(Env[dict[str, Any], np.int64]):  # type: ignore[misc]
    """Carry parcels across a windy square, on one charge. Its observation has four parts."""

    MOVES = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32) / 10
    observation_space = spaces.Dict(
        {
            "place": spaces.Box(-1, 1, (2,)),
            "goal": spaces.Box(-1, 1, (2,)),
            "charge": spaces.Box(0, 1, (1,), np.float64),
            "parcel": spaces.Discrete(3),
        }
    )
    action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        self.place = np.zeros(2, np.float32)
        self.left = 100
        self._take_parcel()
        return self._see(), {}

    def step(self, action: np.int64) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        wind = self.np_random.normal(0, 0.01, 2)
        self.place = np.clip(self.place + self.MOVES[action] + wind, -1, 1).astype(np.float32)
        self.left -= 1
        distance = float(np.linalg.norm(self.place - self.goal))
        reward = -0.01 * distance
        if distance < 0.15:
            reward += 1 + self.parcel
            self._take_parcel()
        return self._see(), reward, self.left == 0, False, {}

    def _take_parcel(self) -> None:
        self.goal = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        self.parcel = int(self.np_random.integers(3))

    def _see(self) -> dict[str, Any]:
        charge = np.array([self.left / 100])
        return {"place": self.place, "goal": self.goal, "charge": charge, "parcel": self.parcel}

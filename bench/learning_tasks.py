"""The tasks and budgets on which the defaults are compared with the peer's."""

from dataclasses import dataclass
from typing import Any

BUDGETS = {"PPO": (10_000, 30_000, 100_000, 300_000), "SAC": (5000, 10_000, 20_000)}
SEEDS = range(1, 6)  # The defaults are tuned on seeds from 100 up.
EPISODES = 50  # Of a greedy return.
EVALUATION_SEED = 1000


@dataclass(frozen=True)
class Task:
    kind: str
    id: str
    steps: int = 1_000_000

    @property
    def name(self) -> str:
        return self.id.rpartition(":")[2]

    def job(self, seed: int, fields: dict[str, Any] | None = None, **stop: float) -> dict[str, Any]:
        stop = {"steps": self.steps, **stop}
        return {"env": {self.kind: self.id}, "seed": seed, "stop": stop, **(fields or {})}


TUNED_ON = [
    Task("gymnasium", "Pendulum-v1"),
    Task("gymnasium", "LunarLander-v3"),
    Task("factory", "own_environments:Stock"),
    Task("factory", "applied:Heating"),
    Task("factory", "applied:Queues"),
]
HELD_OUT = [
    Task("factory", "applied:Battery"),
    Task("factory", "applied:Dosing"),
    Task("factory", "applied:Pricing"),
]
# The applied tasks that the peer's SAC can take.
CONTINUOUS = [
    task for task in TUNED_ON + HELD_OUT if task.name in ("Stock", "Heating", "Battery", "Dosing")
]

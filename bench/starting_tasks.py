"""The applied tasks as starting.py needs them: masked, changed, or played by their rule."""

from typing import Any

import applied
import gymnasium
import numpy as np
from applied import Battery, Dosing, Heating, Parts, Pricing, Queues, Step, Vector


class MaskedQueues(Queues):
    """The machine may not be set up for another queue that is empty."""

    def action_masks(self) -> list[bool]:
        return [waiting > 0 or i == self.queue for i, waiting in enumerate(self.waiting)]

    @staticmethod
    def rule(observation: Parts) -> int:
        """Empty a queue, and then go on to the next one round that has orders."""
        queue, waiting = int(observation["set_up_for"]), observation["waiting"]
        if observation["minutes_until_ready"][0] > 0:
            return queue
        return next((i % 4 for i in range(queue, queue + 4) if waiting[i % 4] > 0), queue)


class ChangedHeating(Heating):
    """A colder winter, and a heater that has aged."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.weather -= 8
        return self._see(), {}

    def step(self, action: Vector) -> Step:
        return super().step(0.75 * action)


class ChangedQueues(Queues):
    """Other orders have become the urgent ones."""

    CENTS = (4.0, 2.0, 1.0, 1.0)


class ChangedBattery(Battery):
    """A smaller inverter."""

    def step(self, action: Vector) -> Step:
        return super().step(0.5 * action)


class ChangedDosing(Dosing):
    """A weaker chemical."""

    def step(self, action: Vector) -> Step:
        return super().step(0.7 * action)


class ChangedPricing(Pricing):
    """More people want to fly."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.searches *= 1.8
        return self._see(), {}


def task_named(name: str) -> Any:
    return globals().get(name) or getattr(applied, name)


class PlayedBy(gymnasium.Wrapper):  # type: ignore[misc]
    """Ignores the actions, so that a rule or chance is scored on the episodes that policies are."""

    def __init__(self, task: str, player: str) -> None:
        super().__init__(task_named(task)())
        self.player = player

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        self.action_space.seed(seed)
        self.seen, info = self.env.reset(seed=seed)
        return self.seen, info

    def choose(self) -> Any:
        if self.player == "rule":
            return self.env.rule(self.seen)
        masks = getattr(self.env, "action_masks", None)
        return self.action_space.sample(np.array(masks(), np.int8) if masks else None)

    def step(self, action: Any) -> Step:
        result: Step = self.env.step(self.choose())
        self.seen = result[0]
        return result

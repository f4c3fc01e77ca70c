"""One agent's part of a table's observation and mask, which eligo.v1.Game lays out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from eligo_bridge import masks
from eligo_bridge.copies import NUMBERS
from eligo_bridge.faults import Fault
from eligo_bridge.observations import observation_writer
from eligo_bridge.precision import Precision
from eligo_bridge.spaces import choice_sizes, describe_task, width

WAITS, ACTS, TERMINATED, TRUNCATED = range(4)
HEAD = 2  # The status and the reward.


class Seat:
    def __init__(self, env: Any, agent: Any, index: int, mask_setting: str) -> None:
        self.agent, self.index = agent, index
        self.observation_space = env.observation_space(agent)
        self.action_space = env.action_space(agent)
        try:
            describe_task(self.observation_space, self.action_space, False)
        except Fault as fault:
            raise Fault(f"for the agent {agent!r}, {fault}") from None
        self.is_dict = isinstance(self.observation_space, spaces.Dict)
        self.sizes = choice_sizes(self.action_space)
        self.width = HEAD + width(self.observation_space)
        sources = ("observation", "info") if self.sizes else ()
        self.sources = [source for source in sources if mask_setting in ("auto", source)]
        self.declares_mask = (
            "observation" in self.sources
            and self.is_dict
            and masks.KEY in self.observation_space.spaces
        )
        self.masked = False
        self.precision: Precision | None = None
        self.live = False  # It has acted, and has not ended since.

    def attach(self, row: Any, mask: Any, in_trial: bool) -> None:
        """Takes its own parts of the table's arrays."""
        self.head: Any = memoryview(row[:HEAD])
        self.values, self.mask = row[None, HEAD:], mask
        where = f"the observation of {self.agent!r}"
        self.write = observation_writer(self.observation_space, self.values, where)
        self.highest_masks: dict[str, int] = {}
        self.flatten_mask = masks.flattener(
            self.action_space,
            f"the action mask of {self.agent!r}",
            self.highest_masks if in_trial else None,
        )
        self.precision = Precision(self.observation_space, where) if in_trial else None

    def write_blank(self) -> None:
        """So that a table's observation has nothing of an earlier episode."""
        self.values[:] = 0

    def find_mask(self, observation: Any, info: Any) -> Any:
        for source in self.sources:
            holder = observation if source == "observation" else info
            if type(holder) is np.ndarray:
                continue  # Asking a Mapping takes much longer.
            if isinstance(holder, (dict, Mapping)) and holder.get(masks.KEY) is not None:
                return holder[masks.KEY]
        return None

    def reward(self, amount: Any) -> None:
        try:
            self.head[1] += float(amount if type(amount) in NUMBERS else np.asarray(amount).item())
        except (TypeError, ValueError):
            raise Fault(
                f"the reward of {self.agent!r} must be one number, not {amount!r}"
            ) from None

    def show(self, status: int, observation: Any, info: Any = None) -> None:
        self.head[0], self.live = float(status), status == ACTS
        if status == TERMINATED:
            return
        own = observation
        if not self.is_dict and isinstance(observation, dict):
            own = observation.get("observation", own)  # The space leaves out the mask beside it.
        self.write(0, own)
        if self.precision is not None:
            self.precision.note(own, self.values, [0])
        if status != ACTS or (mask := self.find_mask(observation, info)) is None:
            return
        if not self.masked:
            raise Fault(
                f"{self.agent!r} has an action mask now, but there was none after reset; give one"
                " there too"
            )
        self.mask[:] = self.flatten_mask(mask)
        if b"\1" not in self.mask.tobytes():
            raise Fault(f"the action mask of {self.agent!r} allows nothing, though it is to act")

    def flaws(self) -> list[str]:
        return [
            *masks.flaws(self.highest_masks),
            *(self.precision.flaws() if self.precision else []),
        ]

    def describe(self) -> dict[str, Any]:
        task = describe_task(self.observation_space, self.action_space, self.masked)
        return {"agent": str(self.agent), "task": task}

"""The roles in a game's policy file. Each is a policy of its own."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eligo._spaces import Array, count_rows, leaves

_STATISTICS = "normalizer.observations."


@dataclass(frozen=True)
class Role:
    name: str
    agents: list[str]
    own_space: dict[str, Any]
    # As a policy file of its own would have them.
    metadata: dict[str, str]
    tensors: dict[str, Array]

    def seat(self, observation: Any, mask: Any, agent: Any, state: Any = None) -> tuple[Any, Any]:
        """The role's observation and mask, from those of one of its agents."""
        if (agent is not None or len(self.agents) > 1) and str(agent) not in self.agents:
            raise unknown_agent(agent, self.agents)
        if isinstance(observation, Mapping):
            mask = observation.get("action_mask") if mask is None else mask
            if "dict" not in self.own_space:
                observation = observation.get("observation", observation)
        parts = {"observation": observation} | ({} if state is None else {"state": state})
        if len(self.agents) > 1:
            rows = count_rows(list(leaves(self.own_space))[:1], observation, False)
            parts["agent"] = np.full(() if rows is None else rows, self.agents.index(str(agent)))
        return parts, mask


def unknown_agent(agent: Any, agents: list[str]) -> ValueError:
    given = "" if agent is None else f", and not {agent!r}"
    return ValueError(f"this policy needs agent=, which is one of {agents!r:.300}{given}")


def roles_of(metadata: dict[str, str], tensors: dict[str, Array]) -> Iterator[Role]:
    first = 0
    for index in itertools.count():
        if (text := metadata.get(f"eligo.role.{index}")) is None:
            return
        role, job = json.loads(text), json.loads(metadata["eligo.job"])
        task, prefix = role["task"], role["name"] + "/"
        columns = slice(first, first := first + int(task["observation_shape"][0]))
        own = {}
        for name, tensor in tensors.items():
            if name in (_STATISTICS + "mean", _STATISTICS + "variance"):
                own[name] = tensor[columns]
            elif name.startswith(prefix):
                own[name.removeprefix(prefix)] = tensor
        job["env"]["critic_only"] = role.get("critic_only", [])
        yield Role(
            role["name"],
            role["agents"],
            task["observation_space"]["dict"]["parts"][0]["space"],
            metadata
            | {
                "eligo.job": json.dumps(job),
                "eligo.task": json.dumps(task),
                "eligo.onnx": role["onnx_outline"],
                "eligo.onnx_sampling": role.get("onnx_sampling_outline", ""),
            },
            own,
        )

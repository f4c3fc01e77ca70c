"""The way back from a policy file to the module that was trained."""

from typing import Any

import numpy as np

from eligo._modules import inputs
from eligo._spaces import Array

_CLIP = 10


class TrainedModule:
    def __init__(
        self, job: dict[str, Any], space: dict[str, Any], tensors: dict[str, Array]
    ) -> None:
        self._graph = job["model"].get("graph", {})
        if "module" not in self._graph:
            raise ValueError("this policy was not trained from a torch.nn.Module")
        self._history = job["env"].get("history")
        self._space, self._tensors = space, tensors

    def state_dict(self) -> dict[str, Any]:
        import torch

        constants = {node["name"]: node.get("constant") for node in self._graph["nodes"]}
        state = {}
        for entry in self._graph["module"].get("state", []):
            source = entry.get("source")
            if source in self._tensors:
                values = (
                    self._tensors[source].T if entry.get("transposed") else self._tensors[source]
                )
            else:
                values = np.array(constants[source]["values"] if source else [], np.float32)
            state[entry["key"]] = torch.tensor(values.reshape(entry.get("shape", [])).copy())
        return state

    def inputs(self, rows: Array) -> Any:
        """From a batch of flattened observations."""
        import torch

        if (variance := self._tensors.get("normalizer.observations.variance")) is not None:
            deviation = np.where(variance > 0, np.sqrt(np.abs(variance)), np.inf)
            scaled = (rows - self._tensors["normalizer.observations.mean"]) / deviation
            rows = np.where(variance < 0, rows, scaled.clip(-_CLIP, _CLIP))
        frames, start = rows.reshape(len(rows), self._history or 1, -1), 0

        def take(array: inputs.Input) -> Any:
            nonlocal start
            width = int(np.prod(array.shape)) // frames.shape[1]
            values = frames[:, :, start : (start := start + width)].reshape(len(rows), *array.shape)
            scaled = array.name in self._graph["module"].get("scaled_images", [])
            return torch.tensor(values / 255 if scaled else values, dtype=torch.float32)

        return inputs.nested(self._space, self._history, take)

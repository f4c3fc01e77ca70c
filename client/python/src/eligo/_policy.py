"""Runs a policy file. It carries its model in ONNX, so nothing here knows eligo's operations."""

import base64
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime
import safetensors
from numpy.typing import ArrayLike

from eligo._spaces import Array, assemble, leaves, read_masks

_FORMAT = 2


class Policy:
    """A run's policy.safetensors or best.safetensors, as a function from observation to action.

    It needs no coordinator and no eligo program. Raises ValueError for any other file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        metadata, tensors = _read(path)
        try:
            self._load(metadata)
        except Exception as error:  # ONNX Runtime's errors have no other base in common.
            raise ValueError(f"{path} has damaged metadata: {error!r}") from error
        self._stack: Array | None = None
        self._tensors = {}
        for port in self._session.get_inputs():
            if port.name in ("observation", "mask"):
                continue
            if port.name not in tensors or list(tensors[port.name].shape) != port.shape:
                raise ValueError(f"{path} has no tensor {port.name!r} of shape {port.shape}")
            if not np.isfinite(tensors[port.name]).all():
                raise ValueError(f"{path} has NaN or infinity in the tensor {port.name!r}")
            self._tensors[port.name] = tensors[port.name]

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action for a raw observation, or the actions for a batch of them.

        A task with masks needs `mask`, as its environment gives it, unless the observation has it
        as "action_mask"; others ignore it. With `env.history`, pass only the newest observation,
        and call `reset` when an episode begins.
        """
        first = np.shape(self._leaves[0].pick(observation))
        rows = first[0] if len(first) == len(self._leaves[0].shape) + 1 else None
        inputs = dict(self._tensors)
        if self._masked:
            if mask is None and isinstance(observation, Mapping):
                mask = observation.get("action_mask")
            if mask is None:
                raise ValueError(
                    'this policy needs a mask: policy(observation, info["action_mask"]), or'
                    " policy(observation, env.action_masks())"
                )
            inputs["mask"] = read_masks(mask, rows, self._actions, self._sizes)
        frames = self._encode(observation, rows)
        inputs["observation"] = self._remember(frames, self._history) if self._history else frames
        return assemble(self._actions, iter(self._session.run(None, inputs)), rows is not None)

    def reset(self, where: ArrayLike | None = None) -> None:
        """Forgets the history of all episodes, or of the rows of a batch where this is true."""
        if where is None:
            self._stack = None
        elif self._stack is not None:
            self._stack[np.asarray(where, bool)] = self._blank()

    def _load(self, metadata: dict[str, str]) -> None:
        task = json.loads(metadata["eligo.task"])
        self._history: int | None = json.loads(metadata["eligo.job"])["env"].get("history")
        frame = task["observation_shape"][1:] if self._history else task["observation_shape"]
        space = task.get("observation_space", {"box": {"shape": frame}})
        self._frame = tuple(map(int, frame))
        self._leaves = list(leaves(space))
        self._composite = "dict" in space or "tuple" in space
        self._sizes = task.get("discrete", {}).get("sizes", [])
        self._masked = task.get("discrete", {}).get("masked", False)
        kind = "discrete" if len(self._sizes) == 1 else "multi_discrete" if self._sizes else "box"
        self._actions = task.get("action_space", {kind: {}})

        outline = base64.b64decode(metadata["eligo.onnx"])
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(outline, options, ["CPUExecutionProvider"])

    def _encode(self, observation: Any, rows: int | None) -> Array:
        values = [leaf.read(observation, rows) for leaf in self._leaves]
        if self._composite:
            flat = [leaf.flatten(value) for leaf, value in zip(self._leaves, values, strict=True)]
            return np.concatenate(flat, axis=1)
        (value,) = values
        return value if value.dtype == np.int64 else value.reshape(len(value), *self._frame)

    def _blank(self) -> Any:
        """A frame before the episode's start. An integer outside its space gives all zeros."""
        starts = self._leaves[0].starts
        return 0 if self._composite or starts is None else starts - 1

    def _remember(self, frames: Array, length: int) -> Array:
        if self._stack is None:
            shape = (len(frames), length, *frames.shape[1:])
            self._stack = np.full(shape, self._blank(), frames.dtype)
        if len(frames) != len(self._stack):
            raise ValueError(
                f"the history is of {len(self._stack)} episodes, not {len(frames)}; call reset()"
            )
        self._stack = np.concatenate([self._stack[:, 1:], frames[:, None]], axis=1)
        return self._stack


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, str], dict[str, Array]]:
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder; name its policy.safetensors or best.safetensors")
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            metadata = file.metadata() or {}
            if "eligo.format" not in metadata:
                raise ValueError(f"{path} is not an eligo policy: it has no job in its metadata")
            if int(metadata["eligo.format"]) > _FORMAT:
                raise ValueError(f"{path} is from a newer eligo; upgrade this package")
            if not metadata.get("eligo.onnx"):
                raise ValueError(f"{path} carries no ONNX model; write one with `eligo export`")
            names = file.keys()
            return metadata, {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None

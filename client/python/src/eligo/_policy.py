"""Runs a policy file. It carries its model in ONNX, so nothing here knows eligo's operations."""

import base64
import json
import os
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import onnxruntime
import safetensors.numpy
from numpy.typing import ArrayLike

from eligo._modules.inputs import space_of
from eligo._modules.trained import TrainedModule
from eligo._roles import Role, roles_of, unknown_agent
from eligo._spaces import Array, Leaf, assemble, count_rows, leaves, read_masks

_FORMAT = 2
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, StopIteration)


class Policy:
    """A run's policy.safetensors or best.safetensors, as a function from observation to action.

    It needs no coordinator and no eligo program. Raises ValueError for any other file. `seed` is
    for the actions that it draws.
    """

    def __init__(self, path: str | os.PathLike[str], *, seed: int | None = None) -> None:
        self._begin(path, *_read(path), seed)

    def __getstate__(self) -> Any:
        """A copy is the policy as it was read, without the memory of any episode."""
        return self._path, *self._file, self._random, self._role and self._role.name

    def __setstate__(self, state: Any) -> None:
        *read, role = state
        self._begin(*read)
        vars(self).update(vars(self._roles[role]) if role else {})

    def _begin(
        self, path: Any, metadata: dict[str, str], tensors: dict[str, Array], seed: Any
    ) -> None:
        self._file = metadata, tensors
        self._path, self._tensors, self._random = path, tensors, np.random.default_rng(seed)
        self._role: Role | None = None
        self._roles: dict[str, Policy] = {}
        try:
            roles = list(roles_of(metadata, tensors))
        except _DAMAGE as error:
            raise ValueError(f"{path} has damaged metadata: {error!r}") from error
        self._by_agent = {agent: role.name for role in roles for agent in role.agents}
        parts = {role.name: object.__new__(Policy) for role in roles}
        for role, part in zip(roles, parts.values(), strict=True):
            vars(part).update(vars(self), _role=role)
            part._open(role.metadata, role.tensors)
        self._roles = parts
        if not roles:
            self._open(metadata, tensors)

    def _open(self, metadata: dict[str, str], tensors: dict[str, Array]) -> None:
        try:
            self._load(metadata)
        except _DAMAGE as error:
            raise ValueError(f"{self._path} has damaged metadata: {error!r}") from error
        self._stack: Array | None = None
        self._state: Array | None = None
        # What the model got last, less what `reset` has forgotten.
        self._last: dict[str, Array] = {}
        self._metadata, self._tensors = metadata, tensors
        self._greedy = _Model(self._path, metadata["eligo.onnx"], tensors)

    def __call__(
        self,
        observation: Any,
        mask: Any = None,
        *,
        agent: Any = None,
        sample: bool = False,
        seed: int | None = None,
    ) -> Any:
        """The greedy action for a raw observation, or the actions for a batch of them.

        With `sample` they are drawn as in training, and a `seed` starts those draws afresh.

        A task with masks needs `mask`, as its environment gives it, unless the observation has it
        as "action_mask"; others ignore it. With `env.history` or a `min_gru`, pass each
        observation once, and call `reset` when an episode begins.

        A game's policy needs the `agent` whose observation it is.
        """
        if self._roles:
            return self._role_of(agent)(observation, mask, agent=agent, sample=sample, seed=seed)
        observation, mask = self._seat(observation, mask, agent)
        model = self._sampling if sample else self._greedy
        rows = count_rows(self._actors_leaves, observation, self._look_batched)
        inputs = {"mask": self._mask(observation, mask, rows, "policy")} if self._masked else {}
        inputs |= self._next_inputs(self._encode(observation, rows))
        frames = inputs["observation"]
        if seed is not None:
            self._random = np.random.default_rng(seed)
        if sample:
            inputs["noise"] = self._noise(len(frames))
        outputs = model.run(inputs)
        if self._history:
            self._stack = frames
        if "state" in inputs:
            self._state = outputs.pop()
        self._last = inputs
        return assemble(self._actions, iter(outputs), rows is not None)

    def value(
        self,
        observation: Any,
        mask: Any = None,
        *,
        upcoming: bool | None = None,
        agent: Any = None,
        state: Any = None,
    ) -> Any:
        """The discounted return that the critic expects, in the units of the rewards.

        For a batch, an array. With `env.history` or a `min_gru`, `upcoming` says whether the
        observation is the policy's next or the one that it got last. One that equals the last could
        be either, so it needs that. This call remembers nothing.

        Under `sac` it is the value of the greedy action, so a task with masks needs `mask` too.
        A game's critic needs the `agent`, and the environment's `state` if it has one.
        """
        if self._roles:
            return self._role_of(agent).value(observation, mask, agent=agent, state=state)
        observation, mask = self._seat(observation, mask, agent, state)
        rows = count_rows(self._actors_leaves, observation, self._look_batched)
        frames = self._encode(observation, rows, for_critic=True)
        inputs = dict(self._last) if self._is_last(frames, upcoming) else self._next_inputs(frames)
        inputs["noise"] = np.zeros((len(frames), self._width), np.float32)
        if self._masked and self._judges_actions:
            inputs["mask"] = self._mask(observation, mask, rows, "policy.value")
        elif self._masked:
            inputs["mask"] = np.ones((len(frames), sum(self._sizes)), bool)
        values = self._sampling.run(inputs)[-2 if "state" in inputs else -1]
        if "eligo.value_unit" in self._metadata:
            values = values * np.float64(self._metadata["eligo.value_unit"])
        elif (variance := self._tensors.get("normalizer.returns.variance")) is not None:
            # A file that lacks the unit has the normaliser's first version.
            values = values * np.sqrt(variance + 1e-8)
        return float(values[0]) if rows is None else values

    @property
    def tensors(self) -> Mapping[str, Array]:
        """All of the file's, by name."""
        return MappingProxyType(self._tensors)

    @property
    def roles(self) -> Mapping[str, "Policy"]:
        """A game's policies, by name. Each is for the agents that share it."""
        return MappingProxyType(self._roles)

    def save(self, path: str | os.PathLike[str]) -> str | os.PathLike[str]:
        """Writes the file that it was read from, as that was then, and returns the path."""
        metadata, tensors = self._file
        safetensors.numpy.save_file(tensors, os.fspath(path), metadata)
        return path

    def state_dict(self) -> dict[str, Any]:
        """The trained tensors of the module that was the `model`, for its `load_state_dict`."""
        return TrainedModule(self._job, self._space, self._tensors).state_dict()

    def module_input(self, observation: Any) -> Any:
        """What that module gets for a raw observation or a batch of them. It is always a batch.

        With `env.history`, the observation is the policy's next. This call remembers nothing.
        """
        rows = count_rows(self._actors_leaves, observation, self._look_batched)
        frames = self._next_inputs(self._encode(observation, rows))["observation"]
        if frames.dtype == np.int64:
            (leaf,) = self._leaves
            each = frames.reshape(-1, *leaf.shape)
            known = (each >= leaf.starts).reshape(len(each), -1).all(1, keepdims=True)
            frames = (leaf.flatten(each) * known).reshape(len(frames), -1)
        module = TrainedModule(self._job, self._space, self._tensors)
        return module.inputs(frames.reshape(len(frames), -1))

    def reset(self, where: ArrayLike | None = None) -> None:
        """Forgets all episodes so far, or those of the rows of a batch where this is true."""
        if where is None or self._roles:
            self._stack, self._state, self._last = None, None, {}
            return
        if self._stack is None and self._state is None:
            return
        last = self._last = {name: array.copy() for name, array in self._last.items()}
        flags, count = np.asarray(where), len(last["observation"])
        if flags.shape not in ((), (count,)) or not np.isin(flags, (0, 1)).all():
            raise ValueError(
                f"reset needs true or false for each of {count} episodes, not {where!r}"
            )
        rows = np.broadcast_to(flags.astype(bool), count)
        if self._stack is not None:
            self._stack[rows] = last["observation"][rows, :-1] = self._blank()
        if self._state is not None:
            self._state[rows] = last["state"][rows] = 0

    def _role_of(self, agent: Any) -> "Policy":
        if str(agent) not in self._by_agent and (agent is not None or len(self._by_agent) > 1):
            raise unknown_agent(agent, list(self._by_agent))
        return self._roles[self._by_agent.get(str(agent)) or next(iter(self._roles))]

    def _seat(self, observation: Any, mask: Any, agent: Any, state: Any = None) -> tuple[Any, Any]:
        if self._role is not None:
            return self._role.seat(observation, mask, agent, state)
        if agent is not None or state is not None:
            raise ValueError("this policy is for one agent, so it takes no `agent` and no `state`")
        return observation, mask

    def _load(self, metadata: dict[str, str]) -> None:
        task = json.loads(metadata["eligo.task"])
        job = self._job = json.loads(metadata["eligo.job"])
        self._history: int | None = job["env"].get("history")
        self._judges_actions = "sac" in job
        frame = task["observation_shape"][1:] if self._history else task["observation_shape"]
        space = self._space = space_of(task, self._history)
        self._frame = tuple(map(int, frame))
        self._leaves = list(leaves(space))
        own = tuple(f"{key}." for key in job["env"].get("critic_only", []))
        self._actors_leaves = [leaf for leaf in self._leaves if not leaf.path.startswith(own)]
        self._look_batched = "eligo.observations_look_batched" in metadata
        self._composite = "dict" in space or "tuple" in space
        self._sizes = task.get("discrete", {}).get("sizes", [])
        self._masked = task.get("discrete", {}).get("masked", False)
        kind = "discrete" if len(self._sizes) == 1 else "multi_discrete" if self._sizes else "box"
        self._actions = task.get("action_space", {kind: {}})
        box = task.get("continuous") or task.get("mixed_continuous", {})
        self._width = sum(self._sizes) + len(box.get("low", []))
        self._temperature = float(metadata.get("eligo.temperature", 1))

    @cached_property
    def _sampling(self) -> "_Model":
        if not (outline := self._metadata.get("eligo.onnx_sampling")):
            raise ValueError(
                f"{self._path} can only act greedily: it has no graph for sampling, as when that is"
                " over 1 MiB. A job that starts from it, by model.init_from, can do more"
            )
        return _Model(self._path, outline, self._tensors)

    def _mask(self, observation: Any, mask: Any, rows: int | None, call: str) -> Array:
        if mask is None and isinstance(observation, Mapping):
            mask = observation.get("action_mask")
        if mask is None:
            raise ValueError(
                f'this policy needs a mask: {call}(observation, info["action_mask"]), or'
                f" {call}(observation, env.action_masks())"
            )
        return read_masks(mask, rows, self._actions, self._sizes)

    def _is_last(self, frames: Array, upcoming: bool | None) -> bool:
        if upcoming or not (self._history or self._greedy.blank_state is not None):
            return False
        seen = self._last.get("observation")
        equal = seen is not None and np.array_equal(seen[:, -1] if self._history else seen, frames)
        if equal and upcoming is None:
            raise ValueError(
                "this policy has a memory, and the observation equals the one that it got last;"
                " pass upcoming=False if it is that one, or upcoming=True if it is the next"
            )
        if not equal and upcoming is not None:
            raise ValueError("with upcoming=False, pass the observation that the policy got last")
        return equal

    def _noise(self, rows: int) -> Array:
        """The largest of logits plus Gumbel noise is a draw from their softmax."""
        options = sum(self._sizes)
        gumbel = self._random.gumbel(scale=self._temperature, size=(rows, options))
        normal = self._random.normal(size=(rows, self._width - options))
        return np.concatenate([gumbel, normal], axis=1, dtype=np.float32)

    def _read(self, leaf: Leaf, observation: Any, rows: int | None, for_critic: bool) -> Array:
        try:
            return leaf.read(observation, rows)
        except ValueError:
            if for_critic or any(leaf is own for own in self._actors_leaves):
                raise
        blank = np.float32(0) if leaf.starts is None else leaf.starts
        return np.broadcast_to(blank, (1 if rows is None else rows, *leaf.shape))

    def _encode(self, observation: Any, rows: int | None, for_critic: bool = False) -> Array:
        values = [self._read(leaf, observation, rows, for_critic) for leaf in self._leaves]
        if self._composite:
            flat = [leaf.flatten(value) for leaf, value in zip(self._leaves, values, strict=True)]
            return np.concatenate(flat, axis=1)
        (value,) = values
        return value if value.dtype == np.int64 else value.reshape(len(value), *self._frame)

    def _blank(self) -> Any:
        """A frame before the episode's start. An integer outside its space gives all zeros."""
        starts = self._leaves[0].starts
        return 0 if self._composite or starts is None else starts - 1

    def _next_inputs(self, frames: Array) -> dict[str, Array]:
        """The model's observation and any state, if these frames come next."""
        if self._history:
            frames = self._after_history(frames, self._history)
        if (blank := self._greedy.blank_state) is None:
            return {"observation": frames.copy()}
        state = np.tile(blank, (len(frames), 1)) if self._state is None else self._state
        if len(frames) != len(state):
            raise ValueError(
                f"the state is of {len(state)} episodes, not {len(frames)}; call reset()"
            )
        return {"observation": frames.copy(), "state": state}

    def _after_history(self, frames: Array, length: int) -> Array:
        if self._stack is None:
            shape = (len(frames), length, *frames.shape[1:])
            self._stack = np.full(shape, self._blank(), frames.dtype)
        if len(frames) != len(self._stack):
            raise ValueError(
                f"the history is of {len(self._stack)} episodes, not {len(frames)}; call reset()"
            )
        return np.concatenate([self._stack[:, 1:], frames[:, None]], axis=1)


class _Model:
    """An ONNX model from a policy's metadata, whose further inputs are the file's tensors."""

    def __init__(self, path: object, outline: str, tensors: dict[str, Array]) -> None:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                base64.b64decode(outline),
                options,
                ["CPUExecutionProvider"],
                # Up to 1.21, it fails on nodes without names, which stored policies have.
                disabled_optimizers=["GatherSliceToSplitFusion"],
            )
        except Exception as error:  # ONNX Runtime's errors have no other base in common.
            raise ValueError(f"{path} has damaged metadata: {error!r}") from error
        self._tensors = {}
        self.blank_state: Array | None = None  # Of one episode, if the model is recurrent.
        for port in self._session.get_inputs():
            if port.name == "state":
                wide = port.type == "tensor(double)"
                self.blank_state = np.zeros(port.shape[1], np.float64 if wide else np.float32)
            if port.name in ("observation", "mask", "noise", "state"):
                continue
            if port.name not in tensors or list(tensors[port.name].shape) != port.shape:
                raise ValueError(f"{path} has no tensor {port.name!r} of shape {port.shape}")
            if not np.isfinite(tensors[port.name]).all():
                raise ValueError(f"{path} has NaN or infinity in the tensor {port.name!r}")
            self._tensors[port.name] = tensors[port.name]

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        return list(self._session.run(None, self._tensors | inputs))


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
            if not metadata.get("eligo.onnx") and "eligo.role.0" not in metadata:
                raise ValueError(f"{path} carries no ONNX model; write one with `eligo export`")
            names = file.keys()
            return metadata, {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None

"""Observations with the actions to imitate, between a user's arrays and eligo's rows.

Spaces are in the JSON form of eligo.v1.Space. The shared memory holds the present row's number,
and then the lists of eligo::Lessons: observations, choices, amounts, masks and moments.
"""

from __future__ import annotations

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import numpy as np

from eligo_bridge.faults import Fault

LATER, FIRST, IDLE = range(3)  # eligo::Moment
SLACK = 1e-6  # Of an action's size. Rounding may take one so far past a bound.


class WrongRow(Fault):
    def __init__(self, row: int, what: str) -> None:
        super().__init__(f"row {row}: {what}")
        self.row, self.what = row, what


def refuse_rows(wrong: Any, values: Any, name: str, problem: str) -> None:
    """`wrong` and `values` have a row each."""
    if wrong.any():
        row = int(wrong.reshape(len(wrong), -1).any(1).argmax())
        shown = np.array2string(np.squeeze(values[row]), threshold=8, separator=", ")
        raise WrongRow(row, f"{name} is {shown}, {problem}")


class Array:
    """One that has no parts."""

    def __init__(self, space: dict[str, Any], keys: tuple[Any, ...]) -> None:
        self.keys = keys
        self.kind = next(kind for kind in space if kind != "dtype")
        self.dtype = space["dtype"]
        fields = space[self.kind]
        self.shape = tuple(map(int, fields.get("shape", ())))
        self.size = int(np.prod(self.shape))
        if self.kind == "discrete":
            fields = {"sizes": [fields["size"]], "starts": [fields.get("start", 0)]}
        self.sizes = np.array(
            fields.get("sizes", [2] * self.size * (self.kind == "multi_binary")), np.int64
        )
        self.starts = np.array(fields.get("starts", [0] * len(self.sizes)), np.int64)
        self.one_hot = "discrete" in self.kind  # As an observation.
        self.width = int(self.sizes.sum()) if self.one_hot else self.size

    def rows_of(self, values: Any, name: str) -> Any:
        """As [rows, size]. As in training, dimensions of size 1 are overlooked."""
        if [n for n in values.shape[1:] if n != 1] != [n for n in self.shape if n != 1]:
            raise WrongRow(
                0, f"{name} has the shape {values.shape[1:]}, but its space has {self.shape}"
            )
        if values.dtype.kind not in "biuf":
            raise WrongRow(0, f"{name} is {values[0].tolist()!r:.80}, which is not made of numbers")
        rows = values.reshape(len(values), self.size)
        if values.dtype.kind == "f":
            refuse_rows(
                ~(np.abs(rows) <= np.finfo(np.float32).max), values, name, "which is not finite"
            )
        return rows

    def options_of(self, rows: Any, name: str) -> Any:
        options = rows - self.starts
        wrong = (options < 0) | (options >= self.sizes) | (options % 1 != 0)
        ends = [np.squeeze(end).tolist() for end in (self.starts, self.starts + self.sizes - 1)]
        refuse_rows(wrong, rows, name, "but it must be whole, from {} to {}".format(*ends))
        return options.astype(np.int64)

    def flatten(self, values: Any, name: str, out: Any) -> None:
        """Of observations. `out` is zeros."""
        rows = self.rows_of(values, name)
        if self.one_hot:
            firsts = np.cumsum(self.sizes) - self.sizes
            np.put_along_axis(out, self.options_of(rows, name) + firsts, 1, axis=1)
        else:
            out[...] = rows

    def unflatten(self, rows: Any) -> Any:
        if self.one_hot:
            parts = np.split(rows, np.cumsum(self.sizes)[:-1], axis=1)
            rows = np.stack([part.argmax(1) for part in parts], 1) + self.starts
        return rows.astype(self.dtype).reshape(len(rows), *self.shape)


def parts_of(space: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    named = [
        (part.get("name", ""), part["space"]) for part in space.get("dict", {}).get("parts", [])
    ]
    return [*named, *enumerate(space.get("tuple", {}).get("parts", []))]


def arrays_of(space: dict[str, Any], keys: tuple[Any, ...] = ()) -> Iterator[Array]:
    if "dict" not in space and "tuple" not in space:
        yield Array(space, keys)
    for key, part in parts_of(space):
        yield from arrays_of(part, (*keys, key))


def nest(space: dict[str, Any], values: Iterator[Any]) -> Any:
    """A member of the space, from a value for each of its arrays."""
    parts = {key: nest(part, values) for key, part in parts_of(space)}
    return parts if "dict" in space else tuple(parts.values()) if "tuple" in space else next(values)


class Lessons(ABC):
    rows: int

    def __init__(self, task: dict[str, Any], history: int, memory: int) -> None:
        self.frames = max(history, 1)
        self.memory = memory
        self.sizes = task.get("discrete", {}).get("sizes", [])
        self.masked = task.get("discrete", {}).get("masked", False)
        bounds = task.get("continuous") or task.get("mixed_continuous", {})
        self.low, self.high = (
            np.array(bounds.get(side, []), np.float32) for side in ("low", "high")
        )
        # A built-in task and a plugin have no spaces of their own.
        frame = task["observation_shape"][1 if history else 0 :]
        self.observation_space = task.get("observation_space") or {
            "box": {"shape": frame},
            "dtype": "float32",
        }
        self.observed = list(arrays_of(self.observation_space))
        self.acted = list(arrays_of(task.get("action_space") or self._plain_actions()))
        self.frame_width = sum(array.width for array in self.observed)
        self.mapped = False

    def _plain_actions(self) -> dict[str, Any]:
        if not self.sizes:
            return {"box": {"shape": [len(self.low)]}, "dtype": "float32"}
        return {
            "multi_discrete": {"shape": [len(self.sizes)], "sizes": self.sizes},
            "dtype": "int64",
        }

    @abstractmethod
    def fill(self, seed: int) -> None: ...

    def map_memory(self) -> None:
        if self.mapped:
            return
        whole, offset, self.mapped = mmap.mmap(self.memory, 0), 4, True

        def take(dtype: Any, *shape: int) -> Any:
            nonlocal offset
            values = np.ndarray((self.rows, *shape), dtype, whole, offset)
            offset += values.nbytes
            return values

        self.current = memoryview(whole)[:4].cast("i")
        self.observations = take(np.float32, self.frames, self.frame_width)
        self.choices = take(np.int32, len(self.sizes))
        self.amounts = take(np.float32, len(self.low))
        self.masks = take(np.uint8, sum(self.sizes) * self.masked)
        self.moments = take(np.uint8)

    def frame_columns(self) -> Iterator[tuple[Array, Any]]:
        """Each array of the observation, with its columns of the newest frames."""
        begin = 0
        for array in self.observed:
            yield array, self.observations[:, -1, begin : begin + array.width]
            begin += array.width

    def write_actions(self, rows: Any, parts: Sequence[Any], name: Callable[[Array], str]) -> None:
        """Those of these rows, from a stack of values for each array. The masks must be there."""
        choices, amounts = 0, 0
        for array, values in zip(self.acted, parts):
            values = array.rows_of(values, name(array))
            if array.kind == "box":
                own = slice(amounts, amounts := amounts + array.size)
                low, high = self.low[own], self.high[own]
                slack = SLACK * np.abs(values)
                problem = f"but its bounds are {low.squeeze()} and {high.squeeze()}; clip it"
                refuse_rows(
                    (values < low - slack) | (values > high + slack), values, name(array), problem
                )
                self.amounts[rows, own] = np.clip(values, low, high)
                continue
            own = slice(choices, choices := choices + array.size)
            self.choices[rows, own] = options = array.options_of(values, name(array))
            if self.masked:
                firsts = (np.cumsum(self.sizes) - self.sizes)[own]
                legal = np.take_along_axis(self.masks[rows], options + firsts, axis=1)
                refuse_rows(legal == 0, values, name(array), "which the mask does not allow")

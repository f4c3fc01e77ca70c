"""Builds a model's graph. Its nodes work on one sample, where PyTorch's tensors hold a batch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch

Shape = tuple[int, ...]

MOST_SLICES = 512  # That stand for one operation.
MOST_INLINE_VALUES = 64  # A larger constant is a frozen tensor.
MIXES_SAMPLES = "it mixes the samples of a batch, and each action must depend on its own alone"


class Untranslatable(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class Place:
    """Where a tensor has its batch. Attention, for one, merges that with other dimensions."""

    axis: int  # Counted from the end, and so negative.
    inner: int = 1  # How many indexes of that axis lie between one sample and the next.


@dataclass(frozen=True)
class Value:
    """What a tensor is in the graph. The node has the same values in some other shape."""

    node: str
    shape: Shape  # The tensor's, if its batch had one sample.
    place: Place | None  # None if it is the same for all samples.


Operand: TypeAlias = Value | torch.Tensor | float


class Graph:
    def __init__(self, batch: int) -> None:
        self.batch = batch  # Of the tensors that are traced.
        self.nodes: list[dict[str, Any]] = []
        self.shapes: dict[str, Shape] = {}
        self.tensors: dict[str, torch.Tensor] = {}
        self.scope = "module"  # What new nodes are named after.
        self._pure: dict[str, str] = {}

    def add(
        self, kind: str, inputs: Iterable[str], shape: Shape, attributes: Any = None, **keys: Any
    ) -> str:
        """Returns the node's name. `keys` are its further ones."""
        node = {"inputs": list(inputs), kind: attributes or {}}
        if not keys and repr(node) in self._pure:
            return self._pure[repr(node)]
        stem = str(keys.get("name", f"{self.scope}/{kind}")).replace(":", "_")[-150:]
        name, number = stem, 1
        while name in self.shapes:
            name = f"{stem}_{(number := number + 1)}"
        if not keys:
            self._pure[repr(node)] = name
        self.shapes[name] = tuple(shape)
        self.nodes.append({**node, **{k: v for k, v in keys.items() if v}, "name": name})
        return name

    def shaped(self, value: Value, shape: Iterable[int]) -> str:
        """The node that has its values in that shape."""
        shape = tuple(shape) or (1,)
        if self.shapes[value.node] == shape:
            return value.node
        return self.add("reshape", [value.node], shape, {"shape": list(shape)})

    def squeezed(self, value: Value, *axes: int) -> tuple[str, list[int]]:
        """Its node with no axes of size 1 but those, and where they then are."""
        wanted = [axis % len(value.shape) for axis in axes]
        if value.place and value.place.axis % len(value.shape) in wanted:
            raise Untranslatable(MIXES_SAMPLES)
        kept = [i for i, size in enumerate(value.shape) if size > 1 or i in wanted]
        return self.shaped(value, (value.shape[i] for i in kept)), list(map(kept.index, wanted))

    def tensor(self, name: str, values: torch.Tensor, *, frozen: bool) -> str:
        """Adds a `parameter` node."""
        shape = tuple(size for size in values.shape if size > 1) or (1,)
        node = self.add("parameter", [], shape, {"shape": list(shape)}, name=name, frozen=frozen)
        self.tensors[f"{node}.weight"] = values.reshape(shape)
        return node

    def constant(self, values: torch.Tensor, name: str | None = None) -> str:
        if values.isnan().any():
            raise Untranslatable("it has a constant that is NaN")
        if values.numel() > MOST_INLINE_VALUES and values.isfinite().all():
            return self.tensor(name or f"{self.scope}/constant", values.float(), frozen=True)
        shape = tuple(size for size in values.shape if size > 1) or (1,)
        numbers = [
            number if math.isfinite(number) else str(number).replace("inf", ".inf")
            for number in values.float().flatten().tolist()
        ]
        keys = {"name": name} if name else {}
        return self.add("constant", [], shape, {"values": numbers, "shape": list(shape)}, **keys)

    def together(self, operands: Sequence[Operand]) -> tuple[list[Value], Place | None]:
        """Operands whose axes match, counted from the end, as values of one sample."""
        places = {each.place for each in operands if isinstance(each, Value) and each.place}
        if len(places) > 1:
            raise Untranslatable(MIXES_SAMPLES)
        place = places.pop() if places else None
        return [self._of_one_sample(each, place) for each in operands], place

    def _of_one_sample(self, operand: Operand, place: Place | None) -> Value:
        if isinstance(operand, Value):
            if operand.place or not (firsts := self._first_sample(operand.shape, place)):
                return operand
            assert place
            return self.take(operand, place.axis, firsts)
        values = torch.as_tensor(operand)
        if firsts := self._first_sample(values.shape, place):
            assert place
            samples = values.unflatten(place.axis, (-1, self.batch, place.inner))
            if not (samples == samples.narrow(place.axis - 1, 0, 1)).all():
                raise Untranslatable(
                    "it takes values that differ from sample to sample, and that PyTorch did not"
                    " compute from the observation; did they pass through NumPy or a list?"
                )
            values = values.index_select(place.axis, torch.tensor(firsts))
        return Value(self.constant(values), tuple(values.shape), None)

    def _first_sample(self, shape: Shape, place: Place | None) -> list[int]:
        """Its indexes on the batch's axis, or none if the shape is broadcast along that."""
        if place is None or len(shape) < -place.axis or shape[place.axis] == 1:
            return []
        return [i for i in range(shape[place.axis]) if i // place.inner % self.batch == 0]

    def broadcast(self, kind: str, operands: Sequence[Operand], attributes: Any = None) -> Value:
        values, place = self.together(operands)
        shape = tuple(torch.broadcast_shapes(*(value.shape for value in values)))
        kept = [axis for axis in range(-len(shape), 0) if shape[axis] > 1]
        inputs = []
        for value in values:
            own = [value.shape[axis] for axis in kept if -axis <= len(value.shape)]
            while own and own[0] == 1:
                del own[0]
            inputs.append(self.shaped(value, own))
        stored = tuple(shape[axis] for axis in kept) or (1,)
        return Value(self.add(kind, inputs, stored, attributes), shape, place)

    def apply(self, kind: str, value: Value, attributes: Any = None) -> Value:
        """An operation on each value by itself."""
        node = self.add(kind, [value.node], self.shapes[value.node], attributes)
        return replace(value, node=node)

    def reshape(self, value: Value, shape: Shape) -> Value:
        """`shape` is the tensor's, with its batch. The samples' values keep their order."""
        if value.place is None:
            return Value(value.node, tuple(shape), None)
        axis = len(value.shape) + value.place.axis
        between = value.place.inner * math.prod(value.shape[axis + 1 :])
        own = list(shape)
        for axis in range(-1, -len(shape) - 1, -1):
            if shape[axis] > between:
                if shape[axis] % (between * self.batch) == 0:
                    own[axis] //= self.batch
                    return Value(value.node, tuple(own), Place(axis, between))
                break
            if between % shape[axis] != 0:
                break
            between //= shape[axis]
        raise Untranslatable(MIXES_SAMPLES)

    def permute(self, value: Value, axes: Sequence[int]) -> Value:
        rank = len(value.shape)
        axes = [axis % rank for axis in axes]
        shape = tuple(value.shape[axis] for axis in axes)
        place = value.place and replace(
            value.place, axis=axes.index(value.place.axis + rank) - rank
        )
        moved = [axis for axis in axes if value.shape[axis] > 1]
        if moved == (kept := sorted(moved)):
            return Value(value.node, shape, place)
        stored = tuple(value.shape[axis] for axis in moved)
        order = {"axes": list(map(kept.index, moved))}
        return Value(self.add("permute", [self.squeezed(value)[0]], stored, order), shape, place)

    def concat(self, operands: Sequence[Operand], axis: int) -> Value:
        values, place = self.together(operands)
        inputs, axes = zip(*(self.squeezed(value, axis) for value in values), strict=True)
        size = sum(value.shape[axis] for value in values)
        (at,) = axes[0]
        stored = resized(self.shapes[inputs[0]], at, size)
        node = self.add("concat", inputs, stored, {"axis": at}) if inputs[1:] else inputs[0]
        return Value(node, resized(values[0].shape, axis, size), place)

    def take(self, value: Value, axis: int, indexes: Sequence[int]) -> Value:
        """Those indexes of an axis, as slices one after another."""
        if list(indexes) == list(range(self.size_of(value, axis))):
            return value
        whole, (at,) = self.squeezed(value, axis)
        runs: list[list[int]] = []
        for index in (each % value.shape[axis] for each in indexes):
            if runs and runs[-1][1] == index:
                runs[-1][1] += 1
            else:
                runs.append([index, index + 1])
        if not 0 < len(runs) <= MOST_SLICES:
            raise Untranslatable(
                f"it takes {len(runs)} slices, and there may be 1 to {MOST_SLICES}"
            )
        pieces = []
        for start, stop in runs:
            stored = resized(self.shapes[whole], at, stop - start)
            node = self.add("slice", [whole], stored, {"axis": at, "start": start, "stop": stop})
            pieces.append(Value(node, resized(value.shape, axis, stop - start), value.place))
        return self.concat(pieces, axis)

    def size_of(self, value: Value, axis: int) -> int:
        """In the tensor, which has the batch."""
        rank = len(value.shape)
        batched = value.place and value.place.axis % rank == axis % rank
        return value.shape[axis] * (self.batch if batched else 1)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    changed = list(shape)
    changed[axis] = size
    return tuple(changed)

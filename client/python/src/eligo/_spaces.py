"""Turns observations and masks into an ONNX model's inputs, and its outputs into actions.

Spaces are in the JSON form of eligo.v1.Space, which leaves out zeros and writes integers as text.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Leaf:
    """One array of an observation. One of integers has a size and a start for each element."""

    name: str
    path: str  # Its keys, each followed by a dot.
    pick: Callable[[Any], Any]
    shape: tuple[int, ...]
    sizes: Array | None = None
    starts: Array | None = None

    def fits(self, shape: tuple[int, ...]) -> bool:
        """As in training, dimensions of size 1 are overlooked."""
        return [size for size in shape if size != 1] == [size for size in self.shape if size != 1]

    def read(self, observation: Any, rows: int | None) -> Array:
        """As [rows, *shape]. No `rows` means one observation, without a batch dimension."""
        value = np.asarray(self.pick(observation))
        batch = () if rows is None else (rows,)
        if value.shape[: len(batch)] != batch or not self.fits(value.shape[len(batch) :]):
            needed = (*batch, *self.shape)
            raise ValueError(f"{self.name} has the shape {value.shape}, and must have {needed}")
        value = value.reshape(1 if rows is None else rows, *self.shape)
        if self.sizes is None or self.starts is None:
            value = value.astype(np.float32)
            if not np.isfinite(value).all():
                raise ValueError(f"{self.name} holds NaN or infinity")
            return value
        if not (
            (value >= self.starts) & (value < self.starts + self.sizes) & (value % 1 == 0)
        ).all():
            raise ValueError(f"{self.name} is not in its discrete space")
        return value.astype(np.int64)

    def flatten(self, value: Array) -> Array:
        flat = value.reshape(len(value), np.prod(self.shape, dtype=int))
        if self.sizes is None or self.starts is None:
            return flat
        hot = np.zeros((len(value), self.sizes.sum()), np.float32)
        np.put_along_axis(hot, flat - self.starts.ravel() + firsts(self.sizes.ravel()), 1, axis=1)
        return hot


def count_rows(parts: Sequence[Leaf], observation: Any, look_batched: bool) -> int | None:
    """How many observations a batch has, or None for a single one.

    If the environment's own `look_batched`, each has a leading dimension of 1 that its space lacks.
    """
    shapes = [(leaf, np.shape(leaf.pick(observation))) for leaf in parts]
    leaf, first = shapes[0]
    if look_batched and all(shape == (1, 1, *each.shape) for each, shape in shapes):
        return 1
    if first and all(shape == (first[0], *each.shape) for each, shape in shapes):
        return None if look_batched and first[0] == 1 else int(first[0])
    # Otherwise some part has other dimensions of size 1 than its space, or is wrong.
    return int(first[0]) if first and not leaf.fits(first) and leaf.fits(first[1:]) else None


def firsts(sizes: Array) -> Array:
    """Where each choice's options begin."""
    return np.asarray(np.cumsum(sizes) - sizes)


def parts_of(space: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    named = [(p.get("name", ""), p["space"]) for p in space.get("dict", {}).get("parts", [])]
    return [*named, *enumerate(space.get("tuple", {}).get("parts", []))]


def assemble(space: dict[str, Any], outputs: Iterator[Array], batched: bool) -> Any:
    """An action, or a batch of them, from an output for each of the space's arrays."""
    parts = {key: assemble(part, outputs, batched) for key, part in parts_of(space)}
    if "dict" in space or "tuple" in space:
        return parts if "dict" in space else tuple(parts.values())
    array = next(outputs)
    return array if batched else array.item() if "discrete" in space else array[0, ...]


def leaves(
    space: dict[str, Any],
    name: str = "the observation",
    pick: Callable[[Any], Any] = lambda whole: whole,
    path: str = "",
) -> Iterator[Leaf]:
    if "dict" in space or "tuple" in space:
        for key, part in parts_of(space):
            yield from leaves(part, f"{name}[{key!r}]", _picking(pick, key, name), f"{path}{key}.")
    elif one := space.get("discrete"):
        yield Leaf(
            name, path, pick, (), np.array(int(one["size"])), np.array(int(one.get("start", 0)))
        )
    else:
        array = next(space[k] for k in ("box", "multi_binary", "multi_discrete") if k in space)
        shape = tuple(map(int, array.get("shape", [])))
        parts = [
            np.array(array[k], np.int64).reshape(shape) for k in ("sizes", "starts") if k in array
        ]
        yield Leaf(name, path, pick, shape, *parts)


def _picking(pick: Callable[[Any], Any], key: str | int, name: str) -> Callable[[Any], Any]:
    def part(observation: Any) -> Any:
        whole = pick(observation)
        try:
            # A space stores its keys as text, whatever they were.
            keys = {str(own): own for own in whole} if isinstance(whole, Mapping) else {}
            return whole[keys.get(key, key) if isinstance(key, str) else key]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"{name} has no part {key!r}") from None

    return part


def read_masks(mask: Any, rows: int | None, space: dict[str, Any], sizes: Sequence[int]) -> Array:
    """As [rows, options], from whatever info["action_mask"] may hold."""
    if mask is None or not sizes:
        return np.ones((1 if rows is None else rows, sum(sizes)), bool)
    parts = parts_of(space)
    if parts and _is_nested(mask, rows) and len(mask) == len(parts):
        mask = {key: own for (key, _), own in zip(parts, mask, strict=True)}
    if parts and isinstance(mask, Mapping):
        given = {str(key): own for key, own in mask.items()}
        if unknown := given.keys() - {str(key) for key, _ in parts}:
            raise ValueError(f"the mask has the part {min(unknown)!r}, which the action lacks")
        each = [read_masks(given.get(str(key)), rows, part, _sizes(part)) for key, part in parts]
        return np.concatenate(each, axis=1)
    flat = _join(mask, rows)
    if "multi_binary" in space and flat.shape[1] == len(sizes) and flat.dtype != bool:
        # As MultiBinary.sample has it, 0 and 1 force that value and 2 leaves the choice.
        _check_mask(flat, (0, 1, 2))
        flat = np.stack([flat != 1, flat != 0], axis=2).reshape(len(flat), 2 * len(sizes))
    if flat.shape[1] != sum(sizes):
        raise ValueError(f"the mask has {flat.shape[1]} values, for {sum(sizes)} options")
    _check_mask(flat, (0, 1))
    legal: Array = flat != 0
    if not np.logical_or.reduceat(legal, firsts(np.array(sizes)), axis=1).all():
        raise ValueError("the mask allows no option of some choice")
    return legal


def _check_mask(values: Array, allowed: tuple[int, ...]) -> None:
    if values.dtype != bool and (stray := values[~np.isin(values, allowed)]).size:
        raise ValueError(
            f"the mask has the value {stray.tolist()[0]!r}; it needs true or 1 for a legal action,"
            " and false or 0 for any other"
        )


def _sizes(space: dict[str, Any]) -> list[int]:
    """Of an action space's choices."""
    if "dict" in space or "tuple" in space:
        return [size for _, part in parts_of(space) for size in _sizes(part)]
    (leaf,) = leaves(space)
    if leaf.sizes is not None:
        return [int(size) for size in leaf.sizes.flat]
    return [2] * int(np.prod(leaf.shape)) if "multi_binary" in space else []


def _is_nested(mask: Any, rows: int | None) -> bool:
    nests = tuple if rows is not None else (list, tuple)
    return isinstance(mask, nests) and bool(mask) and not np.isscalar(mask[0])


def _join(mask: Any, rows: int | None) -> Array:
    if _is_nested(mask, rows):
        return np.concatenate([_join(part, rows) for part in mask], axis=1)
    array = np.asarray(mask)
    if rows is None:
        return array.reshape(1, array.size)
    if array.shape[:1] != (rows,):
        raise ValueError(f"the mask has the shape {array.shape}, for {rows} observations")
    return array.reshape(rows, np.prod(array.shape[1:], dtype=int))

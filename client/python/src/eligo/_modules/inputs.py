"""The observation as a module sees it. Tasks are in the JSON form of eligo.v1.Task."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from eligo._spaces import leaves, parts_of

_T = TypeVar("_T")


@dataclass(frozen=True)
class Input:
    """One array of the observation."""

    name: str  # As a node's input.
    shape: tuple[int, ...]  # With any history.
    real: bool
    image: bool


def space_of(task: Mapping[str, Any], history: int | None) -> dict[str, Any]:
    frame = task["observation_shape"][1:] if history else task["observation_shape"]
    return dict(task.get("observation_space") or {"box": {"shape": frame}, "dtype": "float32"})


def arrays_of(space: dict[str, Any], history: int | None) -> list[Input]:
    found: list[Input] = []
    nested(space, history, found.append)
    return found


def nested(
    space: dict[str, Any], history: int | None, make: Callable[[Input], _T], path: str = ""
) -> Any:
    """What `make` gives for each array, in the space's dicts and tuples."""
    if "dict" in space or "tuple" in space:
        parts: Iterator[tuple[Any, Any]] = (
            (key, nested(part, history, make, f"{path}{'.' if path else ':'}{key}"))
            for key, part in parts_of(space)
        )
        return dict(parts) if "dict" in space else tuple(part for _, part in parts)
    (leaf,) = leaves(space)
    shape = leaf.shape or (1,) if leaf.sizes is None else (int(leaf.sizes.sum()),)
    real, image = space.get("dtype", "").startswith("float"), space.get("box", {}).get("image")
    return make(
        Input(f"observation{path}", (history, *shape) if history else shape, real, bool(image))
    )

"""Finds out what a translated graph does with its observation, by running it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from eligo._modules import interpreter
from eligo._modules.graph import Graph
from eligo._modules.inputs import Input

_MOST_SCALED_PIXEL = 16
_MOST_COLUMNS = 64  # Of a set, that are tried as its mask.
_SAMPLES = 4


def draw(arrays: Sequence[Input], batch: int, seed: int, *, zeros: bool) -> dict[str, Tensor]:
    """Observations that any module can take: each value is a valid index, and none is negative."""
    generator = torch.Generator().manual_seed(seed)
    drawn = {}
    for array in arrays:
        values, kind = torch.rand(2, batch, *array.shape, generator=generator)
        values = 0.1 + 0.9 * values if array.real or array.image else torch.ones_like(values)
        drawn[array.name] = torch.where(kind < 0.5, (kind < 0.2) * 1.0, values) if zeros else values
    return drawn


def scales_by_itself(graph: Graph, arrays: Sequence[Input], image: Input) -> bool:
    """Whether pixels from 0 to 255 are small, or are indexes, where they first meet weights."""
    observation = draw(arrays, 1, 0, zeros=True)
    dark = interpreter.run(graph, observation | {image.name: torch.zeros(1, *image.shape)})
    bright = interpreter.run(graph, observation | {image.name: 255 * observation[image.name]})
    for node in graph.nodes:
        if node["inputs"] and interpreter.tensors_of(graph, node):
            change = (bright[node["inputs"][0]] - dark[node["inputs"][0]]).abs().max()
            if change > 0:
                return "embedding" in node or bool(change < _MOST_SCALED_PIXEL)
    return False


def find_masks(
    graph: Graph, arrays: Sequence[Input], outputs: Sequence[str]
) -> list[dict[str, Any]]:
    """The job's `normalize.masks`: flags whose rows have no effect on those outputs."""
    base = draw(arrays, _SAMPLES, 1, zeros=False)

    def features(observation: dict[str, Tensor]) -> Tensor:
        results = interpreter.run(graph, base | observation)
        return torch.cat([results[name].flatten(1) for name in outputs], 1)

    def hides(rows: Input, mask: dict[str, Any]) -> bool:
        # The first row is always there.
        absent = (torch.arange(math.prod(rows.shape[:-1])) % 2 == 1).reshape(rows.shape[:-1])
        flags = (absent == bool(mask["absent"])).float().expand(_SAMPLES, *absent.shape)

        def with_other(changed: Tensor) -> Tensor:
            values = base[rows.name] + changed[..., None] * base[rows.name].flip(0)
            if "column" in mask:
                values[..., mask["column"]] = flags
                return features({rows.name: values})
            return features(
                {rows.name: values, mask["part"]: flags.reshape(base[mask["part"]].shape)}
            )

        usual = with_other(absent * 0)
        return torch.equal(usual, with_other(absent)) and not torch.equal(
            usual, with_other(~absent)
        )

    found = []
    for rows in arrays:
        if rows.real and math.prod(rows.shape[:-1]) > 1:
            found += [next((m for m in _candidates(rows, arrays) if hides(rows, m)), None)]
    return [mask for mask in found if mask]


def _candidates(rows: Input, arrays: Sequence[Input]) -> Iterator[dict[str, Any]]:
    count, columns = math.prod(rows.shape[:-1]), rows.shape[-1]
    flags: list[dict[str, Any]] = [
        {"part": other.name}
        for other in arrays
        if other != rows and math.prod(other.shape) == count
    ]
    if len(rows.shape) == 2 and columns <= _MOST_COLUMNS:
        flags += [{"column": column} for column in range(columns)]
    return ({"rows": rows.name, **flag, "absent": absent} for flag in flags for absent in (0, 1))

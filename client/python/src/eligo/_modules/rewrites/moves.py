"""Operations that only move values."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eligo._modules.graph import Untranslatable
from eligo._modules.rewrites.table import Table, named


def _along(x: Tensor, dim: int, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change` does to the indexes of that dimension what is to be done to its values."""
    return x.index_select(dim, change(torch.arange(x.shape[dim])))


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return _along(x, dim, lambda indexes: indexes[start:end:step])


def _split(x: Tensor, sizes: Any, dim: int = 0) -> list[Tensor]:
    return [x.index_select(dim, part) for part in torch.arange(x.shape[dim]).split(sizes)]


def _index(x: Tensor, indexes: Sequence[Tensor | None]) -> Tensor:
    given = [(dim, index) for dim, index in enumerate(indexes) if index is not None]
    dim, index = given[0]
    if given[1:] or index.dtype == torch.bool and index.dim() > 1:
        raise Untranslatable("it has indexes for several dimensions; for a mask, use torch.where")
    if (
        dim == 0
        and x.dim() == 2
        and index.dtype == torch.int64
        and isinstance(x, torch.nn.Parameter)
    ):
        return functional.embedding(index, x)
    index = index.nonzero().flatten() if index.dtype == torch.bool else index
    picked = x.index_select(dim, index.flatten() % x.shape[dim])
    return picked.reshape(*x.shape[:dim], *index.shape, *x.shape[dim + 1 :])


def _put(x: Tensor, indexes: Sequence[Tensor | None], value: Tensor, add: bool = False) -> Tensor:
    mask = indexes[-1]
    if add or value.numel() != 1 or len(indexes) != 1 or mask is None or mask.dtype != torch.bool:
        raise Untranslatable("only a number can be assigned, and only by a mask; use torch.where")
    return torch.where(mask.reshape(*mask.shape, *[1] * (x.dim() - mask.dim())), value, x)


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = _along(x, dim, lambda indexes: indexes.flip(0))
    return x


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = _along(x, dim, partial(torch.roll, shifts=shift))
    return x


def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    x = x.reshape(*[1] * (len(repeats) - x.dim()), *x.shape)
    for dim, count in enumerate(repeats):
        x = x.unsqueeze(dim).expand(*x.shape[:dim], count, *x.shape[dim:]).flatten(dim, dim + 1)
    return x


def _pad(x: Tensor, pads: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    for dim, sides in enumerate(zip(pads[::2], pads[1::2], strict=True), 1):
        if sides == (0, 0):
            continue
        # The padding comes from one more index, which holds the value.
        places = torch.arange(x.shape[-dim], dtype=torch.float64)[None]
        fill = x.shape[-dim] if mode == "constant" else None
        places = functional.pad(places, sides, mode, fill)[0].long()
        if mode == "constant":
            x = torch.cat([x, torch.full_like(x.narrow(-dim, 0, 1), value or 0)], -dim)
        x = x.index_select(x.dim() - dim, places)
    return x


def _transpose(x: Tensor, one: int = 0, other: int = -1) -> Tensor:
    axes = list(range(x.dim()))
    axes[one], axes[other] = axes[other], axes[one]
    return x.permute(axes)


REWRITES: Table = {
    **named("transpose t", _transpose),
    "slice": _slice,
    "select": lambda x, dim, index: _slice(x, dim, index, index + 1 or None).squeeze(dim),
    **named("split split_with_sizes unsafe_split", _split),
    "unbind": lambda x, dim=0: [part.squeeze(dim) for part in _split(x, 1, dim)],
    "stack": lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    "index": _index,
    "index_put": _put,
    "flip": _flip,
    "roll": _roll,
    "repeat": _repeat,
    "pad": _pad,
    "tril": lambda x, diagonal=0: x.where(torch.ones(x.shape[-2:]).tril(diagonal) > 0, 0),
    "triu": lambda x, diagonal=0: x.where(torch.ones(x.shape[-2:]).triu(diagonal) > 0, 0),
    "copy": lambda x, source, *_: source.to(x.dtype).expand(x.shape),
    "fill": lambda x, value: torch.as_tensor(value).to(x.dtype).expand(x.shape),
    "zero": torch.zeros_like,
}

"""Sums, extremes and the like, over some dimensions."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from eligo._modules.rewrites.table import Table, indexes_beside, named


def _extreme(sign: int, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    values = x.amax(dim, keepdim) if sign > 0 else x.amin(dim, keepdim)
    return values, indexes_beside(values)


def _variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    centered = x - x.mean(dim, keepdim=True)
    total = (centered * centered).sum(dim, keepdim)
    return total / (x.numel() // total.numel() - (1 if correction is None else correction))


def _norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    if ord in (math.inf, -math.inf):
        return x.abs().amax(dim, keepdim) if ord > 0 else x.abs().amin(dim, keepdim)
    if ord == 0:
        return x.bool().float().sum(dim, keepdim)
    ord = 2 if ord is None else ord
    return ((x if ord == 2 else x.abs()) ** ord).sum(dim, keepdim) ** (1 / ord)


def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    largest = x.amax(dim, keepdim=True).detach().clamp(min=torch.finfo(x.dtype).min)
    return ((x - largest).exp().sum(dim, keepdim=True).log() + largest).sum(dim, keepdim)


REWRITES: Table = {
    "amin": lambda x, dim=(), keepdim=False: -(-x).amax(dim, keepdim),
    "max.dim": partial(_extreme, 1),
    "min.dim": partial(_extreme, -1),
    "max.default": lambda x: x.amax(),
    "min.default": lambda x: x.amin(),
    "var.correction": _variance,
    "std.correction": lambda x, *given, **named: _variance(x, *given, **named).sqrt(),
    **named("linalg_vector_norm norm", _norm),
    "logsumexp": _logsumexp,
    "cumsum": lambda x, dim, **_: (
        x.transpose(dim, -1).float() @ torch.ones(x.shape[dim], x.shape[dim]).triu()
    ).transpose(dim, -1),
    "log_softmax": lambda x, dim, *_: x - _logsumexp(x, dim, keepdim=True),
    "any": lambda x, dim=None, keepdim=False: x.bool().float().sum(dim, keepdim) > 0,
    "all": lambda x, dim=None, keepdim=False: x.logical_not().float().sum(dim, keepdim) < 1,
}

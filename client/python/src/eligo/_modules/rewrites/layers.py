"""Products, norms, pooling and attention."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eligo._modules.graph import Untranslatable
from eligo._modules.rewrites.einsum import einsum
from eligo._modules.rewrites.table import Table, indexes_beside, named

NO_DROPOUT = "dropout is random, so a policy would not repeat; set it to 0, or call module.eval()"


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """Where one is a vector."""
    return (a * b).sum(-1) if b.dim() == 1 else (a[:, None] * b).sum(-2)


def _add_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.add(x if beta == 1 else beta * x, a @ b, alpha=alpha)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is not None:
        return functional.linear(x, weight) + bias
    return x @ weight.t()


def _convolve(function: Any, x: Tensor, weight: Tensor, bias: Tensor, *options: Any) -> Tensor:
    return function(x, weight, None, *options) + bias.reshape(-1, *[1] * (x.dim() - 2))


def _affine(x: Tensor, weight: Any, bias: Any, shape: Sequence[int]) -> Tensor:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _layer_norm(
    x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    return _affine(functional.layer_norm(x, shape, eps=eps), weight, bias, shape)


def _group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    grouped = x.reshape(len(x), groups, -1)
    x = functional.layer_norm(grouped, grouped.shape[-1:], eps=eps).reshape(x.shape)
    return _affine(x, weight, bias, [-1] + [1] * (x.dim() - 2))


def _instance_norm(x: Tensor, weight: Any, bias: Any, mean: Any, *options: Any) -> Tensor:
    if mean is not None:
        raise Untranslatable("it keeps statistics of earlier calls; leave track_running_stats out")
    return _group_norm(x, x.shape[1], weight, bias, eps=options[3])


def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    others = [each for each in range(direction.dim()) if each != dim]
    return direction * (length / direction.norm(2, others, keepdim=True))


def _rms_norm(x: Tensor, shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    square = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    scale = (square + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return _affine(x * scale, weight, None, shape)


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any) -> Any:
    training, _, eps = options[:3]
    if training:
        raise Untranslatable(
            "in training mode it makes each action depend on the other samples; use nn.LayerNorm"
            " or nn.GroupNorm, or call module.eval() to keep its statistics as they are"
        )
    shape = [-1] + [1] * (x.dim() - 2)
    scale = (variance + eps).rsqrt()
    return _affine(_affine(x, scale, -mean * scale, shape), weight, bias, shape)


def _embedding(weight: Tensor, index: Tensor, padding: int = -1, *_: Any) -> Tensor:
    if padding < 0:
        return functional.one_hot(index.long(), len(weight)).float() @ weight
    rows = functional.embedding(index, weight)
    return torch.where((index == padding)[..., None], rows.detach(), rows)


def _adaptive_pool(kind: str, x: Tensor, sizes: Sequence[int]) -> Any:
    for dim, count in enumerate(sizes, -len(sizes)):
        size = x.shape[dim]
        if size % count == 0:
            x = getattr(x.unflatten(dim, (count, -1)), kind)(dim)
            continue
        ends = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        x = torch.cat([getattr(x.narrow(dim, a, b - a), kind)(dim, True) for a, b in ends], dim)
    return x if kind == "mean" else (x, indexes_beside(x))


def _dropout(x: Tensor, share: float, training: bool) -> Tensor:
    if training and share > 0:
        raise Untranslatable(NO_DROPOUT)
    return x.clone()


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout_p > 0:
        raise Untranslatable(NO_DROPOUT)
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    if is_causal:
        attn_mask = torch.ones(query.shape[-2], key.shape[-2]).tril().bool()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf)
    scores, scale = query @ key.mT, query.shape[-1] ** -0.5 if scale is None else scale
    scores = scores * scale if attn_mask is None else torch.add(attn_mask, scores, alpha=scale)
    return scores.softmax(-1) @ value


def _refuse(reason: str) -> Callable[..., Tensor]:
    def refuse(*_: Any, **__: Any) -> Tensor:
        raise Untranslatable(reason)

    return refuse


REWRITES: Table = {
    "matmul": _matmul,
    **named("mm bmm mv dot vdot", torch.matmul),
    **named("addmm baddbmm", _add_product),
    "einsum": einsum,
    "linear": _linear,
    "conv1d": partial(_convolve, torch.conv1d),
    "conv2d": partial(_convolve, torch.conv2d),
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "_weight_norm": _weight_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "embedding": _embedding,
    **named("adaptive_avg_pool1d adaptive_avg_pool2d", partial(_adaptive_pool, "mean")),
    **named("adaptive_max_pool1d adaptive_max_pool2d", partial(_adaptive_pool, "amax")),
    **named("dropout feature_dropout alpha_dropout feature_alpha_dropout", _dropout),
    "scaled_dot_product_attention": _attend,
    **named(
        "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
        _refuse(
            "eligo has no such layer; for a memory, write a model with min_gru, or set env.history"
            " (docs/memory.md)"
        ),
    ),
    **named(
        "_local_scalar_dense equal is_nonzero item nonzero masked_select",
        _refuse(
            "Python would see a value, or a shape, that depends on the observation, and a graph"
            " has no branches; use torch.where"
        ),
    ),
}

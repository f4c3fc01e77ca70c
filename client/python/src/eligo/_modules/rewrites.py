"""Operations of ATen in terms of simpler ones. Each function has its operation's arguments.

Those that PyTorch itself defines in that way need no entry.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from eligo._modules.einsum import einsum
from eligo._modules.graph import Untranslatable

Tensor = torch.Tensor

NO_DROPOUT = "dropout is random, so a policy would not repeat; set it to 0, or call module.eval()"


class Indexes(Tensor):  # type: ignore[misc]
    """Those that `max` and `min` give beside their values. They may only be ignored."""

    __torch_function__ = torch._C._disabled_torch_function_impl


def _real(x: Any) -> Any:
    return x.float() if isinstance(x, Tensor) and x.dtype == torch.bool else x


def _greater(a: Any, b: Any) -> Tensor:
    return _real(a) - _real(b) > 0


def _not(x: Tensor) -> Tensor:
    return 1 - x.bool().float() > 0


def _differs(a: Any, b: Any) -> Tensor:
    return (_real(a) - _real(b)).abs() > 0


def _of_flags(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*operands: Any) -> Tensor:
        if any(torch.as_tensor(each).dtype != torch.bool for each in operands):
            raise Untranslatable("it works on the bits of integers")
        return function(*operands)

    return checked


def _either(a: Any, b: Any) -> Tensor:
    return torch.as_tensor(a).bool().float() + torch.as_tensor(b).bool().float() > 0


def _both(a: Any, b: Any) -> Tensor:
    return torch.as_tensor(a).bool() * torch.as_tensor(b).bool()


def _maximum(a: Any, b: Any) -> Tensor:
    # As PyTorch does, it divides the gradient of a tie.
    return torch.where(_greater(a, b), a, torch.where(_greater(b, a), b, (a + b) / 2))


def _clamp(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    x = x if min is None else torch.where(x < min, min, x)
    return x if max is None else torch.where(x > max, max, x)


def _floor(x: Tensor) -> Tensor:
    return x.trunc() - (x.trunc() > x).float()


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        raise Untranslatable("it rounds a quotient")
    return a * (1 / b if not isinstance(b, Tensor) else b.float().reciprocal())


def _power(x: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, Tensor):
        return (exponent * torch.as_tensor(x).log()).exp()
    if exponent < 0:
        return _power(x, -exponent).reciprocal()
    if exponent == 0.5:
        return x.sqrt()
    if exponent in range(1, 9):
        return math.prod([x] * (int(exponent) - 1), start=x.clone())
    return (exponent * x.log()).exp()


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * functional.elu(input_scale * x))


def _extreme(sign: int, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    values = x.amax(dim, keepdim) if sign > 0 else x.amin(dim, keepdim)
    return values, torch.zeros(values.shape, dtype=torch.int64).as_subclass(Indexes)


def _variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    centered = x - x.mean(dim, keepdim=True)
    total = (centered * centered).sum(dim, keepdim)
    return total / (x.numel() // total.numel() - (1 if correction is None else correction))


def _norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    if ord == math.inf:
        return x.abs().amax(dim, keepdim)
    ord = 2 if ord is None else ord
    return _power(_power(x if ord == 2 else x.abs(), ord).sum(dim, keepdim), 1 / ord)


def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    largest = x.amax(dim, keepdim=True).detach()
    return ((x - largest).exp().sum(dim, keepdim=True).log() + largest).sum(dim, keepdim)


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


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """Where one is a vector."""
    return (a * b).sum(-1) if b.dim() == 1 else (a[:, None] * b).sum(-2)


def _add_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.add(x if beta == 1 else beta * x, a @ b, alpha=alpha)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is not None:
        return functional.linear(x, weight) + bias
    return x @ _transpose(weight)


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


def _one_hot(index: Tensor, count: int = -1) -> Tensor:
    if count < 0:
        raise Untranslatable("its size would depend on the observation; give num_classes")
    return (index[..., None] == torch.arange(count)).long()


def _embedding(weight: Tensor, index: Tensor, padding: int = -1, *_: Any) -> Tensor:
    if padding < 0:
        return _one_hot(index, len(weight)).float() @ weight
    rows = functional.embedding(index, weight)
    return torch.where((index == padding)[..., None], rows.detach(), rows)


def _adaptive_pool(kind: str, x: Tensor, sizes: Sequence[int]) -> Any:
    for dim, count in enumerate(sizes, -len(sizes)):
        size = x.shape[dim]
        if size % count == 0:
            x = getattr(x.unflatten(dim, (count, -1)), kind)(dim)
            continue
        ends = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        x = torch.cat([getattr(_slice(x, dim, *end), kind)(dim, True) for end in ends], dim)
    return x if kind == "mean" else (x, torch.zeros(x.shape).long().as_subclass(Indexes))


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


def _nan_to_num(x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    most = torch.finfo(x.dtype).max
    known = _either(x > -1, x < 1)
    x = torch.where(x > most, most if posinf is None else posinf, x)
    x = torch.where(x < -most, -most if neginf is None else neginf, x)
    return torch.where(known, x, nan or 0)


def _refuse(reason: str) -> Callable[..., Tensor]:
    def refuse(*_: Any, **__: Any) -> Tensor:
        raise Untranslatable(reason)

    return refuse


def _named(names: str, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), function)


REWRITES: dict[str, Callable[..., Any]] = {
    # Arithmetic.
    "add": _either,
    "rsub": lambda x, other, alpha=1: x * -alpha + other,
    "neg": lambda x: x * -1,
    "div": _divide,
    "pow": _power,
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "log1p": lambda x: (x + 1).log(),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "expm1": lambda x: x.exp() - 1,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    **_named("sign sgn", lambda x: (x > 0).float() - (x < 0).float()),
    "addcmul": lambda x, a, b, value=1: torch.add(x, a * b, alpha=value),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(-a, -b),
    "clamp": _clamp,
    "clamp_min": lambda x, bound: x.clamp(min=bound),
    "clamp_max": lambda x, bound: x.clamp(max=bound),
    "nan_to_num": _nan_to_num,
    # Activations.
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "gelu": lambda x, **_: x * (1.5957691216057308 * (x + 0.044715 * x**3)).sigmoid(),
    **_named("leaky_relu _prelu_kernel", lambda x, slope: torch.where(x > 0, x, slope * x)),
    "softplus": lambda x, beta, *_: functional.softplus(beta * x) / beta,
    "mish": lambda x: x * functional.softplus(x).tanh(),
    "log_sigmoid": lambda x: -functional.softplus(-x),
    "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
    "hardsigmoid": lambda x: (x / 6 + 0.5).clamp(0, 1),
    "hardswish": lambda x: x * functional.hardsigmoid(x),
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
    "log_softmax": lambda x, dim, *_: x - _logsumexp(x, dim, keepdim=True),
    # Comparisons and flags.
    "gt": _greater,
    "lt": lambda a, b: _greater(b, a),
    "ge": lambda a, b: _not(_greater(b, a)),
    "le": lambda a, b: _not(_greater(a, b)),
    "ne": _differs,
    "eq": lambda a, b: _not(_differs(a, b)),
    "isinf": lambda x: x.abs() > torch.finfo(x.dtype).max,
    "isnan": lambda x: _not(_either(x > -1, x < 1)),
    "logical_not": _not,
    "logical_and": _both,
    "logical_or": _either,
    "logical_xor": lambda a, b: _differs(a.bool(), b.bool()),
    "bitwise_not": _of_flags(_not),
    "bitwise_and": _of_flags(_both),
    "bitwise_or": _of_flags(_either),
    "bitwise_xor": _of_flags(_differs),
    "any": lambda x, dim=None, keepdim=False: x.bool().float().sum(dim, keepdim) > 0,
    "all": lambda x, dim=None, keepdim=False: _not(_not(x).float().sum(dim, keepdim) > 0),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x).to(x.dtype),
    "one_hot": _one_hot,
    # Reductions.
    "amin": lambda x, dim=(), keepdim=False: -(-x).amax(dim, keepdim),
    "max.dim": partial(_extreme, 1),
    "min.dim": partial(_extreme, -1),
    "max.default": lambda x: x.amax(),
    "min.default": lambda x: x.amin(),
    "var.correction": _variance,
    "std.correction": lambda x, *given, **named: _variance(x, *given, **named).sqrt(),
    **_named("linalg_vector_norm norm", _norm),
    "logsumexp": _logsumexp,
    "cumsum": lambda x, dim, **_: (
        x.transpose(dim, -1).float() @ torch.ones(x.shape[dim], x.shape[dim]).triu()
    ).transpose(dim, -1),
    # Moving values.
    **_named("transpose t", _transpose),
    "slice": _slice,
    "select": lambda x, dim, index: _slice(x, dim, index, index + 1 or None).squeeze(dim),
    **_named("split split_with_sizes unsafe_split", _split),
    "unbind": lambda x, dim=0: [part.squeeze(dim) for part in _split(x, 1, dim)],
    "stack": lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    "index": _index,
    "index_put": _put,
    "flip": _flip,
    "roll": _roll,
    "repeat": _repeat,
    "pad": _pad,
    "copy": lambda x, source, *_: source.to(x.dtype).expand(x.shape),
    "fill": lambda x, value: torch.as_tensor(value).to(x.dtype).expand(x.shape),
    "zero": torch.zeros_like,
    # Layers.
    "matmul": _matmul,
    **_named("mm bmm mv dot", torch.matmul),
    **_named("addmm baddbmm", _add_product),
    "einsum": einsum,
    "linear": _linear,
    "conv1d": partial(_convolve, torch.conv1d),
    "conv2d": partial(_convolve, torch.conv2d),
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "embedding": _embedding,
    **_named("adaptive_avg_pool1d adaptive_avg_pool2d", partial(_adaptive_pool, "mean")),
    **_named("adaptive_max_pool1d adaptive_max_pool2d", partial(_adaptive_pool, "amax")),
    **_named("dropout feature_dropout alpha_dropout feature_alpha_dropout", _dropout),
    "scaled_dot_product_attention": _attend,
    **_named(
        "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
        _refuse(
            "eligo has no such layer; for a memory, write a model with min_gru, or set env.history"
            " (docs/memory.md)"
        ),
    ),
    **_named(
        "_local_scalar_dense equal is_nonzero item nonzero masked_select",
        _refuse(
            "Python would see a value, or a shape, that depends on the observation, and a graph"
            " has no branches; use torch.where"
        ),
    ),
}

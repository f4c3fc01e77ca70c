"""The operations of ATen that become nodes. `rewrites` expresses the others in these.

Each function takes the tracer, the result that PyTorch gave, and the operation's own arguments. It
returns NotImplemented to leave the case to a rewrite.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from eligo._modules.graph import MIXES_SAMPLES, Place, Untranslatable, Value, resized

if TYPE_CHECKING:
    from eligo._modules.tracer import Tracer


def _elementwise(kind: str, *defaults: Any) -> Callable[..., Any]:
    """It applies only where the operation's further arguments have those values."""

    def translate(t: "Tracer", _: Tensor, x: Tensor, *given: Any, **named: Any) -> Any:
        if any(a != b for a, b in zip((*given, *named.values()), defaults, strict=False)):
            return NotImplemented
        return t.graph.apply(kind, t.value(x))

    return translate


def _reshape(t: "Tracer", out: Tensor, x: Tensor, *_: Any, **__: Any) -> Value:
    if out.dtype != x.dtype:
        raise Untranslatable("it reads a number's bits as another type")
    return t.graph.reshape(t.value(x), out.shape)


def _cast(t: "Tracer", out: Tensor, x: Tensor, **_: Any) -> Value:
    value = t.value(x)
    if out.dtype == torch.bool != x.dtype:
        return t.graph.apply("positive", t.graph.apply("abs", value))
    drops_fraction = x.is_floating_point() and not out.is_floating_point()
    return t.graph.apply("trunc", value) if drops_fraction else value


def _expand(t: "Tracer", out: Tensor, x: Tensor, *_: Any, **__: Any) -> Value:
    value, batch = t.value(x), t.graph.batch
    grown = [a for a in range(-out.dim(), 0) if -a > x.dim() or x.shape[a] != out.shape[a]]
    shape = list(out.shape)
    place = value.place or next((Place(a) for a in grown if shape[a] % batch == 0), None)
    if place:
        shape[place.axis] //= batch
    if math.prod(shape) == math.prod(value.shape):
        return Value(value.node, tuple(shape), place)
    zeros = torch.zeros([size if a in grown else 1 for a, size in enumerate(shape, -len(shape))])
    spread = Value(t.graph.constant(zeros), tuple(zeros.shape), place)
    return t.graph.broadcast("add", [replace(value, place=place), spread])


def _add(sign: int, t: "Tracer", out: Tensor, a: Any, b: Any, alpha: float = 1) -> Any:
    if out.dtype == torch.bool:
        return NotImplemented
    operands = [t.operand(a), t.operand(b)]
    if sign * alpha == 1:
        return t.graph.broadcast("add", operands)
    return t.graph.broadcast("weighted_sum", operands, {"weights": [1, sign * alpha]})


def _multiply(t: "Tracer", out: Tensor, a: Any, b: Any) -> Value:
    operands = [t.operand(a), t.operand(b)]
    for value, factor in (operands, operands[::-1]):
        if isinstance(value, Value) and not isinstance(factor, Value):
            number = torch.as_tensor(factor, dtype=torch.float64)
            if number.numel() == 1 and number.isfinite():
                scaled = t.graph.apply("weighted_sum", value, {"weights": [number.item()]})
                return t.graph.reshape(scaled, out.shape)
    return t.graph.broadcast("multiply", operands)


def _is_positive(t: "Tracer", _: Tensor, x: Tensor, bound: Any) -> Any:
    if isinstance(bound, Tensor) or bound != 0:
        return NotImplemented
    return t.graph.apply("positive", t.value(x))


def _clamp(t: "Tracer", _: Tensor, x: Tensor, min: Any = None, max: Any = None) -> Any:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        return NotImplemented
    given = {"min": min, "max": max}
    bounds = {key: float(b) for key, b in given.items() if b is not None and math.isfinite(b)}
    return t.graph.apply("clamp", t.value(x), bounds) if bounds else t.value(x)


def _index_select(t: "Tracer", _: Tensor, x: Tensor, dim: int, index: Tensor) -> Value:
    if t.is_traced(index):
        raise Untranslatable(
            "its indexes depend on the observation; use nn.Embedding, or multiply by a one-hot"
        )
    return t.graph.take(t.value(x), dim, index.flatten().tolist())


def _cat(t: "Tracer", _: Tensor, parts: Sequence[Tensor], dim: int = 0) -> Value:
    return t.graph.concat([t.operand(part) for part in parts if part.numel() > 0], dim)


def _reduce(
    kind: str, t: "Tracer", out: Tensor, x: Tensor, dim: Any = None, *_: Any, **__: Any
) -> Value:
    value, dims = t.value(x), list(dim or range(x.dim()))
    node, axes = t.graph.squeezed(value, *dims)
    shape, stored = value.shape, t.graph.shapes[node]
    for own, axis in zip(dims, axes, strict=True):
        shape, stored = resized(shape, own, 1), resized(stored, axis, 1)
    node = t.graph.add(kind, [node], stored, {"axes": axes, "keep_axes": True})
    return t.graph.reshape(Value(node, shape, value.place), out.shape)


def _softmax(t: "Tracer", _: Tensor, x: Tensor, dim: int, *__: Any, **___: Any) -> Value:
    value = t.value(x)
    node, (axis,) = t.graph.squeezed(value, dim)
    return replace(value, node=t.graph.add("softmax", [node], t.graph.shapes[node], {"axis": axis}))


def _matmul(t: "Tracer", out: Tensor, a: Tensor, b: Tensor) -> Any:
    if a.dim() < 2 or b.dim() < 2:
        return NotImplemented
    left, right = t.operand(a), t.operand(b)
    places = [each.place if isinstance(each, Value) else None for each in (left, right)]
    place: Place | None
    if any(each and each.axis >= -2 for each in places):
        # The batch may be among the rows, as in x @ weight, if the right is the same for all.
        if places[1] or not places[0] or places[0].axis == -1:
            raise Untranslatable(MIXES_SAMPLES)
        values, place = [t.value(a), *t.graph.together([right])[0]], places[0]
    else:
        values, place = t.graph.together([left, right])
    stack = tuple(torch.broadcast_shapes(*(value.shape[:-2] for value in values)))
    shape = (*stack, values[0].shape[-2], values[1].shape[-1])
    kept = [axis for axis in range(-len(shape), 0) if shape[axis] > 1 or axis >= -2]
    inputs = [t.graph.shaped(v, (v.shape[i] for i in kept if -i <= len(v.shape))) for v in values]
    return Value(t.graph.add("matmul", inputs, tuple(shape[i] for i in kept)), shape, place)


def _linear(t: "Tracer", _: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if not t.weights.can_own(weight, bias) or not t.is_traced(x) or weight.dim() != 2:
        return NotImplemented
    value, size = t.value(x), len(weight)
    node, _axes = t.graph.squeezed(value, -1)
    stored = resized(t.graph.shapes[node], -1, size)
    attributes = {"size": size, "bias": bias is not None}
    node = t.weights.layer("linear", node, stored, attributes, weight, bias)
    return Value(node, resized(value.shape, -1, size), value.place)


def _layer_norm(
    t: "Tracer",
    _: Tensor,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *__: Any,
) -> Any:
    affine = weight is not None or bias is not None
    if affine and (bias is None or not t.weights.can_own(weight, bias) or not t.is_traced(x)):
        return NotImplemented
    value = t.value(x)
    node, _axes = t.graph.squeezed(value, *range(-len(shape), 0))
    stored = t.graph.shapes[node]
    attributes = {"axes": len(shape), "affine": affine, "epsilon": max(eps, 1e-30)}
    if weight is None:
        return replace(value, node=t.graph.add("layer_norm", [node], stored, attributes))
    return replace(
        value, node=t.weights.layer("layer_norm", node, stored, attributes, weight, bias)
    )


def _embedding(
    t: "Tracer", _: Tensor, weight: Tensor, index: Tensor, padding: int = -1, *options: bool
) -> Any:
    if options and options[0]:
        raise Untranslatable("scale_grad_by_freq depends on the other samples; leave it out")
    if padding >= 0 or not t.weights.can_own(weight) or not t.is_traced(index):
        return NotImplemented
    value, (count, size) = t.value(index), weight.shape
    node, _axes = t.graph.squeezed(value)
    stored = (*t.graph.shapes[node], size)
    node = t.weights.layer("embedding", node, stored, {"count": count, "size": size}, weight)
    place = value.place and replace(value.place, axis=value.place.axis - 1)
    return Value(node, (*value.shape, size), place)


def _pair(given: Any, rank: int, height: int) -> list[int]:
    """For an operation on one or two axes, as on two. With one, the image is that high."""
    sizes = [given] if isinstance(given, int) else list(given)
    return [height, *sizes] if rank == 1 else (sizes * 2)[:2]


def _images(t: "Tracer", x: Tensor, rank: int) -> Value:
    value = t.value(x)
    if value.place and (value.place.axis != -x.dim() or x.dim() < rank + 1):
        raise Untranslatable(MIXES_SAMPLES)
    return value


def _convolve(
    rank: int,
    t: "Tracer",
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    if groups != 1 or _pair(dilation, rank, 1) != [1, 1]:
        raise Untranslatable("a convolution must have groups=1 and dilation=1")
    if not t.weights.can_own(weight) or not t.is_traced(x) or x.dim() != rank + 2:
        raise Untranslatable(
            "a convolution must take a batch of results, and its weight must be a parameter that"
            " nothing else uses"
        )
    if not t.weights.can_own(weight, bias):
        return NotImplemented
    value = _images(t, x, rank)
    attributes = {
        "channels": len(weight),
        "kernel": _pair(weight.shape[2:], rank, 1),
        "stride": _pair(stride, rank, 1),
        "padding": padding if isinstance(padding, str) else _pair(padding, rank, 0),
        "bias": bias is not None,
    }
    # A sample may have several images, as when its frames have joined the batch.
    count, results = value.shape[0], []
    for index in range(count):
        image = t.graph.take(replace(value, place=None), 0, [index])
        node = t.graph.shaped(image, (x.shape[1], *_pair(x.shape[2:], rank, 1)))
        stored = (len(weight), *_pair(out.shape[2:], rank, 1))
        node = t.weights.layer("conv2d", node, stored, attributes, weight, bias)
        results.append(Value(node, (1, *out.shape[1:]), None))
    return replace(t.graph.concat(results, 0) if count > 1 else results[0], place=value.place)


def _pool(
    kind: str,
    rank: int,
    t: "Tracer",
    out: Tensor,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    *options: Any,
) -> Value:
    window = {
        "kernel": _pair(kernel, rank, 1),
        "stride": _pair(stride or kernel, rank, 1),
        "padding": _pair(padding, rank, 0),
    }
    sides, results = _pair(x.shape[-rank:], rank, 1), _pair(out.shape[-rank:], rank, 1)
    plain = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(sides, *window.values(), strict=True)]
    if kind == "max_pool2d":
        usual = not options or _pair(options[0], rank, 1) == [1, 1]
    else:
        usual = not options[2:] and (all(options[1:]) or window["padding"] == [0, 0])
    if results != plain or not usual:
        raise Untranslatable(
            "pooling must keep the defaults of dilation, ceil_mode, count_include_pad and"
            " divisor_override"
        )
    value = _images(t, x, rank)
    channels = math.prod(value.shape[:-rank])
    node = t.graph.shaped(value, (channels, *sides))
    node = t.graph.add(kind, [node], (channels, *results), window)
    return Value(node, (*value.shape[:-rank], *out.shape[-rank:]), value.place)


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{
        kind: _elementwise(kind)
        for kind in "abs detach exp log reciprocal relu sigmoid silu sqrt tanh trunc".split()  # noqa: SIM905
    },
    "elu": _elementwise("elu", 1, 1, 1),
    "gelu": _elementwise("gelu", "none"),
    "leaky_relu": _elementwise("leaky_relu", 0.01),
    "softplus": _elementwise("softplus", 1),
    **dict.fromkeys(
        ["_reshape_alias", "_unsafe_view", "alias", "clone", "squeeze", "unsqueeze", "view"],
        _reshape,
    ),
    "_to_copy": _cast,
    "expand": _expand,
    "permute": lambda t, _, x, dims: t.graph.permute(t.value(x), dims),
    "add": partial(_add, 1),
    "sub": partial(_add, -1),
    "mul": _multiply,
    "where.self": lambda t, _, *given: t.graph.broadcast("where", list(map(t.operand, given))),
    "gt": _is_positive,
    "clamp": _clamp,
    "index_select": _index_select,
    "cat": _cat,
    "sum": partial(_reduce, "sum"),
    "mean": partial(_reduce, "mean"),
    "amax": partial(_reduce, "max"),
    "softmax": _softmax,
    "matmul": _matmul,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "embedding": _embedding,
    **{f"conv{rank}d": partial(_convolve, rank) for rank in (1, 2)},
    **{
        f"{kind}_pool{rank}d": partial(_pool, f"{kind}_pool2d", rank)
        for kind in ("max", "avg")
        for rank in (1, 2)
    },
}

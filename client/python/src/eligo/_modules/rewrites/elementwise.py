"""Functions of each value by itself."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eligo._modules.graph import Untranslatable
from eligo._modules.rewrites.table import Table, named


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
    if isinstance(b, Tensor):
        return a * b.float().reciprocal()
    return a * (1 / b if b else math.inf)


def _power(x: Any, exponent: Any) -> Tensor:
    if not isinstance(x, Tensor) and x > 0:
        return (exponent * math.log(x)).exp()
    if not isinstance(exponent, Tensor):
        if exponent < 0:
            return _power(x, -exponent).reciprocal()
        if exponent == 0.5:
            return x.sqrt()
        if exponent in range(1, 9):
            return math.prod([x] * (int(exponent) - 1), start=x.clone())
    x, exponent = torch.as_tensor(x).float(), torch.as_tensor(exponent).float()
    # The logarithm must see neither a 0 nor the sign of a base whose power is real.
    zero, whole = (x == 0) & (exponent >= 0), exponent == exponent.trunc()
    size = (exponent * torch.where(zero, 1, torch.where(whole, x.abs(), x)).log()).exp()
    negative = (x < 0) & (exponent / 2 != (exponent / 2).trunc())
    at_zero = x * (exponent == 1) + (exponent == 0)
    return torch.where(zero, at_zero, torch.where(negative, -size, size))


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    expm1 = functional.elu if input_scale > 0 else torch.expm1  # Neither overflows where x > 0.
    return scale * torch.where(x > 0, x, alpha * expm1(input_scale * x))


def _nan_to_num(x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    most = torch.finfo(x.dtype).max
    known = _either(x > -1, x < 1)
    x = torch.where(x > most, most if posinf is None else posinf, x)
    x = torch.where(x < -most, -most if neginf is None else neginf, x)
    return torch.where(known, x, nan or 0)


def _one_hot(index: Tensor, count: int = -1) -> Tensor:
    if count < 0:
        raise Untranslatable("its size would depend on the observation; give num_classes")
    return (index[..., None] == torch.arange(count)).long()


REWRITES: Table = {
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
    **named("sign sgn", lambda x: (x > 0).float() - (x < 0).float()),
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
    **named("leaky_relu _prelu_kernel", lambda x, slope: torch.where(x > 0, x, slope * x)),
    "softplus": lambda x, beta, *_: functional.softplus(beta * x) / beta,
    "mish": lambda x: x * functional.softplus(x).tanh(),
    "log_sigmoid": lambda x: -functional.softplus(-x),
    "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
    "hardsigmoid": lambda x: (x / 6 + 0.5).clamp(0, 1),
    "hardswish": lambda x: x * functional.hardsigmoid(x),
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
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
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x).to(x.dtype),
    "one_hot": _one_hot,
}

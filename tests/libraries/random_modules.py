"""Random modules, each a chain of steps on a tensor [batch, rows, features]."""

import math
import random

import torch
from observed import reals
from torch import nn
from torch.nn import functional as F

ACTIVATIONS = [
    *(nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.ELU, nn.SiLU, nn.Softplus, nn.Mish, nn.SELU),
    *(nn.CELU, nn.LeakyReLU, nn.PReLU, nn.ReLU6, nn.Hardswish, nn.Softsign, nn.LogSigmoid),
    lambda: nn.GELU("tanh"),
    lambda: nn.LeakyReLU(0.2, inplace=True),
    lambda: nn.Softplus(2),
    lambda: nn.Softmax(1),
    lambda: nn.LogSoftmax(-1),
]

FUNCTIONS = [
    lambda x: 1 - x / 3,
    lambda x: x / (2 + x.abs()),
    lambda x: (9 * x * x + 1).sqrt() - (x**2 + 2).log(),
    lambda x: x.clamp(-0.7, 0.9).exp(),
    lambda x: torch.where(x > 0.1, x, 0.5 * x.flip(1)),
    lambda x: torch.maximum(x, x.roll(1, 2)),
    lambda x: x * ((x >= -0.2) & (x < 0.6) | ~(x <= 1)) + x,
    lambda x: x - x.mean(1, keepdim=True) / 2,
    lambda x: x + x.amax(-1, keepdim=True) - x.min(1).values[:, None],
    lambda x: x / (x.var(-1, keepdim=True, unbiased=False) + 1),
    lambda x: F.normalize(x + 3, dim=-1),
    lambda x: x + x.logsumexp(1, keepdim=True),
    lambda x: x.transpose(1, 2),
    lambda x: x.cumsum(1),
    lambda x: x.reshape(len(x), x.shape[2], -1),
    lambda x: x.reshape(-1, x.shape[2]).tanh().view_as(x),
    lambda x: torch.cat([x, x[:, :1] * 2], 1),
    lambda x: torch.stack(x.unbind(1)[::-1], 2),
    lambda x: torch.cat(x.chunk(2, -1)[::-1], -1),
    lambda x: x[:, [0, -1, 0]],
    lambda x: F.pad(x, (1, 2), value=0.5),
    lambda x: F.pad(x, (1, 1), "replicate"),
    lambda x: x.repeat(1, 2, 1)[:, 1:],
    lambda x: x @ x.mT / x.shape[2],
    lambda x: torch.einsum("bnd,bne->bde", x, x.sigmoid()) / x.shape[1],
    lambda x: torch.einsum("...nd,...nd->...n", x, x.tanh())[..., None] + x,
    lambda x: F.scaled_dot_product_attention(x, x.tanh(), x, is_causal=True),
    lambda x: F.max_pool1d(x, 3, 2, 1),
    lambda x: F.avg_pool2d(x[:, None], 3, 1, 1)[:, 0],
    lambda x: F.adaptive_avg_pool1d(x, 3),
    lambda x: x + torch.linspace(0, 1, x.shape[2]) + x.new_ones(len(x), 1, 1),
    lambda x: x + x.sign() + (2 * x).floor(),
]


class Step(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function = function
        self.parts = nn.ParameterList(parts) if torch.is_tensor(parts[0]) else nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def layer(draw, rows, features):
    size = draw.randint(2, 20)
    weight = nn.Parameter(torch.randn(features, size) / math.sqrt(features))
    scale = nn.Parameter(torch.randn(rows, 1))
    square = nn.Linear(features, features)
    return draw.choice(
        [
            nn.Linear(features, size, bias=draw.random() < 0.7),
            nn.Linear(features, size).requires_grad_(False),
            nn.Conv1d(rows, size, 3, draw.randint(1, 2), 1),
            Step(lambda x, conv: conv(x[:, None]).mean(1), nn.Conv2d(1, 3, (2, 3), padding=1)),
            nn.LayerNorm([rows, features], 0.1) if rows > 2 else nn.GroupNorm(1, rows, 0.1),
            Step(lambda x, w: x @ w, weight),
            Step(lambda x, s: x * s + s, scale),
            Step(lambda x, twice: x + twice(twice(x).tanh()), square),
            Step(lambda x, a: a(x, x, x)[0], nn.MultiheadAttention(features, 1, batch_first=True)),
        ]
    )


def spread(x):
    """How much of the values differs from one sample to the next."""
    return float((x - x.mean(0)).norm() / x.norm())


def standardizing(x):
    mean, deviation = x.mean(0), (x - x.mean(0)).std()
    return Step(lambda x, _: (x - mean) / deviation, nn.Identity())


def chain(draw, seed, x):
    module = nn.Sequential(nn.Linear(x.shape[2], draw.randint(2, 18)))
    # Each function comes once in any so many seeds.
    chosen = [FUNCTIONS[seed % len(FUNCTIONS)], *draw.sample(FUNCTIONS, 2)]
    for place, function in enumerate(chosen):
        module.append(Step(lambda x, _, function=function: function(x), nn.Identity()))
        module.append(layer(draw, *module(x).shape[1:]))
        module.append(ACTIVATIONS[(seed + 3 * place) % len(ACTIVATIONS)]())
        module.append(standardizing(module(x)))
    return module


@torch.no_grad()
def random_module(seed):
    """With its observation space. Every step of it keeps the samples apart.

    Most chains soon give nearly the same values for every sample. A function then takes only one
    branch, early gradients vanish, and what is left to compare is float32's rounding, which puts
    even PyTorch's own result 1e-5 from the true one.
    """
    draw = random.Random(seed)
    torch.manual_seed(seed)
    for _ in range(100):
        x = torch.randn(64, draw.randint(2, 6), draw.randint(2, 18))
        module = chain(draw, seed, x)
        if all(spread(module[: last + 1](x)) > 0.1 for last in range(len(module))):
            return module, reals(*x.shape[1:])
    raise AssertionError("every chain collapsed")

"""Networks of the kinds that Stable-Baselines3, CleanRL and rsl_rl describe, written anew."""

import torch
from gymnasium import spaces
from networks import Function, Impala, nature
from observed import pixels, reals
from torch import nn


def mlp(sizes, activation):
    pairs = zip(sizes, sizes[1:], strict=False)
    return nn.Sequential(*(part for pair in pairs for part in (nn.Linear(*pair), activation())))


def orthogonal(module):
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, 2**0.5)
            nn.init.zeros_(layer.bias)
    return module


def by_key(m, observation):
    return torch.cat([part(observation[key]) for key, part in m.parts.items()], dim=1)


def combined():
    image = nn.Sequential(nn.MaxPool2d(4), nn.Flatten())
    return Function(by_key, parts=nn.ModuleDict({"image": image, "vector": nn.Linear(5, 16)}))


def two_networks(sizes, activation):
    actor, critic = mlp(sizes, activation), mlp(sizes, activation)
    return Function(lambda m, x: (m.actor(x), m.critic(x)), actor=actor, critic=critic)


def scaled_nature():
    network = nature()
    network(torch.zeros(1, 4, 36, 36))
    return Function(lambda m, x: m.network(x / 255.0), network=orthogonal(network))


def with_memory(memory):
    return Function(lambda m, x: m.memory(x[None])[0].squeeze(0), memory=memory)


class RunningNormalizer(nn.Module):
    """While it is in training mode, each batch moves its statistics."""

    def __init__(self, size):
        super().__init__()
        self.register_buffer("mean", torch.zeros(1, size))
        self.register_buffer("deviation", torch.ones(1, size))

    def forward(self, x):
        if self.training:
            self.mean += 0.01 * (x.mean(0, keepdim=True) - self.mean)
        return (x - self.mean) / (self.deviation + 1e-2)


def normalized():
    return nn.Sequential(RunningNormalizer(9), mlp([9, 64, 32], nn.ELU))


def pooled_convolutions(norm):
    layers = [nn.Conv2d(1, 8, 3, padding=1), norm, nn.ELU()]
    return nn.Sequential(*layers, nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


IMAGE_AND_VECTOR = spaces.Dict({"image": pixels(1, 16, 16), "vector": reals(5)})

# By name: how to make it, its space, and how its refusal begins if it has one.
EXTRACTORS = {
    "SB3, flatten": (nn.Flatten, reals(3, 2), None),
    "SB3, Nature": (nature, pixels(4, 36, 36), None),
    "SB3, combined": (combined, IMAGE_AND_VECTOR, None),
    "SB3, two networks": (lambda: two_networks([9, 64], nn.ReLU), reals(9), None),
    "CleanRL, MLP": (lambda: orthogonal(two_networks([9, 64, 64], nn.Tanh)), reals(9), None),
    "CleanRL, Atari": (scaled_nature, pixels(4, 36, 36), None),
    "CleanRL, Procgen": (Impala, pixels(32, 32, 3), None),
    "CleanRL, LSTM": (lambda: with_memory(nn.LSTM(9, 8)), reals(9), "lstm in .*'memory'.*min_gru"),
    "rsl_rl, MLP": (lambda: two_networks([9, 256, 256, 256], nn.ELU), reals(9), None),
    "rsl_rl, GRU": (lambda: with_memory(nn.GRU(9, 8)), reals(9), "gru in .*'memory'.*min_gru"),
    "rsl_rl, normaliser": (normalized, reals(9), r"mean in the submodule '0' \(RunningNormalizer"),
    "rsl_rl, fixed normaliser": (lambda: normalized().eval(), reals(9), None),
    "rsl_rl, CNN": (lambda: pooled_convolutions(nn.LayerNorm([8, 9, 9])), reals(1, 9, 9), None),
    "rsl_rl, CNN with batch norm": (
        lambda: Function(lambda m, x: m.cnn(x), cnn=pooled_convolutions(nn.BatchNorm2d(8))),
        reals(1, 9, 9),
        "batch_norm in the submodule 'cnn.1'",
    ),
}

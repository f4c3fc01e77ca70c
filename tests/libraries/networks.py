"""Modules as users write them, each with the observation space that it is for."""

import math

import numpy as np
import torch
from gymnasium import spaces
from observed import Crowd, pixels, reals
from torch import nn
from torch.nn import functional as F

ENTITIES = Crowd.observation_space


class Function(nn.Module):
    """`forward(self, observation)`, with these submodules and parameters."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, observation):
        return self.function(self, observation)


def elu(inputs=7):
    return nn.Sequential(nn.Linear(inputs, 48), nn.ELU(), nn.Linear(48, 24), nn.ELU())


def nature(channels=4):
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(512), nn.ReLU()),
    )


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        y = self.second(F.relu(self.first(F.relu(x)), inplace=True))
        y += x
        return y


class Impala(nn.Module):
    """It takes its channels last, and scales the pixels itself."""

    def __init__(self):
        super().__init__()
        layers = []
        for before, after in ((3, 16), (16, 32), (32, 32)):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
            layers += [Residual(after), Residual(after)]
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.ReLU(), nn.Linear(512, 256), nn.ReLU())

    def forward(self, image):
        return self.body(image.permute(0, 3, 1, 2) / 255.0)


class ImageAndVector(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict(
            {
                "image": nn.Sequential(
                    nn.AvgPool2d(2), nn.Conv2d(1, 4, 3), nn.SiLU(), nn.Flatten()
                ),
                "mode": nn.Identity(),
                "vector": nn.Linear(5, 16),
            }
        )

    def forward(self, observation):
        return torch.cat([part(observation[key]) for key, part in self.parts.items()], dim=1)


class DeepSets(nn.Module):
    def __init__(self, features=5):
        super().__init__()
        self.each = nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 32))
        self.whole = nn.Sequential(nn.Linear(64, 32), nn.Tanh())

    def forward(self, observation):
        rows, present = self.each(observation["rows"]), observation["present"].unsqueeze(-1)
        mean = (rows * present).sum(1) / present.sum(1).clamp(min=1)
        largest = rows.masked_fill(present == 0, -math.inf).max(dim=1).values
        return self.whole(torch.cat([mean, torch.where(present.bool().any(1), largest, 0)], -1))


class Transformer(nn.Module):
    def __init__(self, features=5, width=32, **options):
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.summary = nn.Parameter(torch.zeros(1, 1, width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, batch_first=True, **options)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, observation):
        rows = self.embed(observation["rows"])
        rows = torch.cat([self.summary.expand(len(rows), -1, -1), rows], dim=1)
        absent = F.pad(observation["present"] == 0, (1, 0))
        return self.encoder(rows, src_key_padding_mask=absent)[:, 0]


class Pooling(nn.Module):
    """Attention by a learned query, with the sequence first."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(5, 8)
        self.query = nn.Parameter(torch.randn(2, 1, 8))
        self.attention = nn.MultiheadAttention(8, 2)

    def forward(self, observation):
        rows = self.embed(observation["rows"]).transpose(0, 1)
        absent = ~observation["present"].bool()
        absent[:, 0] = False
        query = self.query.repeat(1, rows.size(1), 1)
        pooled, weights = self.attention(query, rows, rows, key_padding_mask=absent)
        return pooled.permute(1, 0, 2).flatten(1), weights


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(9, 8, padding_idx=0)
        self.places = nn.Embedding(5, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.register_buffer("later", nn.Transformer.generate_square_subsequent_mask(5))
        self.eval()

    def forward(self, tokens):
        x = self.tokens(tokens.long()) + self.places(torch.arange(5))
        return self.layer(x, src_mask=self.later)[:, -1]


class SharedAndFrozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(7, 12).requires_grad_(False)
        self.twice = nn.Linear(12, 12)
        self.alias = self.twice
        self.tied, self.half_frozen = nn.Linear(12, 6), nn.Linear(12, 12)
        self.half_frozen.weight.requires_grad_(False)
        self.norm = nn.BatchNorm1d(12).eval()
        self.norm.running_mean += 0.3
        self.unused = nn.Linear(3, 3)

    def forward(self, x):
        x = self.alias(self.twice(self.frozen(x).tanh()).tanh())
        x = self.norm(self.half_frozen(x))
        with torch.no_grad():
            target = self.twice(x)
        return self.tied(x).sigmoid() @ self.tied.weight + target, x.detach() * x


def other_norms():
    linear = nn.utils.parametrizations.weight_norm(nn.Linear(7, 5))
    norm = nn.InstanceNorm1d(3, affine=True)
    return Function(lambda m, x: m.linear(m.norm(x)).tril(1).triu(-1), linear=linear, norm=norm)


def frames(m, x):
    each = m.conv(x.flatten(0, 1)[:, None]).flatten(1)
    return m.time(each.view(len(x), 3, -1).transpose(1, 2))


def written_in_place(m, x):
    out = torch.zeros(len(x), 9)
    out[:, :4] = m.linear(x)
    out[:, 2:6] += x[:, ::2]
    x = x.clone()
    x[x > 0.5] = 0.25
    x[:, 1].mul_(3)
    return torch.cat([out, x], 1)


# By name: how to make it, and its space.
NETWORKS = {
    "elu": (elu, reals(7)),
    "nature": (nature, pixels(4, 84, 84)),
    "impala": (Impala, pixels(32, 32, 3)),
    "image and vector": (
        ImageAndVector,
        spaces.Dict({"image": pixels(1, 12, 10), "mode": spaces.Discrete(3), "vector": reals(5)}),
    ),
    "deep sets": (DeepSets, ENTITIES),
    "transformer": (Transformer, ENTITIES),
    "transformer, norm first": (lambda: Transformer(norm_first=True).eval(), ENTITIES),
    "pooling by attention": (Pooling, ENTITIES),
    "causal": (Causal, spaces.Box(0, 8, (5,), np.int64)),
    "shared and frozen": (SharedAndFrozen, reals(7)),
    "frames": (
        lambda: Function(frames, conv=nn.Conv2d(1, 2, 3), time=nn.Conv1d(8, 4, 2, padding="same")),
        reals(3, 4, 4),
    ),
    "other norms": (other_norms, reals(3, 7)),
    "written in place": (lambda: Function(written_in_place, linear=nn.Linear(7, 4)), reals(7)),
}

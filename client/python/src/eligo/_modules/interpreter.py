"""Runs a translated graph as docs/models.md defines it, to hold it against its module."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eligo._modules.graph import Graph

# Each takes its attributes, its inputs, and then any weight and bias. All inputs have the batch.
_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "positive": lambda _, x: (x > 0).float(),
    "clamp": lambda a, x: x.clamp(a.get("min"), a.get("max")),
    "softmax": lambda a, x: x.softmax(a["axis"] + 1).masked_fill(
        x.isneginf().all(a["axis"] + 1, keepdim=True), 0
    ),
    "add": lambda _, *xs: sum(xs),
    "weighted_sum": lambda a, *xs: sum(w * x for w, x in zip(a["weights"], xs, strict=True)),
    "multiply": lambda _, *xs: reduce(torch.mul, xs),
    "where": lambda _, condition, x, y: torch.where(condition != 0, x, y),
    "matmul": lambda _, x, y: x @ y,
    "reshape": lambda a, x: x.reshape(len(x), *a["shape"]),
    "permute": lambda a, x: x.permute(0, *_after_batch(a)),
    "concat": lambda a, *xs: torch.cat(xs, a["axis"] + 1),
    "slice": lambda a, x: x.narrow(a["axis"] + 1, a["start"], a["stop"] - a["start"]),
    "sum": lambda a, x: x.sum(_after_batch(a), keepdim=True),
    "mean": lambda a, x: x.mean(_after_batch(a), keepdim=True),
    "max": lambda a, x: x.amax(_after_batch(a), keepdim=True),
    "max_pool2d": lambda a, x: functional.max_pool2d(x, a["kernel"], a["stride"], a["padding"]),
    "avg_pool2d": lambda a, x: functional.avg_pool2d(x, a["kernel"], a["stride"], a["padding"]),
    "linear": lambda _, x, *tensors: functional.linear(x, *tensors),
    "conv2d": lambda a, x, weight, bias=None: functional.conv2d(
        x, weight, bias, a["stride"], a["padding"]
    ),
    "layer_norm": lambda a, x, *tensors: functional.layer_norm(
        x, x.shape[-a["axes"] :], *tensors, eps=a["epsilon"]
    ),
    "embedding": lambda a, x, weight: weight.T[x.long().clamp(0, a["count"] - 1)],
}
_BROADCASTING = ("add", "weighted_sum", "multiply", "where", "matmul")


def _after_batch(attributes: Any) -> list[int]:
    return [axis + 1 for axis in attributes["axes"]]


def kind_of(node: dict[str, Any]) -> str:
    return next(key for key in node if key not in ("name", "inputs", "parameters", "frozen"))


def tensors_of(graph: Graph, node: dict[str, Any]) -> list[Tensor]:
    names = (f"{node.get('parameters', node['name'])}.{part}" for part in ("weight", "bias"))
    return [graph.tensors[name] for name in names if name in graph.tensors]


def run(graph: Graph, observation: dict[str, Tensor]) -> dict[str, Tensor]:
    """All results, from those of the observation, by name."""
    results = dict(observation)
    batch = len(next(iter(observation.values())))
    for node in graph.nodes:
        kind, shape = kind_of(node), graph.shapes[node["name"]]
        inputs = [results[name] for name in node["inputs"]]
        while kind in _BROADCASTING and any(x.dim() <= len(shape) for x in inputs):
            inputs = [x.unsqueeze(1) if x.dim() <= len(shape) else x for x in inputs]
        if kind == "constant":
            values = [float(str(number).replace(".inf", "inf")) for number in node[kind]["values"]]
            result = torch.tensor(values).reshape(shape).expand(batch, *shape)
        elif kind == "parameter":
            result = tensors_of(graph, node)[0].expand(batch, *shape)
        elif kind in _OPERATIONS:
            result = _OPERATIONS[kind](node[kind], *inputs, *tensors_of(graph, node))
        else:
            result = (getattr(torch, kind, None) or getattr(functional, kind))(*inputs)
        assert result.shape == (batch, *shape), node
        results[node["name"]] = result
    return results

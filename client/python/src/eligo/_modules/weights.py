"""Decides which of the graph's tensors each of a module's becomes."""

import re
from collections import defaultdict
from collections.abc import Container
from typing import Any

import torch
from torch import Tensor

from eligo._modules.graph import Graph, Shape, Value


class Weights:
    """A parameter that serves one kind of layer belongs to that layer, which is quick.

    Any other is `loose`: a node of its own, which its users take as they take any result. A first
    translation finds out which those are.
    """

    def __init__(self, module: Any, graph: Graph, loose: Container[int] = ()) -> None:
        self._graph = graph
        self._loose = loose
        self._state = {
            key: tensor
            for key, tensor in module.state_dict(keep_vars=True).items()
            if isinstance(tensor, Tensor)
        }
        self._keys = {id(parameter): key for key, parameter in module.named_parameters()}
        self._uses: dict[int, set[Any]] = defaultdict(set)
        self._owners: dict[Any, str] = {}  # The first node of each use.
        self._sources: dict[int, dict[str, Any]] = {}

    def __contains__(self, tensor: object) -> bool:
        return id(tensor) in self._keys

    def is_stray(self, given: object) -> bool:
        """Whether it is a parameter to be learned, but not one of this copy of the module."""
        return isinstance(given, torch.nn.Parameter) and given.requires_grad and given not in self

    def with_several_uses(self) -> set[int]:
        return {parameter for parameter, uses in self._uses.items() if len(uses) > 1}

    def value(self, parameter: Tensor) -> Value:
        use = id(parameter)
        self._uses[use].add(use)
        if use not in self._owners:
            name = f"module.{self._keys[use]}"
            self._owners[use] = self._graph.tensor(
                name, parameter.detach(), frozen=not parameter.requires_grad
            )
            self._sources[use] = {"source": f"{self._owners[use]}.weight"}
        return Value(self._owners[use], tuple(parameter.shape), None)

    def can_own(self, weight: Tensor | None, bias: Tensor | None = None) -> bool:
        """Whether one layer can have them. Its two tensors are frozen together or not at all."""
        given = [weight] if bias is None else [weight, bias]
        return all(
            tensor in self
            and id(tensor) not in self._loose
            and tensor.requires_grad == given[0].requires_grad  # type: ignore[union-attr]
            for tensor in given
        )

    def layer(
        self,
        kind: str,
        source: str,
        shape: Shape,
        attributes: dict[str, Any],
        weight: Tensor,
        bias: Tensor | None = None,
    ) -> str:
        """Adds a node that has them, or that shares them with the first such."""
        use = (kind, id(weight), id(bias))
        if use in self._owners:
            return self._graph.add(kind, [source], shape, attributes, parameters=self._owners[use])
        name = re.sub(r"[._]weight$", "", f"module.{self._keys[id(weight)]}")
        node = self._owners[use] = self._graph.add(
            kind, [source], shape, attributes, name=name, frozen=not weight.requires_grad
        )
        for part, tensor in (("weight", weight), ("bias", bias)):
            if tensor is None:
                continue
            stored = tensor.detach()
            if kind == "conv2d" and stored.dim() == 3:
                stored = stored.unsqueeze(2)
            self._graph.tensors[f"{node}.{part}"] = stored.T if kind == "embedding" else stored
            self._uses[id(tensor)].add(use)
            self._sources[id(tensor)] = {"source": f"{node}.{part}"}
            if kind == "embedding":
                self._sources[id(tensor)]["transposed"] = True
        return node

    def describe_state(self) -> list[dict[str, Any]]:
        """For eligo.v1.Module. Buffers and unused parameters get nodes for this alone."""
        for key, tensor in self._state.items():
            if id(tensor) in self._sources or tensor.numel() == 0:
                continue
            name, values = f"module.{key}", tensor.detach().float()
            if values.isfinite().all():
                source = f"{self._graph.tensor(name, values, frozen=True)}.weight"
            else:
                source = self._graph.constant(values, name)
            self._sources[id(tensor)] = {"source": source}
        return [
            {"key": key, "shape": list(tensor.shape), **self._sources.get(id(tensor), {})}
            for key, tensor in self._state.items()
        ]

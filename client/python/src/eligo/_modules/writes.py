"""Follows writes in place, as in `x += y` or `mask[:, 0] = False`, without making them."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from eligo._modules.graph import Untranslatable

Tensor = torch.Tensor


class Writes:
    """After a write, another tensor stands for the target, and for each that overlaps it."""

    def __init__(self, twin: Callable[[Tensor], Tensor], batch: int) -> None:
        self._twin = twin
        self._batch = batch
        # For each tensor, by id: itself, its memory, and where in that its elements are.
        self._places: dict[int, tuple[Tensor, int, Callable[[], Tensor]]] = {}
        self._sharers: dict[int, list[Tensor]] = defaultdict(list)  # By memory.
        self._later: dict[int, Callable[[], Tensor]] = {}

    def current(self, tensor: Tensor) -> Tensor:
        return self._later[id(tensor)]() if id(tensor) in self._later else tensor

    def note(self, tensor: Tensor) -> None:
        """Of one that has memory of its own."""
        if id(tensor) not in self._places:
            self._add(
                tensor, id(tensor), lambda: torch.arange(tensor.numel()).reshape(tensor.shape)
            )

    def note_result(self, op: Any, args: Any, result: Any) -> None:
        """Those two give either their very argument, or a copy."""
        if not op.is_view or op.overloadpacket.__name__ in ("to", "contiguous"):
            return
        self.note(args[0])
        _, memory, places = self._places[id(args[0])]
        several = isinstance(result, list | tuple)
        for i, view in enumerate(result if several else [result]):
            if id(view) not in self._places:
                found = partial(lambda i: op(places(), *args[1:])[i if several else ...], i)
                self._add(view, memory, found)

    def _add(self, tensor: Tensor, memory: int, places: Callable[[], Tensor]) -> None:
        self._places[id(tensor)] = tensor, memory, cache(places)
        self._sharers[memory].append(tensor)

    def write(self, target: Tensor, values: Tensor) -> None:
        self.note(target)
        _, memory, places = self._places[id(target)]
        for other in self._sharers[memory]:
            if other is not target:
                before = self._later.get(id(other)) or partial(_itself, self._twin(other))
                merge = partial(self._merged, before, self._places[id(other)][2], values, places)
                self._later[id(other)] = cache(merge)
        self._later[id(target)] = partial(_itself, values)

    def _merged(
        self,
        before: Callable[[], Tensor],
        places: Callable[[], Tensor],
        values: Tensor,
        written: Callable[[], Tensor],
    ) -> Tensor:
        own, changed = places(), written()
        if not torch.isin(own, changed).any():
            return before()
        if torch.equal(own.flatten(), changed.flatten()):
            return values.reshape(own.shape)
        if own.shape[:1] != (self._batch,) or changed.shape[:1] != (self._batch,):
            raise Untranslatable(
                "it reads a tensor that was written in part; use torch.cat instead"
            )
        own, changed = own[0].flatten(), changed[0].flatten()
        sources = torch.full((int(max(own.max(), changed.max())) + 1,), -1)
        sources[own] = torch.arange(len(own))
        sources[changed] = torch.arange(len(changed)) + len(own)
        both = torch.cat([each.reshape(self._batch, -1) for each in (before(), values)], 1)
        return both.index_select(1, sources[own]).reshape(places().shape)


def _itself(tensor: Tensor) -> Tensor:
    return tensor

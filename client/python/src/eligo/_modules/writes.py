"""Follows writes in place, as in `x += y` or `mask[:, 0] = False`, without making them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from eligo._modules.graph import Untranslatable

Lazy = Callable[[], Tensor]  # Most of these are never needed.


@dataclass
class _View:
    tensor: Tensor  # This keeps its id taken.
    places: Lazy  # Where in the memory each of its elements is.
    sharers: list["_View"]  # All views of that memory, in one list that they share.
    current: Lazy | None = None  # What stands for it, once its memory has been written.


class Writes:
    """After a write, another tensor stands for the target, and for each that overlaps it."""

    def __init__(self, twin: Callable[[Tensor], Tensor], batch: int) -> None:
        self._twin = twin
        self._batch = batch
        self._views: dict[int, _View] = {}  # By the tensor's id.

    def current(self, tensor: Tensor) -> Tensor:
        view = self._views.get(id(tensor))
        return view.current() if view and view.current else tensor

    def note_result(self, op: Any, args: Any, result: Any) -> None:
        # Those two count as views, but give either their very argument or a copy.
        if not op.is_view or op.overloadpacket.__name__ in ("to", "contiguous"):
            return
        base, several = self._view_of(args[0]), isinstance(result, list | tuple)

        def places(index: int) -> Tensor:
            return op(base.places(), *args[1:])[index if several else ...]

        for index, tensor in enumerate(result if several else [result]):
            if id(tensor) not in self._views:
                self._add(tensor, partial(places, index), base.sharers)

    def write(self, target: Tensor, values: Tensor) -> None:
        written = self._view_of(target)
        for view in written.sharers:
            if view is not written:
                before = view.current or _known(self._twin(view.tensor))
                view.current = cache(partial(self._merged, view, before, written, values))
        written.current = _known(values)

    def _view_of(self, tensor: Tensor) -> _View:
        """One that has not been noted has memory of its own."""
        if id(tensor) not in self._views:
            self._add(tensor, lambda: torch.arange(tensor.numel()).reshape(tensor.shape), [])
        return self._views[id(tensor)]

    def _add(self, tensor: Tensor, places: Lazy, sharers: list[_View]) -> None:
        sharers.append(_View(tensor, cache(places), sharers))
        self._views[id(tensor)] = sharers[-1]

    def _merged(self, view: _View, before: Lazy, written: _View, values: Tensor) -> Tensor:
        own, changed = view.places(), written.places()
        if not torch.isin(own, changed).any():
            return before()
        if torch.equal(own.flatten(), changed.flatten()):
            return values.reshape(own.shape)
        # Each sample takes its elements from the old values and the new, side by side.
        rows = self._batch if own.shape[:1] == changed.shape[:1] == (self._batch,) else 1
        old, new = own.reshape(rows, -1)[0], changed.reshape(rows, -1)[0]
        sources = torch.full((int(max(old.max(), new.max())) + 1,), -1)
        sources[old] = torch.arange(len(old))
        sources[new] = torch.arange(len(new)) + len(old)
        try:
            both = torch.cat([each.reshape(rows, -1) for each in (before(), values)], 1)
        except Untranslatable:
            raise Untranslatable(
                "it reads a tensor that was written in part; use torch.cat instead"
            ) from None
        return both.index_select(1, sources[old]).reshape(own.shape)


def _known(tensor: Tensor) -> Lazy:
    return lambda: tensor

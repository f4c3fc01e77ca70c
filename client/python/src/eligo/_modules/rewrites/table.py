"""What the tables of rewrites share."""

from collections.abc import Callable
from typing import Any

import torch

Tensor = torch.Tensor
Table = dict[str, Callable[..., Any]]  # By the operation's name, with or without its overload's.


class Indexes(Tensor):  # type: ignore[misc]
    """Those that `max` and `min` give beside their values. They may only be ignored."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def beside(cls, values: Tensor) -> Tensor:
        return torch.zeros(values.shape, dtype=torch.int64).as_subclass(cls)


def named(names: str, function: Callable[..., Any]) -> Table:
    return dict.fromkeys(names.split(), function)

"""What the tables of rewrites share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Table = dict[str, Callable[..., Any]]  # By the operation's name, with or without its overload's.


def indexes_beside(values: Tensor) -> Tensor:
    """Stands for those that `max` and `min` give beside their values. They may only be ignored."""
    indexes = torch.zeros(values.shape, dtype=torch.int64)
    indexes.is_stand_in = True
    return indexes


def is_stand_in(given: object) -> bool:
    return hasattr(given, "is_stand_in")


def named(names: str, function: Callable[..., Any]) -> Table:
    return dict.fromkeys(names.split(), function)

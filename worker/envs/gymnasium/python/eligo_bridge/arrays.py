"""Moves a batch's arrays between NumPy and the device of PyTorch or JAX.

Neither library is imported here. A batch that uses one has imported it.
"""

from __future__ import annotations

import sys
from collections.abc import Container, Iterator, Mapping
from functools import partial
from typing import Any, Callable

import numpy as np


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_jax(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def leaves(nest: Any) -> Iterator[Any]:
    """Of dicts and tuples."""
    if isinstance(nest, (Mapping, tuple)):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves(part)
    else:
        yield nest


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(map_leaves(change, part) for part in nest)
    return change(nest)


def to_host(nest: Any) -> Any:
    """With NumPy's arrays in place of the others. They may share memory with those."""
    if "torch" not in sys.modules and "jax" not in sys.modules:
        return nest
    return map_leaves(leaf_to_host, nest)


def leaf_to_host(value: Any) -> Any:
    # NumPy has no bfloat16.
    if is_torch(value):
        lacking = value.dtype == sys.modules["torch"].bfloat16
        return (value.float() if lacking else value).detach().cpu().numpy()
    if is_jax(value):
        return np.asarray(value, np.float32 if value.dtype.kind == "V" else None)
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [to_host(row) for row in value] if np.iterable(value) else value
    return value


def infos_to_host(infos: Any, keys: Container[str]) -> dict[str, Any]:
    """Only those keys and their flags are fetched, since a simulator may put much else there."""
    fetched = dict(infos)
    for key, value in infos.items():
        if key == "final_info" and isinstance(value, Mapping):
            fetched[key] = infos_to_host(value, keys)
        elif key in keys:
            fetched[key] = to_host(value)
    return fetched


def share_memory(one: Any, other: Any) -> bool:
    """Whether two nests are the same arrays of NumPy's, part for part."""
    pairs = zip(leaves(one), leaves(other))
    return all(isinstance(a, np.ndarray) and np.shares_memory(a, b) for a, b in pairs)


def sender(observations: Any) -> Callable[[Any], Any]:
    """Turns NumPy's arrays into those of the observations' library, on their device."""
    for leaf in leaves(observations):
        if is_torch(leaf):
            return partial(map_leaves, partial(sys.modules["torch"].as_tensor, device=leaf.device))
        if is_jax(leaf):
            # An array that is spread over several devices leaves the placing to JAX.
            device = next(iter(leaf.devices())) if len(leaf.devices()) == 1 else None
            return partial(map_leaves, partial(sys.modules["jax"].device_put, device=device))
    return lambda nest: nest

"""Train agents on your own environment, here or on a service, and run the policies.

>>> run = eligo.train(MyEnvironment, steps=200_000)
>>> action = run.policy(observation)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eligo._client import Client
    from eligo._errors import Error
    from eligo._policy import Policy
    from eligo._records import Evaluation, Event, Job, Platform, Progress, Recovery, Score, Worker
    from eligo._run import Run
    from eligo._submit import submit
    from eligo._sweep import SweepResult, sweep
    from eligo._train import train

__all__ = [
    "Client",
    "Error",
    "Evaluation",
    "Event",
    "Job",
    "Platform",
    "Policy",
    "Progress",
    "Recovery",
    "Run",
    "Score",
    "SweepResult",
    "Worker",
    "submit",
    "sweep",
    "train",
]

# Each is imported at its first use, since gRPC and ONNX Runtime are slow to load.
_MODULES = dict.fromkeys(__all__, "_records") | {
    "Client": "_client",
    "Error": "_errors",
    "Policy": "_policy",
    "Run": "_run",
    "SweepResult": "_sweep",
    "submit": "_submit",
    "sweep": "_sweep",
    "train": "_train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'eligo' has no attribute {name!r}")
        return getattr(import_module(f"eligo.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]

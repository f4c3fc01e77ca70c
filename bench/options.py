"""What the command line tells the suites."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    rounds: int
    seeds: range
    limit: float  # The seconds that a peer gets to solve a task.
    skip: list[str]  # Entrants to leave out.
    overrides: list[str]  # --set flags for the examples.
    pufferlib: Path | None

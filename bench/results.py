"""What a suite hands back, and how that reads as Markdown."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Self

Rows = list[dict[str, str]]  # Of a table, each by column.


@dataclass
class Result:
    title: str
    plot: str | None  # Suites that name the same one share it.
    unit: str  # Of the points.
    points: dict[str, list[float]] = field(default_factory=dict)
    figures: list[dict[str, str]] = field(default_factory=list)  # A table's rows, by column.
    targets: list[dict[str, str]] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # Versions, settings and absent peers.
    samples: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def markdown(self) -> str:
        notes = "".join(f"- {key}: {value}\n" for key, value in self.notes.items())
        parts = [f"### {self.title}\n", table(self.figures), table(self.targets), notes]
        return "\n".join(part for part in parts if part)


@dataclass(frozen=True)
class Target:
    at_least: float | None = None
    at_most: float | None = None

    def verdict(self, value: float) -> str:
        if self.at_least is not None:
            return f"at least {self.at_least}: {'met' if value >= self.at_least else 'missed'}"
        if self.at_most is not None:
            return f"at most {self.at_most}: {'met' if value <= self.at_most else 'missed'}"
        return "none"


def table(rows: Rows) -> str:
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def number(value: float) -> str:
    """Three significant digits. Infinity is the time of a run that never solved its task."""
    if math.isinf(value):
        return "unsolved"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{rounded:g}"


def spread(values: list[float]) -> str:
    if min(values) == max(values):
        return number(values[0])
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"

"""What bench/gymnasium takes from the benchmark's helpers, in the form that it uses."""

from pathlib import Path
from statistics import median
from typing import Any

import programs

ROOT, ELIGO = programs.ROOT, programs.ELIGO


def run(*command: str | Path) -> tuple[dict[str, Any], float]:
    finished = programs.run(*command)
    return finished.report, finished.peak_megabytes


def spread(values: list[float], style: str) -> str:
    return f"{median(values):{style}} | {min(values):{style}} to {max(values):{style}}"

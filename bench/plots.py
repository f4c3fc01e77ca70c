"""Draws results as SVG: a row for each entrant, a dot for each run, on a logarithmic axis."""

import math
from html import escape
from statistics import median

from results import Result, number

WIDTH, LEFT, RIGHT, ROW = 720, 230, 680, 20
OURS, THEIRS = "#0b62c4", "#b4530a"
STYLE = "text{font:12px sans-serif;fill:#222}circle{opacity:.45}"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw(results: list[Result]) -> str:
    """A bar marks each median. A run that never solved its task has no dot."""
    values = [v for each in results for row in each.points.values() for v in row if v < math.inf]
    low = math.floor(math.log10(min(values, default=1)))
    high = math.floor(math.log10(max(values, default=1))) + 1

    def x(value: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log10(value) - low) / (high - low))

    marks, y = [], 0
    for result in results:
        y += ROW + 6
        marks.append(text(8, y, result.title, 'style="font-weight:bold"'))
        for name, row in result.points.items():
            y += ROW
            marks.append(text(20, y, name))
            marks.append(f'<g fill="{OURS if name.startswith("eligo") else THEIRS}">')
            marks += [f'<circle cx="{x(v)}" cy="{y - 4}" r="4"/>' for v in row if v < math.inf]
            if median(row) < math.inf:
                marks.append(f'<path d="M{x(median(row)) - 1} {y - 12}h2v16h-2z"/>')
            else:
                marks.append(text(RIGHT + 34, y, "mostly unsolved", 'text-anchor="end"'))
            marks.append("</g>")

    axis = []
    for power in range(low, high + 1):
        axis.append(f'<path d="M{x(10**power)} 32V{y + 10}" stroke="#ddd"/>')
        axis.append(text(x(10**power), y + 26, number(10**power), 'text-anchor="middle"'))
    axis.append(text((LEFT + RIGHT) / 2, y + 44, results[0].unit, 'text-anchor="middle"'))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 54}">'
    paper = f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([head, paper, *axis, *marks, "</svg>\n"])

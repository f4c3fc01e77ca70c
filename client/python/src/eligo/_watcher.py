"""Shows how training goes, and tells the user's callback."""

import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

from eligo._records import Event

Callback = Callable[[dict[str, Any]], object]


class Watcher:
    def __init__(self, callback: Callback | None, quiet: bool) -> None:
        self._callback = callback
        self._quiet = quiet
        self._bar: Any = None
        self._point: dict[str, Any] = {}
        self._scores: dict[str, str] = {}
        self._unfinished_line = ""

    @property
    def has_callback(self) -> bool:
        return self._callback is not None

    def start(self, name: str, steps: int, stop_steps: int, unit: str = " steps") -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Without ipywidgets, a notebook gets a bar of text.
            from tqdm.auto import tqdm

        live = "ipykernel" in sys.modules or sys.stderr.isatty()
        self._bar = tqdm(
            desc=re.sub("[\\u2028-\\u202e\\u2066-\\u2069]", "?", name),  # As the program does.
            initial=steps,
            total=stop_steps,
            unit=unit,
            unit_scale=unit == " steps",
            mininterval=0.1 if live else 10,
            disable=self._quiet,
        )

    def take(self, event: Event) -> bool:
        """Returns whether training should go on."""
        if event.notice:
            self.say(event.notice)
        elif event.recovery:
            self.say(f"back at step {event.recovery.steps:,}: {event.recovery.reason}")
        elif event.progress:
            self._point = dict(event.progress)
            self._show("return", event.progress["mean_return"], event.progress["steps"])
            return self.call(dict(self._point))
        elif score := event.evaluation:
            self._show("evaluation", score.mean_return, score.steps)
            own = {"steps": score.steps, "updates": score.updates, "evaluation": score}
            return self.call(self._point | own | {"evaluation_return": score.mean_return})
        return True

    def count(self, finished_runs: int, runs: int) -> None:
        if self._bar is None:
            self.start("sweep", finished_runs, runs, " runs")
        self._bar.update(finished_runs - self._bar.n)

    def say(self, line: str) -> None:
        if self._bar is None:
            print(line, file=sys.stderr)
        else:
            self._bar.write(line, file=sys.stderr)

    def relay(self, printed: str) -> None:
        lines, newline, self._unfinished_line = (self._unfinished_line + printed).rpartition("\n")
        if newline:
            self.say(lines)

    def close(self) -> None:
        if self._unfinished_line:
            self.relay("\n")
        if self._bar is not None:
            self._bar.close()

    def _show(self, name: str, score: float | None, steps: int) -> None:
        if score is not None:
            self._scores[name] = f"{score:.4g}" if abs(score) < 1e4 else f"{score:,.0f}"
            self._bar.set_postfix(self._scores, refresh=False)
        # The last rollout goes past the total.
        self._bar.update(min(steps, self._bar.total) - self._bar.n)

    def call(self, progress: dict[str, Any]) -> bool:
        """Returns whether the callback wants more."""
        answer = self._callback(progress) if self._callback else None
        return type(answer).__name__ not in ("bool", "bool_") or bool(answer)  # NumPy's too.

"""Training on this machine, by the program's `train --events`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from eligo._job import StrPath
from eligo._process import Process
from eligo._records import Event, Job, read_event
from eligo._schema import event_of
from eligo._watcher import Watcher


class LocalTraining:
    """Starts at once. `flags` are further ones of the command."""

    def __init__(
        self,
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any],
        flags: list[str],
        watcher: Watcher,
    ) -> None:
        self._process = Process(
            ["train", *flags], job, overrides, watcher.relay, lock_step=watcher.has_callback
        )
        self._watcher = watcher
        self._path: Path | None = None
        self._job: Job | None = None

    def events(self) -> Iterator[Event]:
        """If there is a callback, training stands still until the next one is asked for."""
        for event in self._rest():
            yield event
            if event.progress or event.evaluation:
                self._process.acknowledge()

    def _rest(self) -> Iterator[Event]:
        """Goes on where the last call left off."""
        for printed in self._process.events():
            if printed["event"] == "start":
                self._path = Path(printed["run_dir"]).absolute()
                self._watcher.start(printed["name"], printed["steps"], printed["stop_steps"])
            else:
                event = read_event(event_of(printed))
                self._job = event.status or self._job
                yield event

    def stop(self) -> None:
        self._process.stop(self._rest())

    def close(self) -> None:
        self._process.close()

    def outcome(self) -> tuple[Path, Job]:
        self._process.check(has_result=self._path is not None and self._job is not None)
        assert self._path and self._job
        return self._path, self._job

"""Training on this machine, by the program's `train --events`."""

import codecs
import json
import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from eligo._errors import Error, failure
from eligo._job import StrPath, to_flag, to_json
from eligo._program import find_program, variables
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
        words = [find_program(), "train", "--events", *flags]
        words += [f"--set={to_flag(path, value)}" for path, value in overrides.items()]
        with tempfile.TemporaryFile() as text:
            if isinstance(job, Mapping):
                text.write(to_json(job).encode())
                text.seek(0)
            self._process = subprocess.Popen(
                [*words, "--", "-" if isinstance(job, Mapping) else job],
                stdin=text,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables(),
                start_new_session=True,  # Ctrl-C reaches this process alone, which passes it on.
            )
        self._watcher = watcher
        self._unread = b""
        self._decode: Callable[[bytes], str] = codecs.getincrementaldecoder("utf-8")(
            "replace"
        ).decode
        self._last_words = ""
        self._path: Path | None = None
        self._job: Job | None = None
        self._refusal: Error | None = None

    def events(self) -> Iterator[Event]:
        """Goes on where the last call left off."""
        for line in self._lines():
            printed = json.loads(line)
            if printed["event"] == "start":
                self._path = Path(printed["run_dir"]).absolute()
                self._watcher.start(printed["name"], printed["steps"], printed["stop_steps"])
            elif printed["event"] == "refusal":
                self._refusal = failure(printed["text"], printed["code"])
            else:
                event = read_event(event_of(printed))
                self._job = event.status or self._job
                yield event

    def stop(self, *, for_good: bool) -> None:
        """Has it save, and waits for that. If this is interrupted, it ends at once."""
        try:
            self._process.send_signal(signal.SIGINT)
            for _ in self.events():
                pass
        except BaseException:
            self._process.kill()
            raise

    def close(self) -> None:
        with self._process:
            pass

    def outcome(self) -> tuple[Path, Job]:
        if self._refusal is not None:
            raise self._refusal
        if self._path is None or self._job is None:
            status = self._process.wait()
            message = f"the program eligo ended with status {status}: {self._last_words.strip()}"
            raise Error(message, "INVALID_ARGUMENT" if status == 2 else "INTERNAL")
        return self._path, self._job

    def _lines(self) -> Iterator[bytes]:
        """Meanwhile shows what the environments print."""
        output, log = self._process.stdout, self._process.stderr
        assert output and log
        with selectors.DefaultSelector() as pipes:
            pipes.register(log, selectors.EVENT_READ)
            pipes.register(output, selectors.EVENT_READ)
            while True:
                while b"\n" in self._unread:
                    line, self._unread = self._unread.split(b"\n", 1)
                    yield line
                ready = [key.fileobj for key, _ in pipes.select()]
                if log in ready:
                    if printed := os.read(log.fileno(), 1 << 20):
                        text = self._decode(printed)
                        self._last_words = (self._last_words + text)[-2000:]
                        self._watcher.relay(text)
                    else:
                        pipes.unregister(log)
                if output in ready:
                    if not (more := os.read(output.fileno(), 1 << 16)):
                        return
                    self._unread += more

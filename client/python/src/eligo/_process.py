"""The program, while it runs a command with --events."""

import codecs
import json
import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eligo._errors import Error, failure
from eligo._job import StrPath, override_file, to_json
from eligo._program import find_program, variables


class Process:
    """Starts at once. `words` are the command and its flags. `relay` gets its standard error.

    In `lock_step`, it waits after each point or evaluation until `acknowledge` is called.
    """

    def __init__(
        self,
        words: list[str],
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any],
        relay: Callable[[str], None],
        more_variables: Mapping[str, str] | None = None,
        *,
        lock_step: bool = False,
    ) -> None:
        words = [find_program(), *words, "--events"]
        self._overrides = override_file(overrides)
        words += [f"--set-file={self._overrides.name}"]
        # The end for reading stays open here too, so that a write never meets a broken pipe.
        self._acknowledgements = os.pipe() if lock_step else ()
        words += [f"--ack-fd={descriptor}" for descriptor in self._acknowledgements[:1]]
        with tempfile.TemporaryFile() as text:
            if isinstance(job, Mapping):
                text.write(to_json(job).encode())
                text.seek(0)
            self._process = subprocess.Popen(
                [*words, "--", "-" if isinstance(job, Mapping) else job],
                stdin=text,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=self._acknowledgements[:1],
                env=variables() | dict(more_variables or {}),
                start_new_session=True,  # Ctrl-C reaches this process alone, which passes it on.
            )
        self._relay = relay
        self._unread = b""
        self._decode: Callable[[bytes], str] = codecs.getincrementaldecoder("utf-8")(
            "replace"
        ).decode
        self._last_words = ""
        self._refusal: Error | None = None

    def events(self) -> Iterator[dict[str, Any]]:
        """All but a refusal. Goes on where the last call left off."""
        for printed in map(json.loads, self._lines()):
            if printed["event"] == "refusal":
                self._refusal = failure(printed["text"], printed["code"])
            else:
                yield printed

    def acknowledge(self) -> None:
        for descriptor in self._acknowledgements[1:]:
            os.write(descriptor, b".")

    def stop(self, rest: Iterator[object]) -> None:
        """Has it save, while `rest` takes its last events. An interrupt of this ends it at once."""
        try:
            self._process.send_signal(signal.SIGINT)
            for _ in rest:
                pass
        except BaseException:
            self._process.kill()
            raise

    def close(self) -> None:
        for descriptor in self._acknowledgements:
            os.close(descriptor)
        with self._overrides, self._process:
            pass

    def check(self, *, has_result: bool) -> None:
        """Once it has ended, raises its refusal, or else its last words if it left no result."""
        if self._refusal is not None:
            raise self._refusal
        if not has_result:
            status = self._process.wait()
            message = f"the program eligo ended with status {status}: {self._last_words.strip()}"
            raise Error(message, "INVALID_ARGUMENT" if status == 2 else "INTERNAL")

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
                        self._relay(text)
                    else:
                        pipes.unregister(log)
                if output in ready:
                    if not (more := os.read(output.fileno(), 1 << 16)):
                        return
                    self._unread += more

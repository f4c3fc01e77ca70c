"""Training on a service, whose run is then fetched."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eligo._client import Client
from eligo._errors import Error
from eligo._job import StrPath
from eligo._records import Event, Job
from eligo._watcher import Watcher

_AT_REST = ("paused", "succeeded", "failed", "cancelled")


class RemoteTraining:
    """Submits at once or, to resume, takes up the newest job that is the same.

    `submission` has further keywords of Client.submit.
    """

    def __init__(
        self,
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any],
        server: str | Client,
        out: StrPath | None,
        resume: bool,
        watcher: Watcher,
        **submission: Any,
    ) -> None:
        if out is not None and not resume and any(Path(out).glob("*")):
            raise Error(f"{out} is not empty; name another folder", "ALREADY_EXISTS")
        self._own_client = isinstance(server, str)
        self._client = client = Client(server) if isinstance(server, str) else server
        found = (
            client.find(job, overrides) if resume else client.submit(job, overrides, **submission)
        )
        if found is None:
            raise Error("the service has no job with these settings and this code", "NOT_FOUND")
        self._job = client.resume(found) if found.state == "paused" else found
        self._first_steps = found.steps if resume else 0
        stem = re.sub(r"\W", "_", found.name)[:50]
        self._path = Path(out or f"runs/{stem}-{found.job_id}").absolute()
        self._watcher = watcher
        watcher.start(found.name, self._first_steps, found.stop_steps)
        watcher.say(f"job {found.job_id} is on the service")

    def events(self) -> Iterator[Event]:
        said = "its workers are getting ready"
        for event in self._client.watch(self._job):
            if event.status or event.notice:
                reason = self._client.status(self._job).waiting_reason
                if reason and reason != said:
                    self._watcher.say(f"waiting: {(said := reason)}")
            news = (
                event.progress["steps"]
                if event.progress
                else getattr(event.evaluation, "steps", None)
            )
            if news is None or news > self._first_steps:
                yield event

    def stop(self, *, for_good: bool) -> None:
        """Has it save, and waits for that."""
        try:
            (self._client.cancel if for_good else self._client.pause)(self._job)
        except Error as error:
            if error.code != "FAILED_PRECONDITION":  # It is over already.
                raise
        for event in self._client.watch(self._job):
            if event.status and self._client.status(self._job).state in _AT_REST:
                return

    def close(self) -> None:
        if self._own_client:
            self._client.close()

    def outcome(self) -> tuple[Path, Job]:
        """Fetches the run, over an earlier download of it."""
        job = self._client.status(self._job)
        self._path.mkdir(parents=True, exist_ok=True)
        earlier = list(self._path.iterdir())
        with TemporaryDirectory(dir=self._path, suffix=".part") as temporary:
            fetched = self._client.download(job, temporary)
            spec = self._path / "job.yaml"
            if earlier and not (
                spec.exists() and spec.read_bytes() == (fetched / "job.yaml").read_bytes()
            ):
                raise Error(
                    f"{self._path} holds something other than job {job.job_id}", "ALREADY_EXISTS"
                )
            for path in fetched.iterdir():
                shutil.rmtree(self._path / path.name, ignore_errors=True)
                path.replace(self._path / path.name)
        return self._path, job

"""Training on a service, whose run is then fetched."""

import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from eligo._channel import RECONNECT_SECONDS, may_pass
from eligo._client import PATIENCE_SECONDS, Client, retry
from eligo._errors import Error
from eligo._job import StrPath
from eligo._records import Event, Job
from eligo._watcher import Watcher

_T = TypeVar("_T")

_AT_REST = ("paused", "succeeded", "failed", "cancelled")


class RemoteTraining:
    """Submits at once or, to resume, takes up the newest job that is the same.

    If there is none, it looks for one that agrees with all that the job sets.

    `submission` has further keywords of Client.submit. Once the coordinator has answered, every
    call waits for it to come back, as Client.watch does.
    """

    def __init__(
        self,
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any],
        server: str | Client,
        out: StrPath | None,
        watcher: Watcher,
        *,
        resume: bool,
        **submission: Any,
    ) -> None:
        if out is not None and not resume and any(Path(out).glob("*")):
            raise Error(f"{out} is not empty; name another folder", "ALREADY_EXISTS")
        self._own_client = isinstance(server, str)
        self._client = client = Client(server) if isinstance(server, str) else server
        self._watcher = watcher
        self._lost: Error | None = None
        retry(client.workers)  # A wrong address fails soon.
        request_id = uuid.uuid4().hex
        found = self._patiently(
            lambda: (
                _find(client, job, overrides)
                if resume
                else client.submit(job, overrides, request_id=request_id, **submission)
            )
        )
        if found is None:
            raise Error("the service has no job with these settings and this code", "NOT_FOUND")
        self._job = found
        if found.state == "paused":
            self._patiently(lambda: client.resume(found))
        self._first_steps = found.steps if resume else 0
        stem = re.sub(r"\W", "_", found.name)[:50]
        self._path = Path(out or f"runs/{stem}-{found.job_id}").absolute()
        watcher.start(found.name, self._first_steps, found.stop_steps)
        watcher.say(f"job {found.job_id} is on the service")

    def events(self) -> Iterator[Event]:
        said = "its workers are getting ready"
        for event in self._watch():
            if event.status or event.notice:
                reason = self._status().waiting_reason
                if reason and reason != said:
                    self._watcher.say(f"waiting: {(said := reason)}")
            news = (
                event.progress["steps"]
                if event.progress
                else getattr(event.evaluation, "steps", None)
            )
            if news is None or news > self._first_steps:
                yield event

    def stop(self) -> None:
        """Has it save, and waits for that."""
        if self._lost is not None:
            self._watcher.say(
                f"job {self._job.job_id} is left as it is; to follow it again, repeat the call with"
                " resume=True"
            )
            raise self._lost
        try:
            self._patiently(lambda: self._client.pause(self._job))
        except Error as error:
            if error.code != "FAILED_PRECONDITION":  # It is over already.
                raise
        for event in self._watch():
            if event.status and self._status().state in _AT_REST:
                return

    def close(self) -> None:
        if self._own_client:
            self._client.close()

    def outcome(self) -> tuple[Path, Job]:
        """Fetches the run, over an earlier download of it."""
        job = self._status()
        self._path.mkdir(parents=True, exist_ok=True)
        earlier = list(self._path.iterdir())
        with TemporaryDirectory(dir=self._path, suffix=".part") as temporary:
            fetched = self._patiently(lambda: self._client.download(job, temporary))
            if earlier and not self._patiently(lambda: self._is_same_job(self._path, fetched)):
                raise Error(
                    f"{self._path} holds something other than job {job.job_id}", "ALREADY_EXISTS"
                )
            for path in fetched.iterdir():
                shutil.rmtree(self._path / path.name, ignore_errors=True)
                path.replace(self._path / path.name)
        if job.state == "cancelled":
            raise Error(
                f"job {job.job_id} was cancelled after {job.steps:,} steps; what it had learned is"
                f" in {self._path}",
                "ABORTED",
            )
        return self._path, job

    def _is_same_job(self, *folders: Path) -> bool:
        """Not by the files' bytes, since a later coordinator writes out more settings."""
        files = [folder / "job.yaml" for folder in folders]
        if not all(file.exists() for file in files):
            return False
        first, second = (self._client._parse(file, None, self._job.job_id)[0] for file in files)
        return bool(first == second)

    def _status(self) -> Job:
        return self._patiently(lambda: self._client.status(self._job))

    def _watch(self) -> Iterator[Event]:
        events = self._patiently(lambda: self._client.watch(self._job))
        try:
            yield from events
        except Error as error:
            self._lost = error
            raise

    def _patiently(self, call: Callable[[], _T]) -> _T:
        lost_at = None
        while True:
            try:
                return call()
            except Error as error:
                if not may_pass(error):
                    raise
                if lost_at is None:
                    lost_at = time.monotonic()
                    self._watcher.say(f"{error}; trying again")
                if time.monotonic() - lost_at > PATIENCE_SECONDS:
                    self._lost = error
                    raise
            time.sleep(RECONNECT_SECONDS)


def _find(
    client: Client,
    job: StrPath | Mapping[str, Any],
    overrides: Mapping[str, Any],
) -> Job | None:
    try:
        found = client.find(job, overrides)
    except Error as error:  # It may be incomplete on its own.
        if error.code != "INVALID_ARGUMENT" or not (
            found := client._find_inheriting(job, overrides)
        ):
            raise
    return found or client._find_inheriting(job, overrides)

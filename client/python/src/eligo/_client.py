"""The job API of a coordinator."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf import json_format

from eligo._archive import pack
from eligo._channel import CALL_SECONDS, RECONNECT_SECONDS, Channel, may_pass
from eligo._errors import Error
from eligo._job import StrPath, as_list, to_flag, to_json
from eligo._records import Event, Job, Progress, Worker, read_event, read_job, read_worker
from eligo._run_folder import write_run

_T = TypeVar("_T")

_ATTEMPTS = 3
_CHUNK_BYTES = 1 << 20
_MAX_JOB_BYTES = 1 << 20
PATIENCE_SECONDS = 900.0
_STATES = ("queued", "running", "paused", "succeeded", "failed", "cancelled")


class Client:
    """Talks to one coordinator. It connects at the first call, and any thread may use it.

    `server` is HOST:PORT: by default ELIGO_SERVER, or else 127.0.0.1:7470. `token` is by default
    ELIGO_TOKEN. The TLS arguments are paths of PEM files, as the command line's flags are. Without
    them, a token goes beyond loopback only on a `private_network`, or if ELIGO_PRIVATE_NETWORK=1.

    Methods that are about a job take its id or its Job. All raise Error if the call fails.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        private_network: bool | None = None,
    ) -> None:
        if server is None:
            server = os.environ.get("ELIGO_SERVER") or "127.0.0.1:7470"
        if token is None:
            token = os.environ.get("ELIGO_TOKEN") or None
        if private_network is None:
            private_network = os.environ.get("ELIGO_PRIVATE_NETWORK") in ("1", "true")
        self._channel = Channel(server, token, tls_ca, tls_cert, tls_key, private_network)
        # The same for the program.
        files = {"tls-ca": tls_ca, "tls-cert": tls_cert, "tls-key": tls_key}
        self._flags = [f"--server={server}"]
        self._flags += [f"--{flag}={os.path.abspath(path)}" for flag, path in files.items() if path]
        self._variables = {
            "ELIGO_TOKEN": token or "",
            "ELIGO_PRIVATE_NETWORK": str(int(private_network)),
        }

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        request_id: str | None = None,
        priority: int = 0,
        tags: str | Iterable[str] = (),
    ) -> Job:
        """Queues a job file, or a dict of the same shape, with the files that it names.

        `overrides` are as `--set`'s, such as {"stop.steps": 10_000}. Submitting again with the same
        `request_id` makes no second job, and neither do this method's own retries.
        """
        spec, folder = self._parse(job, overrides)
        for section, field in _named_files(spec):
            own = getattr(spec, section)
            setattr(own, field, self._upload(_contents(folder / getattr(own, field))))
        archive = _take_code(spec, folder)
        fields = {"spec": spec, "request_id": request_id or uuid.uuid4().hex}
        fields |= {"priority": priority, "tags": as_list(tags)}
        try:
            return read_job(retry(lambda: self._channel.call("SubmitJob", **fields)).job)
        except Error as error:
            if not archive or error.code != "FAILED_PRECONDITION":
                raise
        self._upload(archive)  # Only if the coordinator lacks it.
        return read_job(retry(lambda: self._channel.call("SubmitJob", **fields)).job)

    def find(
        self, job: StrPath | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
    ) -> Job | None:
        """The caller's newest job with the same settings and code, unless cancelled or failed."""
        spec, folder = self._parse(job, overrides)
        named = (other for other in self._own_jobs() if other.name == spec.name)
        pack_once = cache(lambda *entries: pack(folder, entries))
        return next((j for j in named if self._has_spec(j, spec, folder, pack_once)), None)

    def _find_inheriting(
        self, job: StrPath | Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Job | None:
        """The same, but what the job leaves out may have any value."""
        pack_once = cache(lambda *entries: pack(folder, entries))
        for other in self._own_jobs():
            try:
                spec, folder = self._parse(job, overrides, other.job_id)
            except Error as error:
                if error.code != "INVALID_ARGUMENT":
                    raise
                continue
            if self._has_spec(other, spec, folder, pack_once):
                return other
        return None

    def _own_jobs(self) -> Iterator[Job]:
        caller = self._channel.call("ListJobs", page_size=1).caller
        return self.jobs(owner=caller or None, state=("queued", "running", "paused", "succeeded"))

    def _has_spec(self, job: Job, typed: Any, folder: Path, packer: Callable[..., bytes]) -> bool:
        stored, spec = self._channel.call("GetJob", job_id=job.job_id).spec, deepcopy(typed)
        for section, field in _named_files(spec):
            own = getattr(spec, section)
            if (source := folder / getattr(own, field)).exists():
                setattr(own, field, sha256(_contents(source)).hexdigest())
            else:  # It has gone, and the job has its own copy.
                setattr(own, field, getattr(getattr(stored, section), field))
        if spec.env.code:
            spec.env.code[:] = [sha256(packer(*spec.env.code)).hexdigest()]
        return bool(stored == spec)

    def status(self, job: Job | str) -> Job:
        return self._ask("GetJob", job)

    def spec(self, job: Job | str) -> dict[str, Any]:
        """The resolved job, in Protobuf's JSON form of eligo.v1.JobSpec."""
        answer = self._channel.call("GetJob", job_id=_id(job))
        if not answer.HasField("spec"):
            message = f"access denied: job {_id(job)} is {answer.job.owner}'s"
            raise Error(message, "PERMISSION_DENIED")
        return dict(json_format.MessageToDict(answer.spec, preserving_proto_field_name=True))

    def jobs(
        self,
        *,
        tag: str | Iterable[str] = (),
        state: str | Iterable[str] = (),
        owner: str | None = None,
    ) -> Iterator[Job]:
        """Those with all of the tags and one of the states, newest first, a page at a time."""
        tags, states, token = as_list(tag), as_list(state), ""
        if owner == "" or not set(states) <= set(_STATES):
            raise ValueError(f"owner cannot be empty, and a state is one of {', '.join(_STATES)}")
        wanted = {"tags": tags, "states": [f"JOB_STATE_{each.upper()}" for each in states]}
        while True:
            page = self._channel.call("ListJobs", page_token=token, owner=owner, **wanted)
            yield from map(read_job, page.jobs)
            if not (token := page.next_page_token):
                return

    def workers(self) -> list[Worker]:
        return [read_worker(worker) for worker in self._channel.call("ListWorkers").workers]

    def watch(
        self, job: Job | str, *, after: int = 0, patience: float = PATIENCE_SECONDS
    ) -> Iterator[Event]:
        """Each event after that sequence number, once and in order, until the job is over.

        If a coordinator that has answered goes away, this waits `patience` seconds for its return.
        """
        self.status(job)
        return self._follow(_id(job), after, patience, None)

    def wait(
        self, job: Job | str, *, timeout: float | None = None, patience: float = PATIENCE_SECONDS
    ) -> Job:
        """The job once it is over, whether or not it succeeded.

        Raises TimeoutError after `timeout` seconds, and leaves the job as it is.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        last = self.status(job)
        if last.state not in ("succeeded", "failed", "cancelled"):
            for event in self._follow(last.job_id, 0, patience, deadline):
                last = event.status or last
        return last

    def progress(self, job: Job | str) -> list[Progress]:
        """The learning curve so far, as rows for pandas.DataFrame."""
        rows: list[Progress] = []
        for response in self._channel.receive("WatchJob", job_id=_id(job), history_only=True):
            if row := read_event(response.event).progress:
                # A recovery in the middle of the call repeats some steps.
                while rows and rows[-1]["steps"] >= row["steps"]:
                    rows.pop()
                rows.append(row)
        return rows

    def logs(self, job: Job | str) -> str:
        """The last 1 MiB that the job's environments have printed."""
        return "".join(piece.text for piece in self._channel.receive("ReadLogs", job_id=_id(job)))

    def follow_logs(self, job: Job | str, *, patience: float = PATIENCE_SECONDS) -> Iterator[str]:
        """The same in pieces, and then what comes until the job is over. It waits as `watch`."""
        self.status(job)
        fields: dict[str, Any] = {"job_id": _id(job), "follow": True}

        def pieces() -> Iterator[str]:
            for piece in self._stream("ReadLogs", fields, patience, None):
                fields["offset"] = piece.next_offset
                yield piece.text

        return pieces()

    def pause(self, job: Job | str) -> Job:
        return self._ask("PauseJob", job)

    def resume(self, job: Job | str) -> Job:
        return self._ask("ResumeJob", job)

    def cancel(self, job: Job | str) -> Job:
        return self._ask("CancelJob", job)

    def delete(self, job: Job | str) -> None:
        """Removes a job that is over, with its files."""
        self._channel.call("DeleteJob", job_id=_id(job))

    def download(self, job: Job | str, out: StrPath) -> Path:
        """Fetches the run folder, also while the job runs, into one that is new or empty.

        Returns that folder. If it fails, no file of the run is left there.
        """
        self.status(job)
        with closing(self._channel.receive("DownloadRun", job_id=_id(job))) as pieces:
            write_run(pieces, Path(out))
        return Path(out)

    def _ask(self, method: str, job: Job | str) -> Job:
        return read_job(self._channel.call(method, job_id=_id(job)).job)

    def _parse(
        self,
        job: StrPath | Mapping[str, Any],
        overrides: Mapping[str, Any] | None,
        resumed: str = "",
    ) -> tuple[Any, Path]:
        """The JobSpec, and the folder that its paths are relative to."""
        if isinstance(job, Mapping):
            text, label, folder = to_json(job).encode(), "job", Path()
        else:
            with open(job, "rb") as file:
                text = file.read(_MAX_JOB_BYTES + 1)
            label, folder = os.fsencode(job).decode(errors="replace"), Path(job).parent
        if len(text) > _MAX_JOB_BYTES:
            raise Error(f"{label} is larger than the limit of 1 MiB", "INVALID_ARGUMENT")
        flags = [to_flag(path, value) for path, value in (overrides or {}).items()]
        call = self._channel.call
        return retry(
            lambda: call(
                "ParseJob", text=text, label=label, overrides=flags, resumed_job_id=resumed
            )
        ).spec, folder

    def _upload(self, content: bytes) -> str:
        def attempt() -> str:
            starts = range(0, len(content), _CHUNK_BYTES)
            chunks = ({"data": content[start : start + _CHUNK_BYTES]} for start in starts)
            return str(self._channel.send("UploadFile", chunks).sha256)

        return retry(attempt)

    def _follow(
        self, job_id: str, after: int, patience: float, deadline: float | None
    ) -> Iterator[Event]:
        fields = {"job_id": job_id, "after_sequence": after}
        for response in self._stream("WatchJob", fields, patience, deadline):
            fields["after_sequence"] = response.event.sequence
            yield read_event(response.event)

    def _stream(
        self, method: str, fields: Mapping[str, Any], patience: float, deadline: float | None
    ) -> Iterator[Any]:
        """After a break it calls again, with the fields as they are by then."""
        job_id = fields["job_id"]

        def time_left() -> float | None:
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                raise TimeoutError(f"job {job_id} is not over yet")
            return None if left is None else min(left, 86_400)

        lost_at = None
        while True:
            try:
                if lost_at is not None:
                    seconds = min(time_left() or CALL_SECONDS, CALL_SECONDS)
                    self._channel.call("GetJob", seconds, job_id=job_id)
                    lost_at = None
                yield from self._channel.receive(method, time_left(), **fields)
                return
            except Error as error:
                if not may_pass(error):
                    raise
                failure = error
            pause = min(time_left() or RECONNECT_SECONDS, RECONNECT_SECONDS)
            lost_at = lost_at or time.monotonic()
            if time.monotonic() - lost_at > patience:
                raise failure
            time.sleep(pause)


def _id(job: Job | str) -> str:
    return job.job_id if isinstance(job, Job) else job


def _named_files(spec: Any) -> list[tuple[str, str]]:
    """The section and the field of each, but for `env.code`."""
    fields = [("model", "init_from"), ("model", "weights"), ("imitation", "demonstrations")]
    return [(section, field) for section, field in fields if getattr(spec, section).HasField(field)]


def _contents(path: Path) -> bytes:
    return pack(path, ["."]) if path.is_dir() else path.read_bytes()


def _take_code(spec: Any, folder: Path) -> bytes:
    """Packs `env.code`, and leaves the archive's SHA-256 in its place."""
    if not spec.env.code:
        return b""
    archive = pack(folder, spec.env.code)
    spec.env.code[:] = [sha256(archive).hexdigest()]
    return archive


def retry(call: Callable[[], _T]) -> _T:
    for _ in range(_ATTEMPTS - 1):
        try:
            return call()
        except Error as error:
            if not may_pass(error):
                raise
        time.sleep(RECONNECT_SECONDS)
    return call()

"""`eligo.submit`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eligo._client import Client
from eligo._compose import compose
from eligo._job import StrPath
from eligo._records import Job


def submit(
    environment: StrPath | Callable[..., Any] | Mapping[str, Any],
    /,
    *,
    server: str | Client | None = None,
    steps: float | None = None,
    priority: int = 0,
    tags: str | Iterable[str] = (),
    request_id: str | None = None,
    **settings: Any,
) -> Job:
    """Queues on a service the job that `train` would run, and returns its status at once.

    Without `server`, the service is the one that `Client()` finds. A `Client` then waits for the
    job and downloads its run, or `train(…, resume=True)` with the same arguments does both.
    """
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        job, overrides = compose(environment, steps, settings, scratch, remote=True)
        client = server if isinstance(server, Client) else stack.enter_context(Client(server))
        return client.submit(job, overrides, request_id=request_id, priority=priority, tags=tags)

"""`eligo.train`. The training itself is the program's, or a service's."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol

from eligo._compose import check_submission, compose
from eligo._errors import Error, failure
from eligo._job import StrPath
from eligo._local import LocalTraining
from eligo._records import Event, Job
from eligo._run import Run
from eligo._watcher import Callback, Watcher

if TYPE_CHECKING:
    from eligo._client import Client


class _Training(Protocol):
    def events(self) -> Iterator[Event]: ...
    def stop(self) -> None: ...
    def outcome(self) -> tuple[Path, Job]: ...
    def close(self) -> None: ...


def train(
    environment: StrPath | Callable[..., Any] | Mapping[str, Any],
    /,
    *,
    steps: float | None = None,
    out: StrPath | None = None,
    threads: int | None = None,
    resume: bool = False,
    server: "str | Client | None" = None,
    callback: Callback | None = None,
    quiet: bool = False,
    fork: bool = True,
    priority: int = 0,
    tags: str | Iterable[str] = (),
    **settings: Any,
) -> Run:
    """Trains an agent, and returns the run (docs/python.md).

    `environment` is a Gymnasium id, a class, or a function that returns an environment or, from
    `num_envs`, a VectorEnv. It may instead be a job file's path, or a dict of that shape.
    `settings` are a job file's top-level keys, and `steps` is `stop.steps`. The algorithm is PPO
    unless another is named. `model` may be a `torch.nn.Module` (docs/pytorch.md).

    `callback(progress)` gets each point of the curve, and each evaluation as the last point with
    "evaluation_return" added. If it returns False, the run saves and ends: at that very step here,
    and as soon as it can on a service. It also does so at Ctrl-C, before KeyboardInterrupt is
    raised. Either way, `resume=True` goes on with it.

    Raises Error for a wrong setting, for a job that fails, with any traceback of the environment,
    and for one that is cancelled from elsewhere.
    """
    if server is not None and threads is not None:
        raise TypeError("`threads` is for training here; a service shares out its own")
    check_submission(server, priority, tags)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        job, overrides = compose(
            environment, steps, settings, scratch, remote=server is not None, resume=resume
        )
        watcher = stack.enter_context(closing(Watcher(callback, quiet)))
        training: _Training
        if server is None:
            flags = ["--resume"] * resume + ["--fork"] * fork
            flags += [] if out is None else [f"--out={os.fspath(out)}"]
            flags += [] if threads is None else [f"--threads={threads}"]
            training = LocalTraining(job, overrides, flags, watcher)
        else:
            from eligo._remote import RemoteTraining

            training = RemoteTraining(
                job, overrides, server, out, watcher, resume=resume, priority=priority, tags=tags
            )
        stack.callback(training.close)
        path, status = _follow(training, watcher)
    if status.state == "failed":
        raise failure(f"the job failed: {status.error}", "ABORTED")
    return Run(path, job=status)


def _follow(training: _Training, watcher: Watcher) -> tuple[Path, Job]:
    try:
        going = all(map(watcher.take, training.events()))
    except BaseException as error:
        try:
            training.stop()
            path, _ = training.outcome()
            if isinstance(error, KeyboardInterrupt):
                watcher.say(f"saved in {path}; to go on, repeat the call with resume=True")
        except Error:
            pass  # It had not begun, and what ended it matters more.
        raise
    if not going:
        training.stop()
    return training.outcome()

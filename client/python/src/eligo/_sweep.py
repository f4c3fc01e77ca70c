"""`eligo.sweep`. The sweep itself is the program's."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from eligo._compose import check_submission, compose
from eligo._errors import failure
from eligo._job import StrPath, as_list, to_json
from eligo._options import marked_at
from eligo._process import Process
from eligo._records import Job, read_job
from eligo._run import Run
from eligo._schema import event_of
from eligo._watcher import Callback, Watcher

if TYPE_CHECKING:
    from eligo._client import Client


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """How one combination did. It has no score unless each of its seeds has one."""

    settings: dict[str, Any] = field(hash=False)
    score: float | None
    interval: tuple[float, float] | None
    # By seed. A run that never began has no folder, and is missing from `runs`.
    runs: tuple[Run, ...] = field(repr=False)
    scores: tuple[float | None, ...] = field(repr=False)
    errors: tuple[str | None, ...] = field(repr=False)
    steps_to_target: float | None = None


def sweep(
    environment: StrPath | Callable[..., Any] | Mapping[str, Any],
    /,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 3,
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
) -> list[SweepResult]:
    """Trains every combination of `vary` on each seed; returns them best first (docs/sweeps.md).

    `vary` has the values for each dotted field, as {"ppo.gamma": [0.9, 0.99]}. The rest is as for
    `train`, except that a repeated call goes on with or without `resume`, and that `callback` gets
    {"run_dir", "job"} as each run ends. If it returns False, the ranking so far is returned.

    Raises Error for a wrong setting, before any run starts, and if every run fails.
    """
    vary = vary or {}
    if not isinstance(vary, Mapping):
        raise TypeError(f"vary must be a dict from each field to its values, not {vary!r}")
    if not isinstance(seeds, Integral):
        raise TypeError(f"seeds is how many to take, from the job's seed up, not {seeds!r}")
    check_submission(server, priority, tags)
    flags = ["sweep", f"--seeds={seeds}", *["--fork"] * fork]
    vary = {path: _values(path, values) for path, values in vary.items()}
    for path, values in vary.items():
        flags.append(f"--vary={path}=[{', '.join(to_json(value, path) for value in values)}]")
    flags += [] if out is None else [f"--out={os.fspath(out)}"]
    flags += [] if threads is None else [f"--threads={threads}"]
    flags += [f"--priority={priority}"] * (priority != 0) + [f"--tag={t}" for t in as_list(tags)]
    variables: dict[str, str] = {}
    if isinstance(server, str):
        flags.append(f"--server={server}")
    elif server is not None:
        flags += server._flags
        variables = server._variables

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        job, overrides = compose(environment, steps, settings, scratch, remote=server is not None)
        watcher = stack.enter_context(closing(Watcher(callback, quiet)))
        process = Process(flags, job, overrides, watcher.relay, variables)
        stack.callback(process.close)
        outcome = _follow(process, watcher)
        watcher.say(f"the report is {Path(outcome['sweep_dir'], 'report.html')}")
    results = [_read_result(result, vary) for result in outcome["results"]]
    if all(all(result.errors) for result in results):
        raise failure(f"every run failed: {results[0].errors[0]}", "ABORTED")
    return results


def _values(path: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"vary[{path!r}] must be a list of values, not {values!r}")
    return list(values)


def _follow(process: Process, watcher: Watcher) -> dict[str, Any]:
    outcome: dict[str, Any] = {}

    def finished_runs() -> Iterator[dict[str, Any]]:
        for event in process.events():
            if event["event"] == "notice":
                watcher.say(event["text"])
            elif event["event"] == "progress":
                watcher.count(event["finished_runs"], event["runs"])
            elif event["event"] == "results":
                outcome.update(event)
            elif event["event"] == "run":
                yield {"run_dir": Path(event["run_dir"]).absolute(), "job": _job(event["status"])}

    try:
        going = all(map(watcher.call, finished_runs()))
    except BaseException:
        process.stop(finished_runs())
        if outcome:
            watcher.say(f"saved in {outcome['sweep_dir']}; to go on, repeat the call")
        raise
    if not going:
        process.stop(finished_runs())
    process.check(has_result=bool(outcome))
    return outcome


def _job(status: dict[str, Any]) -> Job:
    return read_job(event_of({"event": "status", **status}).status)


def _read_result(result: dict[str, Any], vary: Mapping[str, Iterable[Any]]) -> SweepResult:
    def as_given(path: str, value: Any) -> Any:
        """An option that JSON cannot hold comes back with its notes."""
        noted = vary.get(path, ()) if isinstance(value, dict | list) else ()
        return next((each for each in noted if marked_at(path, each) == value), value)

    return SweepResult(
        settings={path: as_given(path, value) for path, value in result["settings"].items()},
        score=result["score"],
        interval=result["interval"] and tuple(result["interval"]),
        runs=tuple(Run(path) for path in result["runs"] if Path(path, "job.yaml").exists()),
        scores=tuple(result["scores"]),
        errors=tuple(result["errors"]),
        steps_to_target=result["steps_to_target"],
    )

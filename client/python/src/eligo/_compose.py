"""From the arguments of `train` and `sweep` to a job."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from eligo._archive import pack
from eligo._environment import describe
from eligo._job import StrPath
from eligo._options import in_order_for

_JOB_FILES = (".yaml", ".yml", ".json")
ALGORITHMS = ("ppo", "actor_critic")


def check_submission(server: object, priority: int, tags: str | Iterable[str]) -> None:
    if server is None and (priority or tags):
        raise TypeError("`priority` and `tags` are for a service; name it in `server`")


def compose(
    environment: Any,
    steps: float | None,
    settings: dict[str, Any],
    scratch: Path,
    *,
    remote: bool,
    inherits: bool = False,
) -> tuple[StrPath | Mapping[str, Any], dict[str, Any]]:
    """Returns the job, and the overrides of a job file. One that `inherits` resumes a run."""
    if steps is not None:
        settings = _merge(settings, {"stop": {"steps": steps}})
    if isinstance(environment, Mapping):
        return _merge(environment, settings), {}
    if isinstance(environment, os.PathLike) or (
        isinstance(environment, str)
        and (environment.endswith(_JOB_FILES) or os.path.isfile(environment))
    ):
        return environment, dict(_flatten(settings))

    env = settings.get("env", {})
    if not isinstance(env, Mapping):
        raise TypeError("`env` is for the rest of that section of a job, such as {'options': {…}}")
    code = env.get("code", [])
    code = [code] if isinstance(code, str | os.PathLike) else code
    named, pickled = describe(environment, env.get("options") or {}, alone=remote and not code)
    env = {**env, **named}
    if isinstance(env.get("options"), Mapping):
        env["options"] = in_order_for(environment, env["options"])
    if code or pickled:
        (scratch / "code.zip").write_bytes(pack(Path(), code, pickled))
        env["code"] = [scratch / "code.zip"]
    algorithm: dict[str, Any] = {} if inherits or settings.keys() & ALGORITHMS else {"ppo": {}}
    return algorithm | settings | {"env": env}, {}


def _merge(job: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each key of a section replaces the job's."""
    merged = dict(job)
    for key, value in settings.items():
        both = isinstance(value, Mapping) and isinstance(job.get(key), Mapping)
        merged[key] = {**job[key], **value} if both else value
    return merged


def _flatten(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value

"""From the arguments of `train` and `sweep` to a job."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eligo._archive import pack
from eligo._environment import describe, describe_game, describe_teacher
from eligo._games import find_game
from eligo._job import StrPath, overrides_of
from eligo._modules.settings import module_in, with_translation, without_module
from eligo._options import in_order_for

_JOB_FILES = (".yaml", ".yml", ".json")
_ALGORITHMS = ("ppo", "sac", "actor_critic")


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
    resume: bool = False,
) -> tuple[StrPath | Mapping[str, Any], dict[str, Any]]:
    """Returns the job, and the overrides of a job file."""
    if (module := module_in(settings)) is not None:
        settings = without_module(settings)
        job, overrides = compose(environment, steps, settings, scratch, remote=remote)
        settings = with_translation(settings, module, job, overrides, scratch, resume=resume)
    if steps is not None:
        settings = settings | {"stop": {**(settings.get("stop") or {}), "steps": steps}}
    if isinstance(environment, os.PathLike) or (
        isinstance(environment, str)
        and (environment.endswith(_JOB_FILES) or os.path.isfile(environment))
    ):
        settings, pickled = _with_imitation(settings, alone=False)
        if pickled:
            raise TypeError(
                "beside a job file, the teacher must be in a module that is as it was imported; or"
                " pass the environment itself"
            )
        return environment, overrides_of(settings)

    is_job = isinstance(environment, Mapping)
    job = _merge(environment if is_job else {}, settings)
    env = job.get("env", {})
    if not isinstance(env, Mapping):
        raise TypeError("`env` is for the rest of that section of a job, such as {'options': {…}}")
    code = env.get("code", [])
    code = [code] if isinstance(code, str | os.PathLike) else code
    job, pickled = _with_imitation(job, alone=remote and not code)
    if is_job and not pickled:
        return job, {}
    if not is_job:
        options, alone = env.get("options") or {}, remote and not code
        game = find_game(environment, options, certain=job.get("agents") is not None)
        if game is None:
            named, own = describe(environment, options, alone=alone)
        else:
            named, own = describe_game(game, alone=alone)
        env, pickled = {**env, **named}, pickled | own
        if isinstance(env.get("options"), Mapping):
            env["options"] = in_order_for(environment, env["options"])
    if code or pickled:
        (scratch / "code.zip").write_bytes(pack(Path(), code, pickled))
        env = {**env, "code": [scratch / "code.zip"]}
    return job | {"env": env}, {}


def _with_imitation(
    settings: dict[str, Any], *, alone: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Names what the section holds as objects, and returns what to add to the archive."""
    imitation = settings.get("imitation")
    pickled: dict[str, bytes] = {}
    if not isinstance(imitation, Mapping):
        return settings, {}
    imitation = dict(imitation)
    if not isinstance(teacher := imitation.get("teacher", ""), str):
        imitation["teacher"], pickled = describe_teacher(teacher, alone=alone)
    if isinstance(logs := imitation.get("demonstrations"), str | os.PathLike):
        imitation["demonstrations"] = Path(logs).expanduser().absolute()
    elif logs is not None and hasattr(logs, "storage"):  # A MinariDataset.
        if len(logs) != logs.storage.total_episodes:
            raise ValueError(
                "a part of a Minari dataset cannot be sent; save it as a dataset first"
            )
        imitation["demonstrations"] = Path(logs.storage.data_path).absolute()
    return settings | {"imitation": imitation}, pickled


def _merge(job: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Does to a dict what `overrides_of(settings)` do to a file."""
    merged = dict(job)
    for key, value in settings.items():
        old = job.get(key)
        merged[key] = value
        if isinstance(value, Mapping) and isinstance(old, Mapping):
            merged[key] = {**old, **value}
            if key == "model" and "graph" in value:
                merged[key] = {k: v for k, v in merged[key].items() if k not in ("mlp", "layers")}
            if all(isinstance(each.get("options"), Mapping) for each in (old, value)):
                merged[key]["options"] = {**old["options"], **value["options"]}
    replaced = any(settings.get(name) == {} for name in _ALGORITHMS)
    for name in _ALGORITHMS:
        if settings.get(name, {}) is None or (replaced and name not in settings):
            merged.pop(name, None)
    return merged

"""Replaces a module among the arguments of `train` with the settings that stand for it."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eligo._errors import Error
from eligo._job import StrPath, override_file, to_json
from eligo._modules.inputs import space_of
from eligo._program import ask


def module_in(settings: Mapping[str, Any]) -> Any:
    """None if the model is no module."""
    model = settings.get("model")
    if isinstance(model, Mapping):
        return model.get("torch")
    modules = getattr(sys.modules.get("torch.nn"), "Module", ())
    if isinstance(model, type) and issubclass(model, modules):
        raise TypeError(f"model must be a module, and not its class; write {model.__name__}(…)")
    return model if isinstance(model, modules) else None


def without_module(settings: Mapping[str, Any]) -> dict[str, Any]:
    model = settings["model"] if isinstance(settings["model"], Mapping) else {}
    if forms := [form for form in ("mlp", "layers", "graph") if form in model]:
        raise TypeError(f"model has both torch and {forms[0]}; keep one")
    rest = {key: value for key, value in model.items() if key != "torch"}
    others = {key: value for key, value in settings.items() if key != "model"}
    return others | ({"model": rest} if rest else {})


def with_translation(
    settings: Mapping[str, Any],
    module: Any,
    job: StrPath | Mapping[str, Any],
    overrides: Mapping[str, Any],
    scratch: Path,
    *,
    resume: bool,
) -> dict[str, Any]:
    """`settings` lack the module, and make that job. A run that resumes has its own weights."""
    from eligo._modules.graph import Untranslatable
    from eligo._modules.translation import translate

    task, history = _find_task(job, overrides)
    try:
        translation = translate(module, space_of(task, history), history)
    except Untranslatable as error:
        message = f"eligo cannot train this {type(module).__name__}: {error}"
        raise Error(message, "INVALID_ARGUMENT") from error.__cause__
    model = {**settings.get("model", {}), "graph": translation.graph}
    if not resume:
        model["weights"] = scratch / "weights.safetensors"
        model["weights"].write_bytes(translation.weights)
    normalize = {"masks": translation.masks} if translation.masks else {}
    normalize |= settings.get("normalize") or {}
    return {**settings, "model": model} | ({"normalize": normalize} if normalize else {})


def _find_task(
    job: StrPath | Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], int | None]:
    """And `env.history`. The program makes the environment, in a process of its own."""
    if isinstance(job, Mapping):
        sections = {key: job[key] for key in ("env", "rollout") if key in job}
        found = ask("check", "--spaces", "-", text=to_json(sections | {"stop": {"steps": 1}}))
    else:
        own = {path: v for path, v in overrides.items() if path.startswith(("env.", "rollout."))}
        with override_file(own | {"stop.steps": 1}) as flags:
            found = ask("check", "--spaces", f"--set-file={flags.name}", "--", os.fspath(job))
    return found["task"], found.get("history")

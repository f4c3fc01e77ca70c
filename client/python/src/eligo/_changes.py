"""Finds what a script has changed in the modules that its environment is imported from.

A module keeps no record of that, so a new Python imports it, and the two are compared.
"""

import json
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import NamedTuple

from eligo import _digests, _program
from eligo._pickling import Call, can_import, dumps, is_installed

_RUN = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"


class Changes(NamedTuple):
    calls: list[Call]  # They make the same changes elsewhere.
    to_spec: bool  # Whether the registry has another entry for the id than its module made.


def find_changes(
    used: Collection[str], homes: Collection[str], alone: bool, spec_id: str = ""
) -> Changes:
    """`used` are the modules that the environment refers to, and `homes` those that define it.

    All of the user's own modules that they import count. Of packages, only the constants of
    `homes` do, since the rest changes by being used.
    """
    watched = {
        name: is_installed(module)
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name
        if (name in homes or not is_installed(module)) and can_import(module, alone)
        if name.partition(".")[0] != "eligo"
    }
    imports = sorted(watched.keys() & {*used, *homes})
    can_differ = spec_id or any(not watched[name] for name in imports)
    if not (can_differ or _digests.variables(dict.fromkeys(imports, True))):
        return Changes([], False)
    fresh = _import_anew(imports, watched, spec_id)
    if fresh is None:  # Training will say why.
        return Changes([], False)
    watched = {name: only_constants for name, only_constants in watched.items() if name in fresh}
    changed = {k for k, own in _digests.digests(watched, spec_id).items() if own != fresh.get(k)}
    if changed:
        # What differs at each import, such as a port that is picked there, is each process's own.
        again = _import_anew(imports, watched, spec_id) or fresh
        changed = {key for key in changed if fresh.get(key) == again.get(key)}
    variables = {key: each for key, each in _digests.variables(watched).items() if key in changed}
    return Changes(_calls(variables, alone), "" in changed)


def _import_anew(
    imports: list[str], watched: dict[str, bool], spec_id: str
) -> dict[str, str] | None:
    with TemporaryDirectory() as folder:
        answer = Path(folder, "digests")
        subprocess.run(
            [sys.executable, "-c", _RUN, _digests.__file__],
            input=json.dumps([imports, watched, spec_id, str(answer)]).encode(),
            capture_output=True,
            env=_program.variables(),
        )
        return json.loads(answer.read_text()) if answer.exists() else None


def _calls(changed: dict[str, _digests.Variable], alone: bool) -> list[Call]:
    edited = [
        key for key, each in changed.items() if _digests.is_defined_as(each.value, *key.split(":"))
    ]
    changed = {key: each for key, each in changed.items() if key not in edited}
    if edited and changed:
        raise TypeError(
            f"the file that defines {edited[0]} has been edited since it was imported, and"
            f" {min(changed)} differs here from what the file says; reload the module"
        )
    for key, variable in changed.items():
        try:
            dumps(variable.value, alone)
        except TypeError as error:
            raise TypeError(
                f"{key} has changed since it was imported, and cannot be sent to the processes that"
                f" run the environment: {error.__cause__}. To train on the module as it is"
                " imported, name it in a job's env.factory"
            ) from error
    return [Call(setattr, *variable) for variable in changed.values()]

"""From a job's `env.pettingzoo` to a batch of tables."""

from __future__ import annotations

import json
import sys
from typing import Any

from eligo_bridge import making
from eligo_bridge.batch import word
from eligo_bridge.copies import Copies
from eligo_bridge.faults import Fault, Lack, require
from eligo_bridge.options import options_of
from eligo_bridge.tables import ParallelTable, Table, TurnTable

# Well-known modules, by the namespace that they register when imported.
REGISTRARS = {"mpe": "mpe2"}


def with_tables(copies: type[Copies]) -> type[Copies]:
    class Tables(copies):  # type: ignore[misc, valid-type]
        def make_one(self) -> Table:
            env = make_game(self.spec["pettingzoo"], self.source.pickled, options_of(self.spec))
            own, self.mask_setting = word(self.spec["action_mask"]), "info"
            limit = int(self.spec.get("max_episode_steps", 0))
            return kind_of(env)(env, own, limit, list(self.reductions), self.in_trial)

        def describe(self) -> str:
            table = self.envs[0]
            self.time_limit = table.limit
            return json.dumps({**json.loads(super().describe()), "game": table.describe()})

        def flaws(self) -> str:
            found = json.loads(super().flaws())["warnings"]
            return json.dumps({"warnings": found + self.envs[0].flaws()[:1]})

    return Tables


def kind_of(env: Any) -> type[Table]:
    pettingzoo = require("pettingzoo", "install pettingzoo")
    if isinstance(env, pettingzoo.AECEnv):
        return TurnTable
    if isinstance(env, pettingzoo.ParallelEnv):
        return ParallelTable
    raise Fault(f"it must return a ParallelEnv or an AECEnv, not {type(env).__name__}")


def make_game(name: str, pickled: Any, options: dict[str, Any]) -> Any:
    if pickled is not None:
        return pickled(**options)
    module, _, own = name.rpartition(":")
    is_name = module and all(map(str.isidentifier, own.split(".")))
    if is_name and hasattr(sys.modules[module], own.partition(".")[0]):
        return making.find_factory(name)(**options)

    pettingzoo = require("pettingzoo", "install pettingzoo")
    if not hasattr(pettingzoo, "make"):
        raise Lack(f"PettingZoo {pettingzoo.__version__} has no registry; write module:function")
    from pettingzoo.env_registry import exceptions

    for kind in ("parallel", "aec"):
        try:
            return pettingzoo.make(kind, own, **options)
        except exceptions.FailedToImport as error:
            raise Lack(f"{error} The cause is: {error.__cause__}") from None
        except exceptions.PettingZooRegistryError as error:
            unknown = str(error).partition(" Available environments")[0]
    if is_name:
        raise Fault(f"the module {module} has no function {own}; it is {making.file_of(module)}")
    registrar = REGISTRARS.get(own.partition("/")[0], "MODULE")
    raise Lack(unknown + ("" if module else f" If a module registers it, write {registrar}:{own}"))

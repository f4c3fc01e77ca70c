"""A run folder."""

import csv
import dataclasses
import html
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from eligo._archive import pack
from eligo._environment import describe_teacher
from eligo._job import StrPath, override_file, overrides_of
from eligo._program import ask
from eligo._records import Job, Progress, Score, read_job
from eligo._schema import event_of

if TYPE_CHECKING:
    from eligo._policy import Policy

_COUNTS = ("updates", "steps", "episodes", "cut_episodes")


class Run:
    """What training has left in the folder `path`. Only `evaluate` runs its environment's code."""

    def __init__(self, path: StrPath, *, job: Job | None = None) -> None:
        self.path = Path(path).absolute()
        self._job = job
        if not (self.path / "job.yaml").is_file():
            raise FileNotFoundError(f"{path} is no run folder: it has no job.yaml")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str | None:
        """In a frame of its own, so that the page's style and scripts stay there."""
        report = self.path / "report.html"
        if not report.exists():
            return None
        page = html.escape(report.read_text("utf-8"))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    @property
    def job(self) -> Job:
        """As training ended or, in a folder that was opened, at the newest checkpoint."""
        if self._job is not None:
            return self._job
        return read_job(event_of({"event": "status", **ask("inspect", str(self.path))}).status)

    @property
    def progress(self) -> list[Progress]:
        """The rows of progress.csv, as for pandas.DataFrame."""
        return cast(list[Progress], self._rows("progress.csv"))

    @property
    def evaluations(self) -> list[dict[str, Any]]:
        """The rows of evaluation.csv, or none if the job has no evaluation."""
        return self._rows("evaluation.csv") if (self.path / "evaluation.csv").exists() else []

    @cached_property
    def policy(self) -> "Policy":
        """The last one."""
        return _load(self._file(best=False))

    @cached_property
    def best_policy(self) -> "Policy":
        return _load(self._file(best=True))

    @property
    def policies(self) -> "Mapping[str, Policy]":
        """A game's last ones, by the name of their role."""
        return self.policy.roles

    def evaluate(
        self,
        episodes: int = 100,
        *,
        seed: int = 0,
        sample: bool = False,
        best: bool = False,
        env: Mapping[str, Any] | None = None,
        envs: int | None = None,
        max_episode_steps: int | None = None,
        opponent: "str | os.PathLike[str] | Callable[..., Any] | None" = None,
    ) -> Score:
        """Plays the last policy or the best, as `eligo eval` does.

        `env` is laid over the job's, and so is each key of its "options".

        In a game, the policy takes each seat in turn, and the `opponent` has the others: "random",
        a Policy, or a function of the observation. With "self", the policy has them all. By default
        rivals meet a random player, and other agents play together.
        """
        flags = [f"--episodes={episodes}", f"--seed={seed}", "--allow-env=*", "--allow-env=code:*"]
        flags += ["--sample"] * sample
        for name, value in (("envs", envs), ("max-episode-steps", max_episode_steps)):
            flags += [f"--{name}={value}"] * (value is not None)
        with (
            override_file(overrides_of({"env": env} if env else {})) as overrides,
            TemporaryDirectory() as scratch,
        ):
            flags += _opponent_flags(opponent, Path(scratch))
            score = ask("eval", str(self._file(best)), *flags, f"--set-file={overrides.name}")
        return Score(**{field.name: score[field.name] for field in dataclasses.fields(Score)})

    def export(
        self, path: StrPath, *, best: bool = False, parts: bool = False, role: str = ""
    ) -> Path:
        """Writes the last policy or the best as an ONNX model, and returns its path.

        With `parts`, each array of a Dict or Tuple observation is an input of its own. A game
        with several policies needs the `role` of one.
        """
        flags = [
            f"--onnx={os.fspath(path)}",
            *["--parts"] * parts,
            *[f"--role={role}"] * bool(role),
        ]
        ask("export", str(self._file(best)), *flags)
        return Path(path)

    def _file(self, best: bool) -> Path:
        return self.path / ("best.safetensors" if best else "policy.safetensors")

    def _rows(self, name: str) -> list[dict[str, Any]]:
        # A run that goes on may be in the middle of a line.
        lines = (self.path / name).read_text("utf-8").split("\n")[:-1]
        return [
            {key: (int if key in _COUNTS else float)(cell) if cell else None for key, cell in row}
            for row in map(dict.items, csv.DictReader(lines))
        ]


def _opponent_flags(opponent: Any, scratch: Path) -> list[str]:
    if opponent is None:
        return []
    if isinstance(opponent, Run):
        opponent = opponent._file(best=False)
    if isinstance(opponent, str | os.PathLike):
        return [f"--opponent={os.fspath(opponent)}"]
    from eligo._policy import Policy

    if isinstance(opponent, Policy):  # Its own file may have changed since it was read.
        return [f"--opponent={opponent.save(scratch / 'opponent.safetensors')}"]
    name, pickled = describe_teacher(opponent, alone=False)
    if not pickled:
        return [f"--opponent={name}"]
    (scratch / "code.zip").write_bytes(pack(Path(), [], pickled))
    return [f"--opponent={name}", f"--opponent-code={scratch / 'code.zip'}"]


def _load(path: Path) -> "Policy":
    from eligo._policy import Policy

    return Policy(path)

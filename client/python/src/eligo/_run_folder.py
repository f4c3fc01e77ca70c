"""Makes a run folder of a download's pieces. No path comes from the server."""

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eligo._schema import SERVICE

KINDS = SERVICE.file.pool.FindEnumTypeByName("eligo.v1.DownloadRunResponse.File").values_by_name
NAMES = {
    KINDS["FILE_JOB"].number: "job.yaml",
    KINDS["FILE_INIT"].number: "init.safetensors",
    KINDS["FILE_WEIGHTS"].number: "weights.safetensors",
    KINDS["FILE_DEMONSTRATIONS"].number: "demonstrations.zip",
    KINDS["FILE_CODE"].number: "code.zip",
    KINDS["FILE_POLICY"].number: "policy.safetensors",
    KINDS["FILE_BEST"].number: "best.safetensors",
    KINDS["FILE_PROGRESS"].number: "progress.csv",
    KINDS["FILE_CHECKPOINT"].number: "checkpoints/{update:012}.ckpt",
    KINDS["FILE_REPLAY"].number: "checkpoints/{update:012}.replay",
    KINDS["FILE_REPORT"].number: "report.html",
    KINDS["FILE_EVALUATION"].number: "evaluation.csv",
    KINDS["FILE_TENSORBOARD"].number: "tensorboard/events.out.tfevents.0000000000.eligo.000000",
}
MAY_HOLD_SECRETS = {
    KINDS[name].number
    for name in ("FILE_JOB", "FILE_CODE", "FILE_DEMONSTRATIONS", "FILE_CHECKPOINT", "FILE_REPLAY")
}


def write_run(pieces: Iterable[Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; name another folder")
    with TemporaryDirectory(dir=folder, suffix=".part") as temporary:
        (Path(temporary) / "checkpoints").mkdir()
        for (kind, update), parts in groupby(pieces, lambda piece: (piece.file, piece.update)):
            if kind not in NAMES:
                continue  # Only a later version knows it.
            path = Path(temporary) / NAMES[kind].format(update=update)
            path.parent.mkdir(exist_ok=True)
            path.touch(0o600 if kind in MAY_HOLD_SECRETS else 0o666)
            with path.open("wb") as file:
                file.writelines(part.data for part in parts)
                file.flush()
                os.fsync(file.fileno())
        for path in sorted(Path(temporary).iterdir()):
            path.rename(folder / path.name)

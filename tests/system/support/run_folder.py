"""Reads what a run leaves behind."""

import csv
import hashlib

from safetensors import safe_open
from safetensors.numpy import load_file


def checkpoints(run):
    """The updates that have a checkpoint, oldest first."""
    return sorted(int(path.stem) for path in run.glob("checkpoints/*.ckpt"))


def progress(run, name="progress.csv"):
    with (run / name).open() as file:
        return list(csv.DictReader(file))


def parameters(policy):
    tensors = load_file(policy)
    return {name: tensors[name] for name in sorted(tensors) if not name.startswith("normalizer.")}


def parameters_sha256(policy):
    return hashlib.sha256(b"".join(t.tobytes() for t in parameters(policy).values())).hexdigest()


def metadata(policy):
    with safe_open(policy, "numpy") as file:
        return file.metadata()


def contents(folder):
    """Every file and folder below this one, with the files' bytes."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }

"""Runs eligo and the peers' scripts, each as a process with one thread for its libraries."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ELIGO = ROOT / "build/bin/eligo"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Fields = Mapping[str, object]  # Of a job, as --set takes them.


class Unavailable(Exception):
    """A peer cannot run here. The message says why."""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float  # From before the process starts until it has exited.
    cpu_seconds: float  # With those of its children.
    peak_megabytes: float

    @property
    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.output)
        return report


def run(*command: str | Path, folder: str | None = None, **variables: str) -> Finished:
    """A failure ends the benchmark."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        env = os.environ | ONE_THREAD | variables
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=out, stderr=log, env=env, cwd=folder)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if child.returncode != 0:
            sys.exit(f"{log.read()}{' '.join(map(str, command))} exited with {child.returncode}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Finished(out.read(), seconds, cpu_seconds, usage.ru_maxrss * 1024 / 1e6)


def run_aside(*command: str | Path, **variables: str) -> Finished:
    """The same in an empty folder, which goes away with whatever the command wrote there."""
    with tempfile.TemporaryDirectory() as folder:
        return run(*command, folder=folder, **variables)


def example(name: str) -> Path:
    return ROOT / "examples" / f"{name}.yaml"


def train(job: Path, fields: Fields, *flags: str, threads: int = 1) -> Finished:
    overrides = [f"--set={key}={value}" for key, value in fields.items()]
    return run_aside(ELIGO, "train", job, "--json", f"--threads={threads}", *overrides, *flags)


@cache
def python_of(environment: str) -> Path | None:
    """Installs one of tools/environments, if need be. None if that fails."""
    script = ["bash", "-c", 'source tools/toolchain.sh && environment "$0"', environment]
    install = subprocess.run(script, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    return Path(install.stdout.strip(), "bin/python") if install.returncode == 0 else None


def peer(environment: str, script: str, *words: str, **variables: str) -> Finished:
    """Runs one of bench/peers."""
    python = python_of(environment)
    if python is None:
        raise Unavailable(f"tools/environments/{environment}.yml did not install")
    return run_aside(python, "-B", ROOT / "bench/peers" / script, *words, **variables)

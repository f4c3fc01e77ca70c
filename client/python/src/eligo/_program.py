"""Finds the program `eligo`, and runs it with this Python for its environments."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from eligo._errors import Error, failure


def find_program() -> str:
    own = Path(__file__).parent / "bin/eligo"
    named = os.environ.get("ELIGO_PROGRAM")
    found = shutil.which(named or (own if own.exists() else "eligo"))
    if found is None:
        raise Error(
            f"there is no program {named or 'eligo'} here; install eligo's wheel, which has it, or"
            " name it in ELIGO_PROGRAM",
            "FAILED_PRECONDITION",
        )
    return found


def variables() -> dict[str, str]:
    """Under which an environment imports what it would here."""
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    inherited = dict(os.environ)
    # A hash seed that the script has set itself came too late for its own hashes.
    at_start = Path("/proc/self/environ")
    if at_start.exists() and b"PYTHONHASHSEED=" not in at_start.read_bytes():
        inherited.pop("PYTHONHASHSEED", None)
    return inherited | {"ELIGO_PYTHON": sys.executable, "PYTHONPATH": path}


def ask(*words: str, text: str = "") -> dict[str, Any]:
    """What a command that reads `text` prints with --json. The rest goes to standard error."""
    done = subprocess.run(
        [find_program(), words[0], "--json", *words[1:]],
        input=text,
        capture_output=True,
        env=variables(),
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        raise failure(done.stderr.removeprefix("eligo: ").strip(), "INVALID_ARGUMENT")
    sys.stderr.write(done.stderr)
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer

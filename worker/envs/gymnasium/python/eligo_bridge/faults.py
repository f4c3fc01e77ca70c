"""What goes wrong, in words for the user. This needs nothing but the standard library."""

from __future__ import annotations

import importlib
import os
import shlex
import sys
import traceback
from types import ModuleType

FRAMES = 20  # The innermost ones.


class Fault(Exception):
    """The environment breaks a rule. The message says all, so it needs no traceback."""


class Lack(Fault):
    """This machine lacks something that another may have."""


def lacking(what: str, pip_words: str, other_way: str = "") -> Lack:
    python = shlex.quote(sys.executable)
    other_way = other_way or "name another interpreter in ELIGO_PYTHON"
    return Lack(f"{python} {what}; run `{python} -m pip {pip_words}`, or {other_way}")


def require(module: str, pip_words: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise lacking(f"has no module {error.name}", pip_words) from None


def explain(error: BaseException) -> str:
    """The last answer to eligo. It starts with the gist, as long messages are cut."""
    if isinstance(error, Fault):
        return f"{'?' if isinstance(error, Lack) else '!'}{error}"
    trace = error.__traceback__
    package = os.path.dirname(os.path.dirname(__file__))
    while trace and trace.tb_next and trace.tb_frame.f_code.co_filename.startswith(package):
        trace = trace.tb_next
    lines = traceback.format_exception(type(error), error, trace, limit=-FRAMES)
    gist = f"{type(error).__name__}: {error}".splitlines()[0]
    if len(gist) > 500:
        gist = gist[:500].rpartition(" ")[0]  # eligo would not know half of a secret.
    return f"!{gist}\n{''.join(lines)}"

"""eligo's exception, and an environment's own as one of its kind."""

import builtins
import linecache
import re

_TRACEBACK = "Traceback (most recent call last):\n"


class Error(Exception):
    """eligo refused a call, or a job failed. `code` is gRPC's name for why, such as "NOT_FOUND"."""

    def __init__(self, message: str, code: str) -> None:
        self.args = (message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[object, ...]:
        return failure, self.args


def failure(message: str, code: str) -> Error:
    """If the message has the traceback of a built-in exception, the result is one of those too."""
    _, traced, frames = message.rpartition(_TRACEBACK)
    raised = re.search(r"^\w+", frames, re.MULTILINE) if traced else None
    kind = getattr(builtins, raised[0], None) if raised else None
    if not (isinstance(kind, type) and kind.__name__.endswith("Error")):
        return Error(_with_source(message), code)
    both: type[Error] = type(kind.__name__, (Error, kind), {"__module__": "eligo"})
    error = both(_with_source(message), code)
    if isinstance(error, SyntaxError | ImportError):  # Python prints this in place of their str.
        error.msg = str(error)
    return error


def _with_source(traceback: str) -> str:
    """Only this process has the lines of a notebook's cells."""

    def frame(match: re.Match[str]) -> str:
        # Only what it has read already, since the message may be from another machine.
        line = linecache.getline(match[1], int(match[2])) if match[1] in linecache.cache else ""
        return f"{match[0]}    {line.strip()}\n" if line else match[0]

    return re.sub(r'^  File "(.+)", line (\d+), in .+\n(?!    )', frame, traceback, flags=re.M)

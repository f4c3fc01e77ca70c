"""Copies of a process that has imported the environment, which start far sooner than new ones."""

from __future__ import annotations

import array
import atexit
import contextlib
import gc
import hashlib
import io
import os
import signal
import socket
from itertools import islice
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any
from uuid import UUID

MOST_ITEMS = 1000  # Of a container. A longer one is data.


def descriptors() -> set[str]:
    return set(os.listdir("/proc/self/fd"))


def is_safe(opened: set[str]) -> bool:
    """Whether importing has left no thread, child, open file or shared memory."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return (
            len(os.listdir("/proc/self/task")) == 1
            and descriptors() == opened
            and b" rw-s " not in Path("/proc/self/maps").read_bytes()
        )
    return False


def imprint(modules: list[ModuleType]) -> str:
    """A hash of the text and whole numbers that importing has left in these modules.

    If two processes differ in it, the import picks something for each, such as a port or a folder.
    """
    names = {module.__name__ for module in modules}
    seen: set[int] = set()

    def words(thing: Any, depth: int) -> list[str]:
        kind = type(thing)
        if issubclass(kind, (str, bytes, int, PurePath, UUID)):
            return [hex(thing) if kind is int else repr(thing)]
        if depth == 0 or id(thing) in seen or issubclass(kind, ModuleType):
            return []
        seen.add(id(thing))
        if kind in (set, frozenset):
            return sorted(word for item in thing for word in words(item, 0))
        if issubclass(kind, (dict, list, tuple)):
            parts = islice(thing.values() if isinstance(thing, dict) else thing, MOST_ITEMS)
        elif issubclass(kind, (type, FunctionType)) and thing.__module__ not in names:
            return []
        elif kind is FunctionType:
            return words(thing.__defaults__, depth) + words(thing.__kwdefaults__, depth)
        else:
            parts = islice(variables(thing), MOST_ITEMS)
        return [word for part in parts for word in words(part, depth - 1)]

    found = [word for module in modules for each in variables(module) for word in words(each, 4)]
    settings = {**os.environ, "ELIGO_TRIAL": "", "PYTHONHASHSEED": ""}
    return hashlib.sha256(
        ascii((found, sorted(settings.items()), os.getcwd())).encode()
    ).hexdigest()


def variables(owner: Any) -> list[Any]:
    """Without running any of its code."""
    try:
        own = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return []
    return [
        value for name, value in own.items() if not str(name).startswith("__") or callable(value)
    ]


def multiply(link: socket.socket, descriptor: int, memory: int) -> None:
    """Returns in each copy, whose own link and memory then have these descriptors, and at the end.

    eligo asks for one by sending those two, and the pipe that ties it to eligo. The answer is its
    process id. By then its parent has ended, so that eligo has adopted it.
    """
    on_termination = signal.getsignal(signal.SIGTERM)
    gc.freeze()  # The copies then share what has been imported, and never finalise it.
    while True:
        _, ancillary, _, _ = link.recvmsg(1, socket.CMSG_SPACE(3 * 4))
        if not ancillary:
            return
        own_link, own_memory, lifeline = array.array("i", ancillary[0][2])
        parent = os.fork()
        if parent == 0:
            break
        os.waitpid(parent, 0)
        for received in (own_link, own_memory, lifeline):
            os.close(received)
        link.sendall(b"\n")
    if copy := os.fork():
        link.sendall(f".{copy}".encode())
        os._exit(0)
    os.setsid()
    signal.signal(signal.SIGTERM, on_termination)
    atexit._clear()  # What importing set up is the first process's to take down.
    for new, old in ((own_link, link.fileno()), (own_link, descriptor), (own_memory, memory)):
        os.dup2(new, old, inheritable=False)
    os.close(own_link)
    os.close(own_memory)


def leave() -> None:
    """Ends a copy, with what it has written flushed."""
    atexit._run_exitfuncs()
    for thing in gc.get_objects():  # Only those made since the fork.
        if isinstance(thing, io.IOBase):
            with contextlib.suppress(OSError, ValueError):
                thing.flush()
    gc.collect()
    os._exit(0)

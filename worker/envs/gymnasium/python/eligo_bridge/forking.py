"""Copies of a process that has imported the environment, which start far sooner than new ones."""

from __future__ import annotations

import array
import atexit
import contextlib
import gc
import io
import os
import signal
import socket
from pathlib import Path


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

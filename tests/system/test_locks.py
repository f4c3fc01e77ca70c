"""The lock on a state folder or a run folder."""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import contextmanager
from signal import SIGKILL, SIGTERM

import pytest
from cluster import Cluster

FILE = ".eligo.lock"
# Another host on NFS sees only the file's lock, and the directory's outlasts the file.
either_lock = pytest.mark.parametrize("name", [FILE, "."], ids=["file", "directory"])


@pytest.fixture(params=["server", "train"])
def words(request, eligo):
    """A command that stays in the folder `held`."""
    (eligo.folder / "held").mkdir()
    if request.param == "train":
        return "train", eligo.job(stop={"steps": 1e15}), "--out=held", "--threads=1"
    return "server", "--state-dir=held", "--listen=127.0.0.1:0", "--metrics-listen=off"


def settled(eligo, words):
    process = eligo.start(*words)
    Cluster.logged(process, r"listening on |simd backend")
    return process


@contextmanager
def locked(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def without_locks():
    """Makes the kernel answer flock as it does on an NFS mount whose lock service is down."""
    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    flock, fail, allow = 73, 0x0005_0000 | errno.ENOLCK, 0x7FFF_0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, flock)]
    steps += [(answer, 0, 0, fail), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_no_new_privs, set_seccomp, as_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(set_no_new_privs, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, as_filter, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


@either_lock
def test_either_lock_keeps_eligo_out(eligo, words, name):
    path = eligo.folder / "held" / name
    path.touch()
    with locked(path):
        assert "another eligo" in eligo.run(*words, expect=2).stderr
    assert path.exists()


@either_lock
def test_eligo_holds_both_locks_and_leaves_none(eligo, words, name):
    process = settled(eligo, words)
    with pytest.raises(BlockingIOError), locked(eligo.folder / "held" / name):
        pass
    process.end(SIGTERM)
    assert not (eligo.folder / "held" / FILE).exists()


def test_the_file_that_a_crash_left_keeps_nobody_out(eligo, words):
    settled(eligo, words).end(SIGKILL)
    assert (eligo.folder / "held" / FILE).exists()
    again = settled(eligo, (*words, "--resume") if words[0] == "train" else words)
    assert again.poll() is None


def test_a_folder_with_only_that_file_is_empty(eligo):
    (eligo.folder / "run").mkdir()
    (eligo.folder / "run" / FILE).touch()
    assert eligo.json("train", eligo.job(), "--out=run")["state"] == "succeeded"


def test_storage_without_locks_is_named_as_the_cause(eligo, words):
    error = eligo.run(*words, expect=2, preexec_fn=without_locks).stderr
    assert f"cannot lock held/{FILE}: No locks available" in error and "local disk" in error
    assert "another" not in error

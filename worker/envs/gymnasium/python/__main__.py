"""The Python side of eligo's bridge to Gymnasium: one process for a batch of environments.

The arguments are the descriptors of a socket and of the shared memory. eligo writes a command on
each line, and closes the socket when it is done:

    greet                   does nothing, which shows that the interpreter works
    load TRIAL NAME FOLDER ARCHIVE
                            imports Gymnasium, and the module in the environment's NAME from FOLDER
                            or from the job's ARCHIVE; TRIAL is 1 for a trial's copies, or 0
    imprint                 answers with a hash of what that import has picked, such as a port
    fork                    answers "yes" if that is safe, and then only forks: see forking.py
    begin MASKS COUNT SHIELDED SPEC
                            MASKS is an eligo::Masks, SHIELDED is 1 or 0 (see shielded.py), and SPEC
                            is an eligo.v1.EnvSpec in JSON
    make SEED FILE          makes one more environment, or the VectorEnv; it records if given a file
    describe                answers with the eligo.v1.Task in JSON
    survey                  answers with an eligo.v1.Trial in JSON
    attach PLACES           maps the shared memory, where each array is at NAME:BEGIN:END
    advance                 carries out the orders in the shared memory
    flaws                   answers with what a trial has shown to be wrong, as a Trial's warnings

    teacher STEPS ENVS HISTORY TASK
                            in place of begin: NAME is a teacher, for rollouts of that size
    opponent STEPS ENVS HISTORY TASK
                            the same for the opponent in a game
    demonstrate FILE HISTORY TASK
                            in place of begin: reads demonstrations
    fill SEED               those three answer with a number of rows, which this writes in the
                            shared memory: see lessons.py

Only advance and flaws follow attach. Names and paths are in hex, and may be empty.

The answer is a line that starts with ".". Otherwise it runs to the end of the stream: after "?",
what this machine lacks; after "!", what went wrong; or else the stack at a crash or a time-out.
"""

from __future__ import annotations

import faulthandler
import json
import os
import select
import signal
import socket
import sys
from typing import TYPE_CHECKING

from eligo_bridge import forking
from eligo_bridge.faults import explain, lacking, require

if TYPE_CHECKING:
    from eligo_bridge.batch import Batch
    from eligo_bridge.lessons import Lessons
    from eligo_bridge.source import Source


def set_up_signals(link: int) -> None:
    faulthandler.enable(link, all_threads=False)
    faulthandler.register(signal.SIGUSR1, link, all_threads=False, chain=True)
    # systemd and Slurm send SIGTERM to every process of a job, and the worker still needs this one
    # to reach a checkpoint. The environment's own children must go on obeying it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def path_of(digits: str) -> str:
    return os.fsdecode(bytes.fromhex(digits))


def mark_trial(trial: bool) -> None:
    os.environ.pop("ELIGO_TRIAL", None)
    if trial:
        os.environ["ELIGO_TRIAL"] = "1"


def load(argument: str) -> Source:
    version = require("gymnasium", 'install "gymnasium>=1"').__version__
    if int(version.split(".")[0]) < 1:
        raise lacking(f"has Gymnasium {version}, which is too old", 'install "gymnasium>=1"')
    import eligo_bridge.copies  # These two so that forks share them.
    import eligo_bridge.lockstep  # noqa: F401
    from eligo_bridge.seeding import seed_globals
    from eligo_bridge.source import Source

    trial, *paths = argument.split(" ")
    mark_trial(trial == "1")
    seed_globals(0)  # So that a module's own draws are the same in every process.
    return Source(*map(path_of, paths))


def imprint(source: Source) -> str:
    from eligo_bridge.origin import own_modules

    own = own_modules({source.module.partition(".")[0]}, source.modules_before)
    return forking.imprint([sys.modules[name] for name, _ in own])


def begin(argument: str, source: Source, memory: int) -> Batch:
    from eligo_bridge.copies import Copies
    from eligo_bridge.lockstep import Lockstep
    from eligo_bridge.shielded import Shielded

    masks, count, shielded, text = argument.split(" ", 3)
    mark_trial(masks == "unknown")
    spec, masked = json.loads(text), None if masks == "unknown" else masks == "present"
    copies: type[Copies] = Shielded if shielded == "1" else Copies
    if "pettingzoo" in spec:
        from eligo_bridge.games import with_tables

        copies = with_tables(copies)
    kind = Lockstep if "vector" in spec or "envpool" in spec else copies
    return kind(spec, int(count), masked, source, memory)


def open_tutor(command: str, argument: str, source: Source, memory: int) -> Lessons:
    from eligo_bridge.demonstrations import Demonstrations
    from eligo_bridge.teaching import Teaching

    *words, history, task = argument.split(" ", 2 if command == "demonstrate" else 3)
    if command != "demonstrate":
        steps, envs = map(int, words)
        teaching = Teaching(json.loads(task), int(history), memory, source, steps, envs)
        teaching.unchecked &= command == "teacher"
        return teaching
    return Demonstrations(json.loads(task), int(history), memory, path_of(words[0]))


def keep_advancing(batch: Batch, link: int) -> None:
    """Without the layers of a text file, which would cost as much as a cheap step."""
    # A process that waits in read is also woken, for nothing, when eligo takes its answer.
    waiting = select.poll()
    waiting.register(link, select.POLLIN)
    answer = b".\n"
    while os.write(link, answer) and waiting.poll() and (command := os.read(link, 64)):
        answer = b".\n"
        if command == b"flaws\n":
            answer = f".{batch.flaws()}\n".encode()
        else:
            batch.advance()


def serve(descriptor: int, memory: int) -> None:
    link = socket.socket(fileno=os.dup(descriptor))
    opened = forking.descriptors()
    commands = (line.rstrip("\n").partition(" ") for line in link.makefile(encoding="utf-8"))
    source = batch = None
    try:
        for name, _, argument in commands:
            answer = ""
            if name == "greet":
                pass
            elif source is None:
                source = load(argument)
            elif name == "imprint":
                answer = imprint(source)
            elif name == "fork":
                if forking.is_safe(opened):
                    link.sendall(b".yes\n")
                    forking.multiply(link, descriptor, memory)
                    continue
            elif name in ("teacher", "opponent", "demonstrate"):
                tutor = open_tutor(name, argument, source, memory)
                answer = str(tutor.rows)
            elif name == "fill":
                tutor.fill(int(argument))
            elif batch is None:
                batch = begin(argument, source, memory)
            elif name == "make":
                seed, video = argument.split(" ")
                batch.make(int(seed), path_of(video))
            elif name == "describe":
                answer = batch.describe()
            elif name == "survey":
                answer = batch.survey()
            else:
                batch.attach(argument)
                keep_advancing(batch, link.fileno())
                break
            link.sendall(f".{answer}\n".encode())
    except BaseException as error:  # sys.exit() in an environment is its failure too.
        link.sendall(explain(error).encode(errors="backslashreplace"))
        link.shutdown(socket.SHUT_WR)
    if batch is not None:
        batch.close()


if __name__ == "__main__":
    link, memory = int(sys.argv[1]), int(sys.argv[2])
    del sys.argv[1:]  # Some environments parse them.
    os.set_inheritable(link, False)
    os.set_inheritable(memory, False)
    set_up_signals(link)
    first = os.getpid()
    serve(link, memory)
    if os.getpid() != first:
        forking.leave()

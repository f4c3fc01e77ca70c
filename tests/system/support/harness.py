"""Starts and watches eligo's processes."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "examples"
SUPPORT = Path(__file__).resolve().parent
BIN = Path(os.environ.get("ELIGO_BIN", ROOT / "build" / "bin"))
SANITIZED = BIN.parent.name == "asan"
PATIENCE = 600 if SANITIZED else 120  # Seconds. Only a test that fails waits this long.


def until(condition, what="a condition"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def free_port():
    """For a program that cannot choose its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def settings(fields):
    """The --set flags for {"stop.steps": 100}."""
    return [word for key, value in fields.items() for word in ("--set", f"{key}={value}")]


def with_ppo_sizes(job):
    """Pins what the job leaves out to rollouts of 4,096 steps, with 160 updates each."""
    rollout = {"shards": 4, "envs_per_shard": 4, "steps": 256} | job.get("rollout", {})
    minibatches = rollout["envs_per_shard"] if "min_gru" in str(job.get("model")) else 16
    held_noise = {"start": 1, "end": 0, "steps": 30_000}
    ppo = {"epochs": 10, "minibatches": min(minibatches, 16), "held_noise": held_noise} | job["ppo"]
    return job | {"rollout": rollout, "ppo": ppo}


class Process(subprocess.Popen):
    """A process in the background, with its output in files."""

    def __init__(self, words, stem, **options):
        self.out_path = stem.with_suffix(".out")
        self.log_path = stem.with_suffix(".log")
        with self.out_path.open("w") as out, self.log_path.open("w") as log:
            super().__init__(words, stdout=out, stderr=log, **options)

    def out(self):
        return self.out_path.read_text()

    def json_lines(self):
        return [json.loads(line) for line in self.out().splitlines()]

    def log(self):
        return self.log_path.read_text()

    def memory(self, field="VmRSS"):
        """In bytes. VmHWM is the peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", status)[1])

    def end(self, signal):
        self.send_signal(signal)
        return self.wait(PATIENCE)


class Eligo:
    def __init__(self, base):
        self.folder = base / "work"
        self.logs = base / "logs"
        self.folder.mkdir()
        self.logs.mkdir()
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("ELIGO_")}
        self.processes = []

    def run(self, *words, expect=0, under=(), **options):
        """`under` is a command that starts the program, such as prlimit."""
        result = subprocess.run(
            [*under, BIN / "eligo", *map(str, words)],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            **options,
        )
        assert result.returncode == expect, result.stderr
        return result

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def start(self, *words, program="eligo", under=(), **options):
        process = Process(
            [*under, BIN / program, *map(str, words)],
            self.logs
            / f"{len(self.processes)}-{words[0] if program == 'eligo' else Path(program).name}",
            cwd=self.folder,
            env=self.env,
            **options,
        )
        self.processes.append(process)
        return process

    def job(self, file="job.yaml", *, bare=False, **fields):
        """Writes a short CartPole job. Each argument replaces a top-level key.

        It has the trace rule unless `ppo` is given, and then the sizes of `with_ppo_sizes`.
        A `bare` job gets neither.
        """
        path = self.folder / file
        spec = {"env": {"builtin": "CartPole-v1"}, "stop": {"steps": 4096}} | fields
        if not bare:
            spec = with_ppo_sizes(spec) if "ppo" in spec else {"actor_critic": {}} | spec
        path.write_text(json.dumps(spec))
        return path

    def stop_all(self):
        for process in self.processes:
            process.kill()
            process.wait()

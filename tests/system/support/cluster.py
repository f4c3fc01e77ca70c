"""A real server and real workers on loopback, with their waiting times scaled down."""

import json
import re
import subprocess

from harness import PATIENCE, settings, until


class Cluster:
    """Points the `eligo` fixture's commands at a server of its own."""

    def __init__(self, eligo, state="state"):
        self.eligo = eligo
        self.state = eligo.folder / state
        self.address = "127.0.0.1:0"
        self.metrics_address = "127.0.0.1:0"
        self.server = None
        self.names = 0

    def serve(self, *flags, measure=False, **options):
        """Starts the server. After the first time, it is on the same port.

        Unless it is to `measure`, it spreads even the tests' tiny jobs over all workers.
        """
        flags += () if measure else ("--always-spread",)
        ports = ("--listen", self.address, "--metrics-listen", self.metrics_address)
        self.server = self.eligo.start(
            "server", "--state-dir", self.state, *ports, *flags, **options
        )
        self.address = self.logged(self.server, r"listening on (\S+)\n")[1]
        self.eligo.env["ELIGO_SERVER"] = self.address
        return self

    def worker(self, *flags, threads=1, **options):
        """Returns a worker's process, with its `name`, once the server has let it in."""
        flags = ("--reconnect-seconds", 0.1, "--threads", threads, *flags)
        return self._join("eligo", "worker", *flags, **options)

    def trick_worker(self, *flags):
        """The same for tests/support/trick_worker.cc."""
        return self._join("trick_worker", f"--server={self.address}", *flags)

    def _join(self, program, *words, **options):
        self.names += 1
        name = f"w{self.names}"
        process = self.eligo.start(*words, "--name", name, program=program, **options)
        process.name = name
        self.logged(process, "connected to ")
        return process

    @staticmethod
    def logged(process, pattern):
        """Waits until the process's log matches, and returns the match."""

        def look():
            running = process.poll() is None
            match = re.search(pattern, process.log())
            assert match or running, process.log()
            return match

        return until(look, f"{pattern} in {process.log_path.name}")

    def submit(self, job, fields=None):
        return self.eligo.json("submit", job, *settings(fields or {}))["job_id"]

    def status(self, job_id):
        return self.eligo.json("status", job_id)

    def wait(self, job_id, **options):
        return self.eligo.json("wait", job_id, **options)

    def reach(self, job_id, condition):
        """Returns the job's first status that meets the condition."""

        def look():
            status = self.status(job_id)
            met = condition(status)
            assert met or status["state"] in ("queued", "running", "paused"), status
            return met and status

        return until(look, "the job to get there")

    def events(self, job_id, kind=None, **options):
        """The history of a job, once it is over."""
        lines = self.eligo.run("watch", job_id, "--json", **options).stdout.splitlines()
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def workers(self):
        return {worker["name"]: worker for worker in self.eligo.json("workers")}

    def grpcurl(self, method, *requests, flags=("-plaintext",)):
        """Calls a method with nothing but the server's reflection."""
        return subprocess.run(
            ["grpcurl", *flags, "-d", "@", self.address, method],
            input="".join(map(json.dumps, requests or [{}])),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def call(self, method, *requests):
        """The answer of one of JobService's methods."""
        result = self.grpcurl(f"eligo.v1.JobService/{method}", *requests)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

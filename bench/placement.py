"""Default PPO on a server beside `train`, by the clock from submitting the job to its end."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from cluster import Cluster
from distance import far_from
from harness import Eligo
from options import Options
from programs import train
from rounds import Rounds, Sample, speed
from workloads import LONG_PPO, Job, job_file

STEPS = 400_000
CARTPOLE: Job = {"env": {"builtin": "CartPole-v1"}, **LONG_PPO, "stop": {"steps": STEPS}}
HOPPER: Job = CARTPOLE | {"env": {"gymnasium": "Hopper-v5"}}

_bits: dict[str, str] = {}


def sample(status: dict[str, object], seconds: float) -> Sample:
    """Every entrant must have done the same work."""
    bits = str(status["parameters_sha256"])
    if _bits.setdefault(str(status["name"]), bits) != bits:
        sys.exit(f"this run is not bit-identical to the others: {status}")
    return Sample(int(str(status["steps"])) / seconds)


def trained(job: Job, threads: int) -> Callable[[Options], Sample]:
    def measure(_: Options) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            finished = train(job_file(job, folder), {}, threads=threads)
        return sample(finished.report, finished.seconds)

    return measure


def served(job: Job, *threads: int, delay: float = 0) -> Callable[[Options], Sample]:
    """With a worker for each count of threads, `delay` seconds away in each direction."""

    def measure(_: Options) -> Sample:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            processes = Eligo(Path(folder))
            stack.callback(processes.stop_all)
            processes.env["ELIGO_PYTHON"] = sys.executable
            cluster = Cluster(processes).serve(measure=True)
            address = cluster.address
            if delay:
                address = stack.enter_context(far_from(address, delay))
            for count in threads:
                cluster.worker(
                    "--server", address, "--allow-env=gymnasium:Hopper-v5", threads=count
                )
            path = job_file(job, folder)
            start = time.perf_counter()
            status = processes.json("submit", path, "--wait")
            return sample(status, time.perf_counter() - start)

    return measure


SUITES = {
    "placement": Rounds(
        f"Default PPO on the built-in CartPole, {STEPS:,} steps by the clock",
        None,
        {
            "train": trained(CARTPOLE, 1),
            "one worker": served(CARTPOLE, 1),
            "one worker, 2 ms away": served(CARTPOLE, 1, delay=0.002),
            "two workers": served(CARTPOLE, 1, 1),
            "two workers, 2 ms away": served(CARTPOLE, 1, 1, delay=0.002),
            "train, two threads": trained(CARTPOLE, 2),
            "one worker, two threads": served(CARTPOLE, 2),
        },
        [
            speed("one worker", "train", at_least=0.9),
            speed("one worker, 2 ms away", "train", at_least=0.9),
            speed("two workers", "train", at_least=0.9),
            speed("two workers, 2 ms away", "train", at_least=0.9),
            speed("one worker, two threads", "train, two threads", at_least=0.9),
        ],
        cores=2,
    ),
    "spreading": Rounds(
        f"Default PPO on Hopper-v5, {STEPS:,} steps by the clock",
        None,
        {"train, two threads": trained(HOPPER, 2), "two workers": served(HOPPER, 1, 1)},
        [speed("two workers", "train, two threads", at_least=0.85)],
        cores=2,
    ),
}

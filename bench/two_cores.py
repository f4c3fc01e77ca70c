"""Steps a second on two cores: as threads, and as workers of a server on loopback."""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster
from harness import Eligo
from options import Options
from programs import peer
from rounds import Rounds, Sample, held_to, speed
from workloads import Job, eligo_on, job_file

ENVS, ROLLOUT, STEPS = 64, 32, 1_500_000  # Of a shard.
HOPPER: Job = {"env": {"gymnasium": "Hopper-v5"}, "ppo": {}, "stop": {"steps": 40_960}}


def cartpole(shards: int) -> Job:
    return {
        "env": {"builtin": "CartPole-v1"},
        "model": {"mlp": {"hidden": [64, 64], "activation": "tanh"}},
        "rollout": {"shards": shards, "envs_per_shard": ENVS, "steps": ROLLOUT},
        "stop": {"steps": shards * STEPS},
    }


def two_runs(options: Options) -> Sample:
    """What two cores give when nothing passes between them."""
    with ThreadPoolExecutor(2) as pool:
        return Sample(sum(run.rate for run in pool.map(eligo_on(cartpole(1)), [options] * 2)))


def on_one_core(options: Options) -> Sample:
    with held_to(1):
        return eligo_on(HOPPER)(options)


def serve(job: Job) -> Callable[[Options], Sample]:
    def take(_: Options) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            processes = Eligo(Path(folder))
            processes.env["ELIGO_PYTHON"] = sys.executable
            try:
                cluster = Cluster(processes).serve()
                for _worker in range(2):
                    cluster.worker("--allow-env=gymnasium:Hopper-v5")
                status = cluster.wait(cluster.submit(job_file(job, folder)))
            finally:
                processes.stop_all()
        if status["state"] != "succeeded":
            sys.exit(f"{job} reported {status}")
        return Sample(status["steps_per_second"])

    return take


def rllib(_: Options) -> Sample:
    report = peer("rllib", "rllib_baseline.py", f"--envs={ENVS}", f"--rollout={ROLLOUT}").report
    return Sample(report["steps_per_second"], about=report["about"])


two_threads = eligo_on(cartpole(2), threads=2)

SUITES = {
    "threads": Rounds(
        f"Threads: CartPole, {ENVS} × {ROLLOUT} a shard, 64×64 tanh",
        "two-cores",
        {"eligo, two runs": two_runs, "eligo, two threads": two_threads},
        [speed("eligo, two threads", "eligo, two runs", at_least=0.9)],
        cores=2,
    ),
    "server": Rounds(
        f"Server: CartPole, {ENVS} × {ROLLOUT} a shard, 64×64 tanh",
        "two-cores",
        {
            "eligo, two threads": two_threads,
            "eligo, two workers": serve(cartpole(2)),
            "RLlib": rllib,
        },
        [
            speed("eligo, two workers", "eligo, two threads", at_least=0.8),
            speed("eligo, two workers", "RLlib", at_least=20),
        ],
        cores=2,
    ),
    "defaults": Rounds(
        "The default PPO job on Hopper-v5",
        "two-cores",
        {
            "eligo, one core": on_one_core,
            "eligo, two threads": eligo_on(HOPPER, threads=2),
            "eligo, two workers": serve(HOPPER),
        },
        [
            speed("eligo, two threads", "eligo, one core", at_least=1.8),
            speed("eligo, two workers", "eligo, two threads", at_least=0.75),
        ],
        cores=2,
    ),
}

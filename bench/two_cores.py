"""Steps a second on two cores: as threads, and as workers of a server on loopback."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster
from harness import Eligo
from options import Options
from programs import example, peer
from rounds import Rounds, Sample, held_to, speed
from workloads import LONG_PPO, Job, checked, eligo, eligo_on, mlp, work

ENVS, ROLLOUT, STEPS = 64, 32, 1_500_000  # Of a shard.
ONE_SHARD = work(STEPS, ENVS, ROLLOUT) | mlp(64)
TWO_SHARDS = work(2 * STEPS, ENVS, ROLLOUT, shards=2) | mlp(64)
HOPPER: Job = {"env": {"gymnasium": "Hopper-v5"}, **LONG_PPO, "stop": {"steps": 40_960}}


def two_runs(options: Options) -> Sample:
    """What two cores give when nothing passes between them."""
    with ThreadPoolExecutor(2) as pool:
        return Sample(
            sum(run.rate for run in pool.map(eligo("cartpole", ONE_SHARD), [options] * 2))
        )


def on_one_core(options: Options) -> Sample:
    with held_to(1):
        return eligo_on(HOPPER)(options)


def serve(_options: Options) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        processes = Eligo(Path(folder))
        try:
            cluster = Cluster(processes).serve()
            for _ in range(2):
                cluster.worker()
            status = cluster.wait(cluster.submit(example("cartpole"), TWO_SHARDS))
        finally:
            processes.stop_all()
    checked(status, TWO_SHARDS)
    return Sample(status["steps_per_second"])


def rllib(_: Options) -> Sample:
    report = peer("rllib", "rllib_baseline.py", f"--envs={ENVS}", f"--rollout={ROLLOUT}").report
    return Sample(report["steps_per_second"], about=report["about"])


two_threads = eligo("cartpole", TWO_SHARDS, threads=2)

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
            "eligo, two workers": serve,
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
        },
        [
            speed("eligo, two threads", "eligo, one core", at_least=1.8),
        ],
        cores=2,
    ),
}

"""What eligo's processes really take, and what they do when there is no more."""

import os
import sys
import time
from signal import SIGKILL

import grpc
import pytest
from cluster import Cluster
from harness import SANITIZED, until

measures = pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would count")

PROGRAM = 40e6
TRUNCATED = {"actor_critic": {"traces": "truncated"}}
PPO = {"ppo": {"epochs": 1, "minibatches": 2}}
# A process inherits its parent's peak, so this small one stands in between.
PRINT_PEAK = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss * 1024, file=sys.stderr)
sys.exit(status != 0)"""


def shape(hidden, shards, envs, steps, **fields):
    """Three rollouts, with checkpoints between them."""
    return {
        "model": {"mlp": {"hidden": hidden}},
        "rollout": {"shards": shards, "envs_per_shard": envs, "steps": steps},
        "stop": {"steps": 3 * shards * envs * steps},
        "checkpoint": {"every_updates": 1, "keep": 1},
    } | fields


SHAPES = {
    "tiny": shape([8], 1, 1, 1),
    "large traces": shape([1500, 1500], 1, 24, 2),
    "4,096 shards": shape([64, 64], 4096, 4, 2),
    "20M parameters": shape([3162, 3162], 1, 1, 2),
    "large batch": shape([256, 256], 2, 1024, 32, **TRUNCATED),
    "evaluated": shape([1500, 1500], 4, 2, 2, **TRUNCATED, evaluation={"episodes": 1}),
    "PPO, tiny": shape([8], 1, 1, 2, **PPO),
    "PPO, 4,096 shards": shape([64, 64], 4096, 2, 2, **PPO),
    "PPO, 20M parameters": shape([3162, 3162], 2, 2, 2, **PPO),
    "PPO, long rollouts": shape([128, 128], 2, 64, 1024, **PPO),
}
QUICK = {"tiny", "evaluated", "PPO, tiny", "PPO, long rollouts"}


@measures
@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in SHAPES],
)
def test_the_peaks_are_within_a_fifth_of_what_check_says(eligo, cluster, name):
    job = eligo.job(**SHAPES[name])
    said = eligo.json("check", job)
    under = (sys.executable, "-S", "-c", PRINT_PEAK)
    longer = ("--resume", f"--set=stop.steps={SHAPES[name]['stop']['steps'] + 1}")
    runs = [eligo.run("train", job, "--threads=2", *flags, under=under) for flags in ((), longer)]
    peaks = {"memory_bytes": max(int(run.stderr.split()[-1]) for run in runs)}
    worker = cluster.worker(threads=2)
    cluster.wait(cluster.submit(job))
    peaks["worker_memory_bytes"] = worker.memory("VmHWM")
    peaks["server_memory_bytes"] = cluster.server.memory("VmHWM")
    print(name, {key: (round(said[key] / 1e6), round(peak / 1e6)) for key, peak in peaks.items()})
    assert [key for key, peak in peaks.items() if peak > 1.2 * said[key] + PROGRAM] == []


@pytest.mark.parametrize(
    ("flags", "under"),
    [
        (["--memory=300MB"], []),
        pytest.param([], ["prlimit", "--data=520000000"], marks=measures),
    ],
    ids=["flag", "limit"],
)
def test_jobs_that_do_not_fit_in_the_server_together_wait(eligo, flags, under):
    cluster = Cluster(eligo).serve(*flags, under=under)
    job = eligo.job(**shape([1500, 1500], 1, 1, 1))
    jobs = [
        cluster.submit(job, {"stop.steps": 1e15, "checkpoint.every_updates": 20}) for _ in range(6)
    ]
    cluster.worker(threads=6)
    for _ in range(2):
        updates = cluster.status(jobs[0])["updates"]
        cluster.reach(jobs[0], lambda job, updates=updates: job["updates"] > updates + 25)
        cluster.reach(jobs[-1], lambda job: "memory" in job.get("waiting_reason", ""))
        assert cluster.server.end(SIGKILL) == -SIGKILL
        cluster.serve(*flags, under=under)
    for job in jobs:
        cluster.reach(job, lambda job: job["state"] == "running" and job["updates"] > 0)
        eligo.run("cancel", job)
    assert not any("out of memory" in process.log() for process in eligo.processes)


@measures
@pytest.mark.parametrize("limit", ["--as=700000000", "--data=500000000"])
def test_a_limit_of_the_process_counts_as_its_memory(eligo, cluster, limit):
    under = ("prlimit", limit)
    job = eligo.job("large.yaml", **shape([1500, 1500], 1, 48, 2))
    assert "of memory for 1 shard" in eligo.run("train", job, under=under, expect=2).stderr
    eligo.run("train", eligo.job(), under=under)
    cluster.worker(under=under)
    large = cluster.submit(job)
    cluster.reach(large, lambda job: "of memory for 1 shard" in job.get("waiting_reason", ""))
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"


@measures
def test_a_worker_that_has_less_than_it_offers_says_so_and_lives(eligo, cluster):
    worker = cluster.worker("--memory=10GB", under=("prlimit", "--data=400000000"))
    large = cluster.submit(eligo.job(**shape([1500, 1500], 1, 48, 2)))
    cluster.reach(large, lambda job: "out of memory" in job.get("waiting_reason", ""))
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"
    assert worker.poll() is None


@measures
def test_a_download_that_nobody_reads_costs_little(eligo, cluster):
    downloads = 300
    cluster.worker()
    job_id = cluster.wait(cluster.submit(eligo.job(**shape([1000, 1000], 1, 1, 1))))["job_id"]
    before = cluster.server.memory()
    files = f"/proc/{cluster.server.pid}/fd"
    opened = len(os.listdir(files))
    with grpc.insecure_channel(cluster.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        download = channel.unary_stream("/eligo.v1.JobService/DownloadRun")
        calls = [download(b"\n\x0c" + job_id.encode()) for _ in range(downloads)]
        until(lambda: len(os.listdir(files)) >= opened + downloads, "every download to stall")
        time.sleep(0.5)
        assert len(os.listdir(files)) < opened + downloads + 10
        assert cluster.server.memory() - before < downloads * 500e3
        eligo.run("download", job_id, "--out=run")
        assert all(call.cancel() for call in calls)
    until(lambda: len(os.listdir(files)) < opened + 10, "the files to be closed")

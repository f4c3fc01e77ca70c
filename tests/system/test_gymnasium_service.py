"""Gymnasium environments on real workers: who may run them, and what a crash leaves."""

import signal
from pathlib import Path

import pytest
from harness import until
from simulators import SMALL, notes, probe

pytestmark = pytest.mark.usefixtures("python")

ALLOW = ("--allow-env", "factory:probes:*")


def test_a_job_waits_for_a_worker_that_allows_it(eligo, cluster):
    cluster.worker("--allow-env", "gymnasium:*", "--allow-env", "factory:probes:Plain")
    job = cluster.submit(eligo.job(env=probe("Closer"), **SMALL))
    status = cluster.reach(job, lambda status: "allow" in status.get("waiting_reason", ""))
    assert status["state"] == "queued"
    assert "no connected worker can run it" in status["waiting_reason"]
    assert "--allow-env 'factory:probes:Closer'" in status["waiting_reason"]
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"
    assert notes(eligo, "life.jsonl") == []

    cluster.worker(*ALLOW)
    assert cluster.wait(job)["state"] == "succeeded"


def test_a_job_waits_for_a_worker_that_has_its_module(eligo, cluster):
    path = eligo.env.pop("PYTHONPATH")
    cluster.worker(*ALLOW)
    job = cluster.submit(eligo.job(env=probe("Plain"), **SMALL))
    cluster.reach(job, lambda status: "has no module probes" in status.get("waiting_reason", ""))
    eligo.env["PYTHONPATH"] = path
    cluster.worker(*ALLOW)
    assert cluster.wait(job)["state"] == "succeeded"


def test_the_worker_outlives_its_environments_faults(eligo, cluster):
    worker = cluster.worker(*ALLOW)
    faults = {"raises": "wheels", "exits": "SystemExit", "crashes": "SIGSEGV", "hangs": "timed out"}
    for fault, words in faults.items():
        env = probe("Faulty", fault=fault) | ({"timeout_seconds": 1} if fault == "hangs" else {})
        status = cluster.wait(cluster.submit(eligo.job(env=env, **SMALL)), expect=1)
        assert words in status["error"] and status["recoveries"] == 0
    assert cluster.wait(cluster.submit(eligo.job(env=probe("Plain"), **SMALL)))["steps"] == 160
    assert worker.poll() is None


def test_no_control_character_reaches_the_terminal(eligo, cluster):
    worker = eligo.start("worker", *ALLOW, "--name", "red\x9b31m")
    job = cluster.submit(eligo.job(env=probe("Faulty", fault="shouts"), **SMALL))
    assert "red ?31m ?[31m" in cluster.wait(job, expect=1)["error"]
    assert list(cluster.workers()) == ["red?31m"]
    trained = eligo.run("train", "job.yaml", expect=1)
    shown = [eligo.run("status", job).stdout, eligo.run("workers").stdout, trained.stderr]
    for text in (*shown, worker.log(), cluster.server.log()):
        assert "red" in text and "\x9b" not in text and "\x1b" not in text


def is_running(pid):
    """A zombie holds nothing, and reaping an orphan is up to the system."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_parents(eligo, cluster, hangs):
    """Returns a worker, its job, and the ids of its two Pythons and of their children."""
    worker = cluster.worker(*ALLOW, threads=2)
    rollout = {"shards": 2, "envs_per_shard": 1}
    env = probe("Parent", hangs=hangs)
    job = cluster.submit(eligo.job(env=env, rollout=rollout, stop={"steps": 10**9}))
    until(lambda: len(notes(eligo, "pids.jsonl")) == 2, "both shards to step")
    pids = [pid for pair in notes(eligo, "pids.jsonl") for pid in pair]
    assert all(map(is_running, pids))
    return worker, job, pids


@pytest.mark.parametrize(
    ("how", "hangs"), [(signal.SIGKILL, False), (signal.SIGKILL, True), (signal.SIGTERM, False)]
)
def test_no_process_or_shared_memory_outlives_the_worker(eligo, cluster, how, hangs):
    worker, _, pids = start_parents(eligo, cluster, hangs)
    # Memory without a name in any file system goes with the last process that has it.
    for pid in (worker.pid, pids[0], pids[2]):
        mappings = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        shared = {" ".join(fields[5:]) for fields in mappings if fields[1] == "rw-s"}
        assert shared == {"/memfd:eligo-batch (deleted)"}
    worker.end(how)
    until(lambda: not any(map(is_running, pids)), "the worker's descendants to end")


@pytest.mark.parametrize("hangs", [False, True])
def test_a_cancel_ends_the_jobs_processes_and_frees_its_worker(eligo, cluster, hangs):
    worker, job, pids = start_parents(eligo, cluster, hangs)
    eligo.run("cancel", job)
    until(lambda: not any(map(is_running, pids)), "the job's processes to end")
    until(lambda: "memfd:eligo" not in Path(f"/proc/{worker.pid}/maps").read_text(), "unmapping")
    for job in [cluster.submit(eligo.job()) for _ in range(6)]:
        assert cluster.wait(job)["state"] == "succeeded"
    assert worker.end(signal.SIGTERM) == 0


def gated_job(eligo, id, forgets_seed=False, **fields):
    """It stops at the gate in its 32nd update, in the middle of episodes that began long before."""
    return eligo.job(
        env=probe("gated", id=id, after=250, forgets_seed=forgets_seed),
        rollout={"shards": 2, "envs_per_shard": 3, "steps": 8},
        checkpoint={"every_updates": 7},
        stop={"steps": 48 * 60},
        **fields,
    )


def crash_at_the_gate(eligo, cluster, job_file):
    """Kills the job's worker in the middle of a step, and hands the job to another."""
    (eligo.folder / "gate").touch()
    worker = cluster.worker(*ALLOW)
    job = cluster.submit(job_file)
    until((eligo.folder / "waiting").exists, "the gate")
    until(lambda: list(cluster.state.rglob("*28.ckpt")), "the last checkpoint before the gate")
    worker.end(signal.SIGKILL)
    (eligo.folder / "gate").unlink()
    cluster.worker(*ALLOW, threads=2)
    return job


@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1", "Taxi-v3"])
def test_a_crash_changes_no_bit(eligo, cluster, id):
    job_file = gated_job(eligo, id)
    undisturbed = eligo.json("train", job_file, "--threads", 1)
    status = cluster.wait(crash_at_the_gate(eligo, cluster, job_file))
    assert status["recoveries"] == 1 and status["bit_exact"]
    for key in ("parameters_sha256", "steps", "episodes", "mean_return"):
        assert status[key] == undisturbed[key]


def test_episodes_that_cannot_be_replayed_are_dropped_and_the_job_says_so(eligo, cluster):
    job_file = gated_job(eligo, "Pendulum-v1", forgets_seed=True)
    status = cluster.wait(crash_at_the_gate(eligo, cluster, job_file))
    assert status["state"] == "succeeded" and not status["bit_exact"]
    assert "could not be brought back" in status["inexact_reason"]
    # Each environment ends one episode before the checkpoint at step 224, and one at step 424.
    assert status["episodes"] == 12


def test_a_reproducible_job_fails_rather_than_drop_an_episode(eligo, cluster):
    job_file = gated_job(eligo, "Pendulum-v1", forgets_seed=True, execution={"reproducible": True})
    status = cluster.wait(crash_at_the_gate(eligo, cluster, job_file), expect=1)
    assert "execution.reproducible forbids" in status["error"]

"""Jobs that compete for workers' threads and memory."""

import shutil
from signal import SIGTERM

import pytest
from harness import SUPPORT, until
from simulators import SMALL, probe

ALLOW = ("--allow-env", "factory:probes:*")
ENDLESS = {"stop.steps": 1e15}


def begin_slow_preparation(eligo, cluster):
    (eligo.folder / "gate").touch()
    job = cluster.submit(eligo.job(env=probe("slow_to_make"), **SMALL))
    until((eligo.folder / "waiting").exists, "the gate")
    return job


@pytest.mark.usefixtures("python")
def test_no_job_waits_behind_an_environment_that_is_slow_to_make(eligo, cluster):
    cluster.worker(*ALLOW, threads=8)
    slow = begin_slow_preparation(eligo, cluster)
    assert cluster.wait(cluster.submit(eligo.job(rollout={"shards": 8})))["slots"] == 7
    (eligo.folder / "gate").unlink()
    assert cluster.wait(slow)["state"] == "succeeded"


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("command", ["cancel", "pause"])
def test_a_preparation_that_hangs_is_ended_with_its_job(eligo, cluster, command):
    worker = cluster.worker(*ALLOW)
    eligo.run(command, begin_slow_preparation(eligo, cluster))
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"
    assert worker.end(SIGTERM) == 0
    assert "does not return" not in worker.log()


def test_a_thread_that_never_returns_holds_up_no_other_job(eligo, cluster):
    worker = cluster.trick_worker("--hang_after=3")
    hung = cluster.submit(eligo.job())
    cluster.reach(hung, lambda job: job["updates"] > 0)
    cluster.logged(worker, "hanging")
    eligo.run("cancel", hung)
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"


def large_job(eligo, shards):
    """Returns its file, and the memory that one worker would need for it."""
    rollout = {"shards": shards, "envs_per_shard": 32, "steps": 2}
    job = eligo.job("large.yaml", model={"mlp": {"hidden": [256, 256]}}, rollout=rollout)
    return job, eligo.json("check", job)["worker_memory_bytes"]


def test_a_job_that_needs_two_workers_is_not_stranded_by_a_small_one(eligo, cluster):
    job, memory = large_job(eligo, shards=2)
    for _ in range(2):
        cluster.worker("--memory", int(memory * 0.8))
    large = cluster.submit(job, ENDLESS)
    for _ in range(5):
        cluster.reach(large, lambda job: job["workers"] == 2)
        small = cluster.submit(eligo.job(), ENDLESS)
        updates = cluster.status(large)["updates"]
        cluster.reach(large, lambda job, updates=updates: job["updates"] > updates + 5)
        assert cluster.status(small)["state"] == "queued"
        eligo.run("cancel", small)
    eligo.run("cancel", large)
    states = [event["state"] for event in cluster.events(large, "status", expect=1)]
    assert states == ["queued", "running", "cancelled"]


def test_small_jobs_do_not_pass_one_that_needs_nearly_all_of_the_memory(eligo, cluster):
    job, memory = large_job(eligo, shards=1)
    cluster.worker("--memory", memory + 1000, threads=4)
    first = cluster.submit(eligo.job(), ENDLESS)
    large = cluster.submit(job, ENDLESS)
    cluster.reach(large, lambda job: "older jobs hold memory" in job.get("waiting_reason", ""))
    later = [cluster.submit(eligo.job()) for _ in range(15)]
    eligo.run("cancel", first)
    cluster.reach(large, lambda job: job["updates"] > 5)
    assert {cluster.status(job)["updates"] for job in later} == {0}
    eligo.run("cancel", large)
    assert {cluster.wait(job)["state"] for job in later} == {"succeeded"}
    assert cluster.events(large, "notice", expect=1) == []


@pytest.mark.usefixtures("python")
def test_a_job_starts_once_its_module_is_installed(eligo, cluster):
    site = eligo.folder / "site"
    site.mkdir()
    eligo.env["PYTHONPATH"] = str(site)
    cluster.worker(*ALLOW)
    job = cluster.submit(eligo.job(env=probe("Plain"), **SMALL))
    cluster.reach(job, lambda status: "has no module probes" in status.get("waiting_reason", ""))
    shutil.copy(SUPPORT / "probes.py", site)
    assert cluster.wait(job)["state"] == "succeeded"

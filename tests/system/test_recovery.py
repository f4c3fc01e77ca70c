"""The same bits on any number of workers, through any crash."""

import os
import resource
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest
from cluster import Cluster
from harness import settings, until

# It goes on until it is paused, so a fault strikes in mid-run however fast the machine is.
ENDLESS = {
    "optimizer": {"learning_rate": {"start": 2e-3, "end": 1e-4, "steps": 1e6}},
    "rollout": {"shards": 5, "envs_per_shard": 4},
    "stop": {"steps": 1e15},
    "checkpoint": {"every_updates": 50},
}


def trained_alone(eligo, job, status):
    """The hash that `train` gives after as many steps."""
    result = eligo.json("train", job, "--set", f"stop.steps={status['steps']}", "--threads", 2)
    assert result["updates"] == status["updates"]
    return result["parameters_sha256"]


def checkpoint_past(cluster, job_id, update):
    return cluster.reach(job_id, lambda job: job["checkpoint_update"] > update)


def checkpoints(cluster, job_id):
    return sorted((cluster.state / "jobs" / job_id / "checkpoints").glob("*.ckpt"))


def test_any_workers_and_any_crashes_give_the_bits_of_train(eligo):
    cluster = Cluster(eligo).serve("--worker-timeout-seconds", 3)
    job = eligo.job(**ENDLESS)
    job_id = cluster.submit(job)
    watcher = eligo.start("watch", job_id, "--json")

    def working(*workers, recoveries):
        """Waits until just these have computed, and a checkpoint holds some of their work."""
        names = {worker.name for worker in workers}
        until(lambda: set(cluster.workers()) == names, "the workers")
        before = {name: worker["applied_gradients"] for name, worker in cluster.workers().items()}
        until(lambda: all(w["applied_gradients"] > before[n] for n, w in cluster.workers().items()))
        status = checkpoint_past(cluster, job_id, cluster.status(job_id)["updates"])
        assert (status["workers"], status["recoveries"]) == (len(workers), recoveries)

    first, second = cluster.worker(), cluster.worker(threads=2)
    working(first, second, recoveries=0)
    first.end(SIGKILL)
    working(second, recoveries=1)
    third = cluster.worker()
    working(second, third, recoveries=1)
    second.send_signal(SIGSTOP)
    working(third, recoveries=2)
    second.send_signal(SIGCONT)
    working(second, third, recoveries=2)
    cluster.server.end(SIGKILL)
    cluster.serve("--worker-timeout-seconds", 3)
    working(second, third, recoveries=3)
    assert third.end(SIGTERM) == 0
    working(second, recoveries=3)
    assert cluster.server.end(SIGTERM) == 0
    cluster.serve()
    working(second, recoveries=3)

    survivor = eligo.json("cancel", job_id)
    assert survivor["bit_exact"]
    assert survivor["parameters_sha256"] == trained_alone(eligo, job, survivor)

    history = cluster.events(job_id, expect=1)
    restored = [event["updates"] for event in history if event["event"] == "recovery"]
    assert len(restored) == 3 and min(restored) > 0
    steps = [event["steps"] for event in history if event["event"] == "progress"]
    assert steps == sorted(set(steps))
    # The watcher went on by itself through both restarts.
    assert watcher.wait() == 1
    seen = [event["sequence"] for event in watcher.json_lines()]
    assert seen == sorted(set(seen)) and {event["sequence"] for event in history} <= set(seen)

    second.end(SIGTERM)
    for count in (1, 2, 3):
        cluster.worker()
        before = {name: worker["applied_gradients"] for name, worker in cluster.workers().items()}
        again = cluster.submit(job, {"stop.steps": survivor["steps"], "checkpoint": "{}"})
        result = cluster.wait(again)
        assert (result["workers"], result["recoveries"]) == (count, 0)
        assert result["parameters_sha256"] == survivor["parameters_sha256"]
        assert all(w["applied_gradients"] > before[n] for n, w in cluster.workers().items())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut_off(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("damage", [flip_a_bit, cut_off])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(eligo, cluster, damage):
    job = eligo.job(**ENDLESS)
    job_id = cluster.submit(job)
    cluster.worker()
    checkpoint_past(cluster, job_id, 100)
    cluster.server.end(SIGKILL)
    *_, before, newest = checkpoints(cluster, job_id)
    damage(newest)

    cluster.serve()
    checkpoint_past(cluster, job_id, int(newest.stem))
    status = eligo.json("cancel", job_id)
    assert status["parameters_sha256"] == trained_alone(eligo, job, status)
    (notice,) = cluster.events(job_id, "notice", expect=1)
    assert f"{newest.name} is damaged" in notice["text"] and notice["text"] in cluster.server.log()
    (recovery,) = cluster.events(job_id, "recovery", expect=1)
    assert recovery["updates"] == int(before.stem)


def test_a_disk_that_takes_no_more_loses_nothing(eligo, cluster):
    job = eligo.job(**ENDLESS)
    cluster.worker()
    finished = cluster.wait(cluster.submit(job, {"stop.steps": 1600}))
    job_id = cluster.submit(job)
    checkpoint_past(cluster, job_id, 0)

    def limit_files(size):
        resource.prlimit(cluster.server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    # Checkpoints are cut off part of the way, and so is the database's log.
    limit_files(20_000)
    stuck = cluster.reach(job_id, lambda job: "could not be saved" in job.get("warning", ""))
    cluster.reach(job_id, lambda job: job["updates"] > stuck["updates"] + 200)
    assert "database failed" in eligo.run("submit", job, expect=3).stderr
    assert "database failed" in eligo.run("cancel", job_id, expect=3).stderr
    eligo.run("download", job_id, "--out", "while-full")
    eligo.run("eval", "while-full/policy.safetensors", "--episodes", 1)

    cluster.server.end(SIGKILL)
    # The limit may strike between a checkpoint and its policy, before the status counts it.
    saved = int(checkpoints(cluster, job_id)[-1].stem)
    assert saved - stuck["checkpoint_update"] in (0, ENDLESS["checkpoint"]["every_updates"])
    cluster.serve()
    assert [job["job_id"] for job in eligo.json("jobs")] == [job_id, finished["job_id"]]
    assert cluster.status(finished["job_id"]) == finished
    checkpoint_past(cluster, job_id, saved)

    # Once there is room again, it carries on without a restart.
    limit_files(20_000)
    again = cluster.reach(job_id, lambda job: "could not be saved" in job.get("warning", ""))
    limit_files(resource.RLIM_INFINITY)
    checkpoint_past(cluster, job_id, again["updates"])
    status = eligo.json("cancel", job_id)
    assert status["parameters_sha256"] == trained_alone(eligo, job, status)
    (recovery,) = cluster.events(job_id, "recovery", expect=1)
    assert recovery["updates"] == saved
    assert not list(cluster.state.rglob("*.part"))


def test_a_model_of_64_mb_trains_across_processes_and_through_a_recovery(eligo, cluster):
    job = eligo.job(
        model={"mlp": {"hidden": [2900, 2900]}},
        optimizer={"learning_rate": 1e-5},
        rollout={"shards": 2, "envs_per_shard": 2, "steps": 2},
        stop={"steps": 1e9},
        checkpoint={"every_updates": 3, "keep": 1},
    )
    doomed, _ = cluster.worker(), cluster.worker()
    job_id = cluster.submit(job)
    assert checkpoint_past(cluster, job_id, 0)["workers"] == 2
    doomed.end(SIGKILL)
    back = cluster.reach(job_id, lambda job: job["recoveries"] == 1)
    cluster.reach(job_id, lambda job: job["updates"] > back["updates"])
    eligo.run("pause", job_id)
    status = cluster.reach(job_id, lambda job: job["state"] == "paused")
    assert status["updates"] > back["checkpoint_update"] > 0

    eligo.run("download", job_id, "--out", "big")
    size = (eligo.folder / "big" / "policy.safetensors").stat().st_size
    assert size > 64 * 2**20
    (checkpoint,) = (eligo.folder / "big" / "checkpoints").iterdir()
    assert checkpoint.stat().st_size > 6.9 * size  # Two moments, and four environments' traces.
    assert status["parameters_sha256"] == trained_alone(eligo, job, status)


def test_a_downloaded_run_resumes_to_the_same_bits(eligo, cluster):
    job = eligo.job(**ENDLESS)
    cluster.worker()
    job_id = cluster.submit(job)
    checkpoint_past(cluster, job_id, 0)
    eligo.run("download", job_id, "--out", "run")
    later = checkpoint_past(cluster, job_id, cluster.status(job_id)["updates"])
    eligo.run("cancel", job_id)

    steps = settings({"stop.steps": later["checkpoint_update"] * 160})
    resumed = eligo.json("train", "run/job.yaml", "--out", "run", "--resume", *steps)
    assert 0 < resumed["resumed_from_update"] < resumed["updates"]
    assert resumed["parameters_sha256"] == later["parameters_sha256"]

"""Where a server that measures has a job's updates applied, with real workers."""

from signal import SIGINT, SIGTERM

import pytest
from cluster import Cluster
from harness import PATIENCE, until
from run_folder import checkpoints, progress

PPO = {"ppo": {"epochs": 2, "minibatches": 4}, "rollout": {"steps": 32}}


@pytest.fixture
def cluster(eligo):
    return Cluster(eligo).serve(measure=True)


@pytest.mark.parametrize("algorithm", ["ppo", "actor_critic"])
def test_a_job_reaches_its_target_on_a_worker_as_it_does_under_train(eligo, cluster, algorithm):
    cluster.worker()
    job = eligo.job(**{algorithm: {}}, stop={"steps": 500_000, "mean_return": 475})
    status, local = cluster.wait(cluster.submit(job)), eligo.json("train", job)
    assert status["reached_target"] and status["backend"] == "simd"
    for key in ("steps", "updates", "parameters_sha256"):
        assert status[key] == local[key]


def test_a_slow_job_spreads_and_comes_back_with_the_same_bits(eligo, cluster):
    workers = [cluster.trick_worker("--delay=5ms") for _ in range(2)]
    job = eligo.job(**PPO, stop={"steps": 30 * 512})
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["workers"] == 2)
    assert any(worker["applied_gradients"] > 0 for worker in cluster.workers().values())
    cluster.worker(threads=2)
    for worker in workers:
        worker.end(SIGTERM)
    status = cluster.wait(job_id)
    assert status["workers"] == 1 and status["bit_exact"]
    assert status["parameters_sha256"] == eligo.json("train", job)["parameters_sha256"]


def test_a_rate_that_follows_the_kl_divergence_survives_a_resume(eligo):
    fields = {"ppo": {"adaptive_rate": {}}, "checkpoint": {"every_updates": 160}}
    words = ("train", eligo.job(**fields, stop={"steps": 100_000}), "--out")
    whole = eligo.json(*words, "whole")
    factors = [float(row["optimizer/rate_factor"]) for row in progress(eligo.folder / "whole")]
    assert len(set(factors)) > 2 and all(0.01 <= factor <= 10 for factor in factors)

    process = eligo.start(*words, "run")
    until(lambda: max(checkpoints(eligo.folder / "run"), default=0) > 0)
    process.send_signal(SIGINT)
    process.wait(PATIENCE)
    resumed = eligo.json(*words, "run", "--resume")
    assert 0 < resumed["resumed_from_update"] < whole["updates"]
    assert resumed["parameters_sha256"] == whole["parameters_sha256"]

"""Devices without a GPU: what --device refuses, and jobs on LibTorch's CPU device."""

import pytest
from harness import until


@pytest.mark.parametrize("command", ["train", "worker"])
def test_a_gpu_that_is_not_there_is_refused_with_the_cause(eligo, command):
    job = [eligo.job()] if command == "train" else []
    error = eligo.run(command, *job, "--device", "cuda:99", expect=2).stderr
    assert "cannot use cuda:99: " in error
    assert any(cause in error for cause in ("without CUDA", "NVIDIA driver", "no such GPU"))
    assert not (eligo.folder / "runs").exists()


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cpu:0", "0"])
def test_a_device_that_is_misspelt_is_refused(eligo, device):
    for command in ("train", "check"):
        error = eligo.run(command, eligo.job(), "--device", device, expect=2).stderr
        assert "write cpu, cuda or cuda:N" in error


def test_a_job_that_needs_a_gpu_is_refused_on_the_cpu(eligo):
    for execution in ({"device": "cuda"}, {"aggregation": "nccl"}):
        job = eligo.job(execution=execution)
        assert "--device" in eligo.run("train", job, "--device", "cpu", expect=2).stderr


def test_a_job_has_the_same_bits_whether_the_device_or_the_server_applies_its_updates(
    eligo, cluster
):
    """One worker begins it and two others finish it, all on LibTorch's CPU device."""
    job = eligo.job(
        ppo={"epochs": 3, "minibatches": 2, "target_kl": 0.002, "adaptive_rate": {}},
        rollout={"shards": 3, "envs_per_shard": 4, "steps": 16},
        stop={"steps": 40 * 192},
    )
    first = cluster.trick_worker("--gpu=true")
    alone = cluster.wait(cluster.submit(job))
    assert "learning on the device" in first.log() and 40 * 2 < alone["updates"] < 40 * 6
    first.kill()
    until(lambda: not cluster.workers())

    slow = cluster.trick_worker("--gpu=true", "--delay=500ms")
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    eligo.run("pause", job_id)
    assert cluster.reach(job_id, lambda job: job["state"] == "paused")["updates"] > 0
    slow.kill()
    until(lambda: not cluster.workers())
    cluster.trick_worker("--gpu=true"), cluster.trick_worker("--gpu=true")
    eligo.run("resume", job_id)
    moved = cluster.wait(job_id)
    assert (moved["workers"], moved["bit_exact"]) == (2, True)
    assert moved["parameters_sha256"] == alone["parameters_sha256"]


def test_an_update_that_diverges_on_the_device_is_reported_as_on_the_cpu(eligo, cluster):
    optimizer = {"kind": "sgd", "learning_rate": 1e30, "max_gradient_norm": 0}
    job = eligo.job(ppo={}, optimizer=optimizer)
    expected = eligo.json("train", job, expect=1)["error"]
    cluster.trick_worker("--gpu=true")
    assert "training diverged in update 2, after step 0" in expected
    assert cluster.wait(cluster.submit(job), expect=1)["error"] == expected

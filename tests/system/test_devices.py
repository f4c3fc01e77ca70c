"""What --device says on a machine or a build that cannot do what it asks."""

import pytest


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

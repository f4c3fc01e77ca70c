"""The production NCCL code in real processes, on the library of tests/support/fake_gpu."""

from signal import SIGKILL, SIGSTOP, SIGTERM

import numpy as np
import pytest
from certificates import identity, make_certificate
from cluster import Cluster
from harness import PATIENCE
from safetensors.numpy import load_file

JOB = {
    "model": {"mlp": {"hidden": [8]}},
    "optimizer": {"kind": "sgd", "learning_rate": 0.01},
    "rollout": {"shards": 5, "envs_per_shard": 2, "steps": 4},
    "execution": {"precision": "float64"},
    "stop": {"steps": 2400},
    "checkpoint": {"every_updates": 10},
}
ABORTED = "NCCL was aborted in a call"
EAGER = ("--nccl-min-bytes", 0)


@pytest.fixture
def cluster(eligo):
    return Cluster(eligo).serve(*EAGER)


@pytest.fixture
def hasty(eligo):
    return Cluster(eligo).serve(*EAGER, "--nccl-timeout-seconds", 2)


def gpu(cluster, *flags):
    return cluster.trick_worker("--gpu=true", *flags)


def finish(cluster, job_id):
    """Returns the job's last status, once its parameters have been held to those of `train`."""
    eligo = cluster.eligo
    status = cluster.wait(job_id)
    eligo.run("download", job_id, "--out", job_id)
    local = eligo.json("train", f"{job_id}/job.yaml", "--set", "execution.aggregation=auto")
    assert (status["steps"], status["episodes"]) == (local["steps"], local["episodes"])
    assert status["bit_exact"]
    # That is on the host, and these are on LibTorch's CPU device. A missing gradient would show.
    expected = load_file(eligo.folder / local["run_dir"] / "policy.safetensors")
    for name, tensor in load_file(eligo.folder / job_id / "policy.safetensors").items():
        np.testing.assert_allclose(tensor, expected[name], rtol=1e-8, atol=1e-10, err_msg=name)
    return status


def texts(cluster, job_id, kind, key):
    return [event[key] for event in cluster.events(job_id, kind)]


def test_a_group_is_all_of_a_jobs_workers_or_none(eligo, cluster):
    gpu(cluster), gpu(cluster), gpu(cluster)
    status = finish(cluster, cluster.submit(eligo.job(**JOB)))
    assert (status["workers"], status["nccl_workers"], status["recoveries"]) == (3, 3, 0)
    assert sum(worker["applied_gradients"] for worker in cluster.workers().values()) == 5 * 60
    cluster.worker()
    status = cluster.wait(cluster.submit(eligo.job(**JOB)))
    assert (status["workers"], status["nccl_workers"]) == (4, 0)


def test_the_job_chooses_between_nccl_and_grpc(eligo, cluster):
    gpu(cluster)
    job = eligo.job(**JOB)

    def ranks(**execution):
        fields = {f"execution.{key}": value for key, value in execution.items()}
        return cluster.wait(cluster.submit(job, fields))["nccl_workers"]

    assert (ranks(), ranks(aggregation="nccl")) == (0, 1)
    gpu(cluster)
    assert (ranks(), ranks(reproducible=True)) == (2, 2)
    assert (ranks(max_staleness=4), ranks(aggregation="grpc")) == (0, 0)


def test_auto_never_takes_tensors_outside_tls(eligo):
    make_certificate(eligo.folder, "ca")
    make_certificate(eligo.folder, "server", "IP:127.0.0.1")
    cluster = Cluster(eligo).serve(*EAGER, *identity("server"))
    gpu(cluster, "--tls_ca=ca.pem"), gpu(cluster, "--tls_ca=ca.pem")

    def workers(aggregation):
        words = ("--wait", "--tls-ca", "ca.pem", "--set", f"execution.aggregation={aggregation}")
        status = eligo.json("submit", eligo.job(**JOB), *words)
        return status["workers"], status["nccl_workers"]

    assert (workers("auto"), workers("nccl")) == ((2, 0), (2, 2))


def test_auto_takes_nccl_only_where_it_spares_the_server_enough(eligo):
    cluster = Cluster(eligo).serve()
    gpu(cluster), gpu(cluster)

    def ranks(width):
        fields = {"model.mlp.hidden": [width, width], "stop.steps": 80}
        status = cluster.wait(cluster.submit(eligo.job(**JOB), fields))
        return status["nccl_workers"]

    assert [ranks(width) for width in (64, 400, 512)] == [0, 0, 2]  # 0.07, 2.5 and 4.1 MiB.
    gpu(cluster)
    assert ranks(400) == 3


@pytest.mark.parametrize(
    "fields",
    [{}, {"ppo": {"epochs": 1}, "model": {"layers": {"shared": [{"min_gru": {"size": 4}}]}}}],
    ids=["traces", "ppo_with_min_gru"],
)
def test_any_number_of_ranks_gives_the_bits_of_grpc(eligo, cluster, fields):
    def bits(aggregation, ranks):
        execution = {"aggregation": aggregation, "precision": "float32"}
        job = eligo.job(**JOB | fields | {"execution": execution})
        status = cluster.wait(cluster.submit(job, {"rollout.shards": 7}))
        assert status["nccl_workers"] == ranks and status["bit_exact"]
        return status["parameters_sha256"]

    gpu(cluster), gpu(cluster)
    expected = bits("grpc", 0)
    assert bits("nccl", 2) == expected
    gpu(cluster)
    assert bits("nccl", 3) == expected


def test_a_rank_without_memory_for_its_buffer_means_grpc(eligo, cluster):
    gpu(cluster), gpu(cluster, "--gpu_full=true")
    job_id = cluster.submit(eligo.job(**JOB))
    status = finish(cluster, job_id)
    assert (status["workers"], status["nccl_workers"], status["recoveries"]) == (2, 0, 0)
    (notice,) = texts(cluster, job_id, "notice", "text")
    assert "going on over gRPC" in notice and "CUDA: out of memory" in notice


@pytest.mark.parametrize("aggregation", ["grpc", "nccl"])
def test_a_worker_whose_gpu_dies_exits_and_the_job_recovers(eligo, cluster, aggregation):
    gpu(cluster)
    doomed = gpu(cluster, "--gpu_dies_at=50")
    job_id = cluster.submit(eligo.job(**JOB), {"execution.aggregation": aggregation})
    status = finish(cluster, job_id)
    assert status["workers"] == 1 and status["recoveries"] >= 1
    assert doomed.wait(PATIENCE) == 1
    assert "can no longer use its GPU: an illegal address; exiting" in doomed.log()


def test_a_job_that_needs_gpus_waits_for_them_and_leaves_cpus_alone(eligo, cluster):
    cpu_worker = cluster.worker()
    jobs = [
        cluster.submit(eligo.job(**JOB), {f"execution.{field}": value})
        for field, value in (("device", "cuda"), ("aggregation", "nccl"))
    ]
    assert "its device is cpu" in cluster.status(jobs[0])["waiting_reason"]
    assert "it has no GPU" in cluster.status(jobs[1])["waiting_reason"]
    gpu(cluster)
    assert [cluster.wait(job_id)["workers"] for job_id in jobs] == [1, 1]
    assert cluster.workers()[cpu_worker.name]["applied_gradients"] == 0


@pytest.mark.parametrize("noticed", ["false", "true"])
@pytest.mark.parametrize("doomed", [0, 2])
def test_the_others_abort_and_regroup_when_a_rank_dies_in_a_call(eligo, cluster, doomed, noticed):
    flags = [f"--nccl_die_at={50 * (rank == doomed)}" for rank in range(3)]
    workers = [gpu(cluster, flag, f"--nccl_notices={noticed}") for flag in flags]
    job_id = cluster.submit(eligo.job(**JOB))
    assert finish(cluster, job_id)["nccl_workers"] == 2
    assert workers.pop(doomed).poll() == -SIGKILL
    assert any(ABORTED in worker.log() for worker in workers)
    assert set(texts(cluster, job_id, "recovery", "updates")) == {20}


def test_a_rank_that_hangs_is_aborted_at_the_deadline(eligo, hasty):
    leader, stuck, _ = gpu(hasty), gpu(hasty, "--nccl_hang_at=50"), gpu(hasty)
    job_id = hasty.submit(eligo.job(**JOB))
    status = finish(hasty, job_id)
    assert (status["nccl_workers"], status["recoveries"]) == (3, 1)
    (reason,) = texts(hasty, job_id, "recovery", "reason")
    assert "the exchange of gradients: it did not end within 2 seconds" in reason
    assert ABORTED in leader.log() and ABORTED in stuck.log()


def test_a_frozen_rank_is_left_out(eligo):
    cluster = Cluster(eligo).serve(*EAGER, "--worker-timeout-seconds", 3)
    workers = [gpu(cluster, "--delay=5ms") for _ in range(3)]
    job_id = cluster.submit(eligo.job(**JOB), {"stop.steps": 8000})
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    workers[1].send_signal(SIGSTOP)
    status = finish(cluster, job_id)
    assert (status["nccl_workers"], status["recoveries"]) == (2, 1)


def test_a_group_that_keeps_breaking_gives_way_to_grpc(eligo, hasty):
    gpu(hasty), gpu(hasty, "--nccl_hang_every=30")
    job_id = hasty.submit(eligo.job(**JOB))
    status = finish(hasty, job_id)
    assert (status["workers"], status["nccl_workers"], status["recoveries"]) == (2, 0, 2)
    (notice,) = texts(hasty, job_id, "notice", "text")
    assert "going on over gRPC, since its NCCL group broke" in notice


def test_a_rank_that_is_late_within_the_deadline_is_waited_for(eligo, cluster):
    gpu(cluster), gpu(cluster, "--nccl_late=1s")
    status = finish(cluster, cluster.submit(eligo.job(**JOB)))
    assert (status["nccl_workers"], status["recoveries"]) == (2, 0)


def test_a_rank_that_is_too_late_means_grpc_or_failure(eligo, hasty):
    gpu(hasty), gpu(hasty, "--nccl_late=1h")
    job_id = hasty.submit(eligo.job(**JOB))
    status = finish(hasty, job_id)
    assert (status["workers"], status["nccl_workers"], status["recoveries"]) == (2, 0, 0)
    assert status["bit_exact"]
    (notice,) = texts(hasty, job_id, "notice", "text")
    assert "gRPC, since its NCCL group could not form" in notice and "2 seconds" in notice

    job_id = hasty.submit(eligo.job(**JOB), {"execution.aggregation": "nccl"})
    assert "its NCCL group could not form" in hasty.wait(job_id, expect=1)["error"]


def test_a_worker_that_comes_in_mid_run_joins_the_group(eligo, cluster):
    gpu(cluster), gpu(cluster)
    job_id = cluster.submit(eligo.job(**JOB), {"stop.steps": 1e15})
    cluster.reach(job_id, lambda job: job["nccl_workers"] == 2 and job["updates"] > 0)
    late = gpu(cluster)
    joined = cluster.reach(job_id, lambda job: job["nccl_workers"] == 3)
    status = cluster.reach(job_id, lambda job: job["updates"] > joined["updates"])
    assert status["recoveries"] == 0 and cluster.workers()[late.name]["applied_gradients"] > 0
    assert cluster.server.end(SIGTERM) == 0

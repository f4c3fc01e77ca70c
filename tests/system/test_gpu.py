"""Real GPUs and real NCCL. Without one, all of these are skipped."""

import pytest
from harness import EXAMPLES

WIDE = {"rollout": {"shards": 2, "envs_per_shard": 64}, "stop": {"steps": 102_400}}


def refusal(eligo, device):
    notes = eligo.json("check", eligo.job(), "--device", device)["warnings"]
    return next((note for note in notes if "cannot use" in note), None)


@pytest.fixture(autouse=True)
def gpu(eligo):
    if reason := refusal(eligo, "cuda:0"):
        pytest.skip(reason)


def test_cartpole_is_solved(eligo):
    job = EXAMPLES / "cartpole.yaml"
    assert eligo.json("train", job, "--device", "cuda:0", "--out", "run")["reached_target"]
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] >= 475


@pytest.mark.parametrize("ranks", [1, 2])
def test_nccl_gives_the_sum_that_train_does(eligo, cluster, ranks):
    """Two shards' gradients have the same sum in either order."""
    expected = eligo.json("train", eligo.job(**WIDE), "--device", "cuda:0")
    one_gpu = refusal(eligo, "cuda:1")
    for rank in range(ranks):
        if one_gpu:  # NCCL lets ranks share a GPU only if it takes them for two hosts.
            eligo.env |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo"}
        cluster.worker("--device", f"cuda:{0 if one_gpu else rank}")
    status = cluster.wait(cluster.submit(eligo.job(**WIDE, execution={"aggregation": "nccl"})))
    assert (status["nccl_workers"], status["recoveries"]) == (ranks, 0)
    assert status["parameters_sha256"] == expected["parameters_sha256"]


def test_running_out_of_memory_says_what_to_lower(eligo, cluster):
    job = eligo.job(rollout={"envs_per_shard": 2**20}, model={"mlp": {"hidden": [4096, 4096]}})
    assert "lower rollout" in eligo.run("train", job, "--device", "cuda:0", expect=2).stderr
    # A worker that is told it has the room finds out for itself.
    cluster.worker("--device", "cuda:0", "--memory", "1000TB")
    small = {"model.mlp.hidden": [8]}
    job_id = cluster.submit(
        job, {"rollout.steps": 65536, "actor_critic.traces": "truncated"} | small
    )
    status = cluster.reach(job_id, lambda job: "can run it" in job["waiting_reason"])
    assert "the device ran out of memory; lower" in status["waiting_reason"]
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"

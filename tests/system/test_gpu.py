"""Real GPUs and real NCCL. tools/gpu-check picks its stages from these by name."""

import pytest
from harness import EXAMPLES

WIDE = {"rollout": {"shards": 8, "envs_per_shard": 16}, "stop": {"steps": 102_400}}
MEMORY = {"layers": {"shared": [{"min_gru": {"size": 16}}]}}
KINDS = {
    "traces": {},
    "ppo": {"ppo": {"epochs": 2, "minibatches": 2}},
    "traces_with_min_gru": {"model": MEMORY},
    "ppo_with_min_gru": {"ppo": {"epochs": 2, "minibatches": 2}, "model": MEMORY},
}


def refusal(eligo, device):
    notes = eligo.json("check", eligo.job(), "--device", device)["warnings"]
    return next((note for note in notes if "cannot use" in note), None)


@pytest.fixture
def gpu(eligo):
    if reason := refusal(eligo, "cuda:0"):
        pytest.skip(reason)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_smoke(eligo, request, device, kind):
    if device == "cuda:0":
        request.getfixturevalue("gpu")
    job = eligo.job(execution={"backend": "torch"}, rollout={"shards": 1}, **KINDS[kind])
    status = eligo.json("train", job, "--device", device)
    assert status["steps"] >= 4096 and status["mean_return"] > 8


@pytest.mark.parametrize(
    ("example", "target"),
    [("cartpole", 475), ("cartpole_no_velocities", 475), ("recall_min_gru", 0.95)],
)
def test_an_example_is_solved(eligo, gpu, example, target):
    job = EXAMPLES / f"{example}.yaml"
    assert eligo.json("train", job, "--device", "cuda:0", "--out", "run")["reached_target"]
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] >= 0.9 * target


def test_ppo_solves_cartpole(eligo, gpu):
    job = eligo.job(ppo={}, stop={"steps": 200_000, "mean_return": 475})
    assert eligo.json("train", job, "--device", "cuda:0")["reached_target"]


@pytest.mark.parametrize(("ranks", "kind"), [(1, "traces"), *((2, kind) for kind in KINDS)])
def test_nccl_gives_the_sum_that_train_does(eligo, gpu, cluster, ranks, kind):
    """Each rank adds four shards, in the job's order. Two sums have the same sum either way."""
    expected = eligo.json("train", eligo.job(**WIDE, **KINDS[kind]), "--device", "cuda:0")
    one_gpu = refusal(eligo, "cuda:1")
    for rank in range(ranks):
        if one_gpu:  # NCCL lets ranks share a GPU only if it takes them for two hosts.
            eligo.env |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo"}
        cluster.worker("--device", f"cuda:{0 if one_gpu else rank}")
    job = eligo.job(**WIDE, **KINDS[kind], execution={"aggregation": "nccl"})
    status = cluster.wait(cluster.submit(job))
    assert (status["nccl_workers"], status["recoveries"]) == (ranks, 0)
    assert status["parameters_sha256"] == expected["parameters_sha256"]


def test_running_out_of_memory_says_what_to_lower(eligo, gpu, cluster):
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

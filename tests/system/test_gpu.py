"""Real GPUs and real NCCL. tools/gpu-check picks its stages from these by name."""

import os
import sys
from collections import Counter

import pytest
from cluster import Cluster
from harness import BIN, EXAMPLES, SUPPORT
from manual import block, commands, write_files

PAGE = "docs/gpu.md"
WIDE = {"rollout": {"shards": 8, "envs_per_shard": 16, "steps": 8}, "stop": {"steps": 102_400}}
PPO = {"ppo": {"epochs": 2, "minibatches": 2}}
MEMORY = {"model": {"layers": {"shared": [{"min_gru": {"size": 16}}]}}}
TRUNK = [{"permute": {"axes": [2, 0, 1]}}, {"conv2d": {"channels": 4, "kernel": 3}}, "flatten"]
IMAGES = {"env": {"builtin": "Maze-v0"}, "model": {"layers": {"shared": TRUNK}}}
KINDS = {
    "traces": {},
    "ppo": PPO,
    "traces_with_min_gru": MEMORY,
    "ppo_with_min_gru": PPO | MEMORY,
    "traces_with_conv2d": IMAGES,
    "ppo_with_conv2d": PPO | IMAGES,
    "sac": {"sac": {"updates_per_step": 0.002}, "bare": True},
}


def absence(eligo, device):
    """Why there is no such GPU. One that is there and cannot be used is a failure."""
    notes = eligo.json("check", eligo.job(), "--device", device)["warnings"]
    refusal = next((note for note in notes if "cannot use" in note), None)
    causes = ("without CUDA", "no NVIDIA driver", "no such GPU")
    assert refusal is None or any(cause in refusal for cause in causes), refusal
    return refusal


@pytest.fixture
def gpu(eligo):
    if reason := absence(eligo, "cuda:0"):
        pytest.skip(reason)


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def pytorch(eligo):
    """Gives eligo a Python with Gymnasium, and with PyTorch for GPUs."""
    eligo.env["ELIGO_PYTHON"] = os.environ.get("PYTORCH_PYTHON", sys.executable)
    eligo.env |= {"PYTHONPATH": str(SUPPORT), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.mark.parametrize("kind", KINDS)
def test_smoke(eligo, device, kind):
    job = eligo.job(execution={"backend": "torch"}, rollout={"shards": 1}, **KINDS[kind])
    status = eligo.json("train", job, "--device", device)
    assert status["steps"] >= 4096 and status["episodes"] > 0
    assert "conv2d" in kind or status["mean_return"] > 8  # CartPole's shortest episode.


@pytest.mark.parametrize("env", ["builtin", "gymnasium"])
def test_the_host_waits_once_a_rollout_and_once_for_each_of_its_own_steps(eligo, gpu, pytorch, env):
    """A longer job differs only by its rollouts. LibTorch's own waits count too."""
    shards, envs, steps, epochs, updates = 4, 4, 16, 10, 160

    def calls(rollouts):
        path = eligo.folder / f"calls-{rollouts}"
        noting = BIN.parent / "lib/eligo/libnote_cuda_calls.so"
        job = eligo.job(
            env={env: "CartPole-v1"},
            ppo={"target_kl": 0.01, "adaptive_rate": {}},
            rollout={"shards": shards, "envs_per_shard": envs, "steps": steps},
            stop={"steps": rollouts * shards * envs * steps},
            checkpoint={"every_seconds": 3600},
        )
        under = ["env", f"LD_PRELOAD={noting}", f"CUDA_CALLS={path}"]
        eligo.run("train", job, "--device", "cuda:0", f"--out=run-{rollouts}", under=under)
        return Counter(path.read_text())

    further = calls(15) - calls(5)
    on_host = steps if env == "gymnasium" else 0
    assert further["w"] == 10 * (1 + on_host)
    assert further["r"] == 10 * (shards * (2 + steps + on_host + epochs + updates) + updates)


@pytest.mark.parametrize(
    ("example", "target"),
    [("cartpole", 475), ("cartpole_no_velocities", 475), ("recall_min_gru", 0.95), ("maze", 0.99)],
)
def test_jobs_solve_an_example(eligo, gpu, example, target):
    job = EXAMPLES / f"{example}.yaml"
    assert eligo.json("train", job, "--device", "cuda:0", "--out", "run")["reached_target"]
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] >= 0.9 * target


def test_jobs_of_sac_swing_the_pendulum_up(eligo, gpu):
    job = eligo.job(env={"builtin": "Pendulum-v1"}, sac={}, stop={"steps": 5000}, bare=True)
    eligo.run("train", job, "--device", "cuda:0", "--out", "run", "--set", "rollout.shards=1")
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] > -300


def test_jobs_of_the_manual_reach_their_target(eligo, device):
    write_files(PAGE, eligo.folder)
    (train,) = commands(block(PAGE, "sh", "eligo train"))
    assert train[-2:] == ["--device", "cuda:0"]
    assert eligo.json(*train[:-1], device)["reached_target"]


def test_jobs_that_run_out_of_memory_say_what_to_lower(eligo, gpu, cluster):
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


def test_service_of_the_manual_trains_its_job(eligo, cluster, device):
    write_files(PAGE, eligo.folder)
    server, worker, submit = commands(block(PAGE, "sh", "eligo server"))
    # The cluster starts the same two, on a free port.
    assert server == ["server", "--state-dir", cluster.state.name, "&"]
    assert worker == ["worker", "--device", "cuda:0", "&"]
    cluster.worker("--device", device)
    on_cpu = ["--set=execution.device=cpu"] if device == "cpu" else []
    assert eligo.json(*submit, *on_cpu)["reached_target"]


@pytest.mark.parametrize("job", ["README.md", "examples/acrobot.yaml"])
def test_service_reaches_the_target_with_the_bits_of_train(eligo, gpu, pytorch, cluster, job):
    path = eligo.folder / "example.yaml"
    readme = block("README.md", "yaml", "CartPole-v1")
    path.write_text(readme if job == "README.md" else (EXAMPLES.parent / job).read_text())
    expected = eligo.json("train", path, "--device", "cuda:0")
    cluster.worker("--device", "cuda:0", "--allow-env", "gymnasium:CartPole-v1")
    status = cluster.wait(cluster.submit(path))
    assert status["reached_target"]
    assert status["parameters_sha256"] == expected["parameters_sha256"]


@pytest.mark.parametrize("case", range(4))
def test_batches_of_tensors_on_the_gpu_give_what_numpys_give(eligo, gpu, pytorch, case):
    import on_device  # It needs Gymnasium, which the other stages do without.

    flags = ("--device", "cuda:0")
    on_device.expect_the_same_as_numpy(eligo, "cuda", flags=flags, **on_device.CASES[case])


@pytest.mark.parametrize(("ranks", "kind"), [(1, "traces"), *((2, kind) for kind in KINDS)])
def test_nccl_and_grpc_give_the_bits_of_train(eligo, gpu, ranks, kind):
    """In `train` the GPU applies the updates, and here the ranks' hosts or the server do."""
    expected = eligo.json("train", eligo.job(**WIDE, **KINDS[kind]), "--device", "cuda:0")
    one_gpu = absence(eligo, "cuda:1")
    cluster = Cluster(eligo).serve()
    for rank in range(ranks):
        if one_gpu:  # NCCL lets ranks share a GPU only if it takes them for two hosts.
            eligo.env |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo"}
        cluster.worker("--device", f"cuda:{0 if one_gpu else rank}")
    for aggregation, group in (("nccl", ranks), ("grpc", 0)):
        job = eligo.job(**WIDE, **KINDS[kind], execution={"aggregation": aggregation})
        status = cluster.wait(cluster.submit(job))
        assert (status["nccl_workers"], status["recoveries"]) == (group, 0)
        assert status["parameters_sha256"] == expected["parameters_sha256"]

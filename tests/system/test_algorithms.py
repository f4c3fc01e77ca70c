"""What every algorithm promises: the same bits, resuming, and export."""

from signal import SIGKILL

import numpy as np
import pytest
from cluster import Cluster
from exported import Exported
from harness import settings, until
from run_folder import progress
from simulators import probe

SHARDS, ENVS, STEPS = 3, 3, 11
ROLLOUT = SHARDS * ENVS * STEPS
EPOCHS, MINIBATCHES = 4, 5
PPO = {"epochs": EPOCHS, "minibatches": MINIBATCHES, "noise_weight": 1e-3}
ALGORITHMS = {
    "actor_critic": {"actor_critic": {}},
    "ppo": {"ppo": PPO},
    "ppo_with_target_kl": {"ppo": PPO | {"target_kl": 2e-3}},
}
RECURRENT = {"layers": {"shared": ["flatten", {"linear": {"size": 6}}, {"min_gru": {"size": 5}}]}}
PENDULUM = {"builtin": "Pendulum-v1", "max_episode_steps": 30}
MAZE = {"builtin": "Maze-v0"}  # It has masks.


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    return request.param


def job_of(eligo, algorithm, env, rollouts=20, **fields):
    spec = {
        "env": env,
        "model": {"mlp": {"hidden": [16]}},
        "optimizer": {"learning_rate": {"start": 5e-3, "end": 1e-3, "steps": 10_000}},
        "rollout": {"shards": SHARDS, "envs_per_shard": ENVS, "steps": STEPS},
        "stop": {"steps": rollouts * ROLLOUT},
    }
    return eligo.job(**spec | ALGORITHMS[algorithm] | fields)


def outcome(status):
    assert status["bit_exact"]
    return [
        status[key] for key in ("parameters_sha256", "steps", "updates", "episodes", "mean_return")
    ]


@pytest.mark.parametrize("backend", ["simd", "torch"])
@pytest.mark.parametrize("env", [PENDULUM, MAZE], ids=lambda env: env["builtin"])
def test_threads_and_resuming_change_no_bit(eligo, algorithm, env, backend):
    job = job_of(eligo, algorithm, env, execution={"backend": backend})
    whole = eligo.json("train", job, "--threads=1")
    eligo.run("train", job, "--threads=2", "--out=run", *settings({"stop.steps": 7 * ROLLOUT}))
    assert outcome(eligo.json("train", job, "--threads=3", "--out=run", "--resume")) == outcome(
        whole
    )
    assert whole["algorithm"] == algorithm.removesuffix("_with_target_kl")
    assert int(progress(eligo.folder / "run")[-1]["steps"]) == whole["steps"] == 20 * ROLLOUT


def test_one_two_and_three_workers_give_the_bits_of_train(eligo, cluster, algorithm):
    job = job_of(eligo, algorithm, PENDULUM)
    alone = eligo.json("train", job)
    for workers in (1, 2, 3):
        cluster.worker()
        status = cluster.wait(cluster.submit(job))
        assert (status["workers"], outcome(status)) == (workers, outcome(alone))
    most = 20 * EPOCHS * MINIBATCHES
    expected = {"actor_critic": [20], "ppo": [most]}
    cut_short = range(20 * MINIBATCHES + MINIBATCHES, most, MINIBATCHES)
    assert alone["updates"] in expected.get(algorithm, cut_short)


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_kill_in_mid_epoch_changes_no_bit(eligo, cluster, algorithm, victim):
    job = job_of(eligo, algorithm, PENDULUM, checkpoint={"every_updates": 1})
    # It stands still in that update, which under PPO is within an epoch of a later rollout.
    update = 7 if algorithm == "actor_critic" else 2 * EPOCHS * MINIBATCHES + 2
    stuck = cluster.trick_worker(f"--hang_after={update * SHARDS}")
    job_id = cluster.submit(job)
    cluster.logged(stuck, "hanging")
    assert cluster.status(job_id)["state"] == "running"
    until(lambda: cluster.status(job_id)["checkpoint_update"] > 0, "a checkpoint")
    if victim == "server":
        cluster.server.end(SIGKILL)
    stuck.end(SIGKILL)
    if victim == "server":
        cluster.serve()
    cluster.worker(), cluster.worker()
    status = cluster.wait(job_id)
    assert (status["recoveries"], outcome(status)) == (1, outcome(eligo.json("train", job)))


@pytest.mark.parametrize("backend", ["simd", "torch"])
@pytest.mark.parametrize(
    "rule",
    [{"actor_critic": {"lambda_actor": 0.7}}, {"ppo": {"epochs": 2}}],
    ids=["actor_critic", "ppo"],
)
def test_a_recurrent_job_keeps_its_bits_through_a_kill_in_mid_episode(
    eligo, cluster, rule, backend
):
    (algorithm,) = rule
    fields = {
        "model": RECURRENT,
        "execution": {"backend": backend},
        "checkpoint": {"every_updates": 1},
    }
    job = job_of(eligo, algorithm, MAZE, **rule | fields)
    update = 7 if algorithm == "actor_critic" else 7 * 2 * ENVS + 2
    stuck = cluster.trick_worker(f"--hang_after={update * SHARDS}")
    job_id = cluster.submit(job)
    cluster.logged(stuck, "hanging")
    cluster.reach(job_id, lambda job: job["checkpoint_update"] > 0)
    stuck.end(SIGKILL)
    cluster.worker(), cluster.worker()
    status = cluster.wait(job_id)
    assert (status["recoveries"], outcome(status)) == (1, outcome(eligo.json("train", job)))


def test_an_nccl_group_follows_train(eligo, algorithm):
    cluster = Cluster(eligo).serve("--nccl-min-bytes", 0)
    job = job_of(eligo, algorithm, PENDULUM, rollouts=3, execution={"precision": "float64"})
    cluster.trick_worker("--gpu=true"), cluster.trick_worker("--gpu=true")
    status, alone = cluster.wait(cluster.submit(job)), eligo.json("train", job)
    assert (status["nccl_workers"], status["updates"]) == (2, alone["updates"])
    assert status["mean_return"] == pytest.approx(alone["mean_return"], rel=1e-6)


@pytest.mark.parametrize("algorithm", ["actor_critic", "ppo"])
def test_normalised_actions_reach_every_player_in_the_environments_units(
    eligo, python, package, algorithm
):
    """The best action is 5 + 30 times the observation."""
    spec = {algorithm: {}, "normalize": {"actions": True}, "model": {"log_std": -1}}
    job = eligo.job(
        env=probe("Valve"),
        stop={"steps": 30_000},
        rollout={"shards": 1, "envs_per_shard": 8},
        **spec,
    )
    eligo.run("train", job, "--out=run")
    policy = eligo.folder / "run/policy.safetensors"
    assert eligo.json("eval", policy, "--allow-env=*")["mean_return"] > -1
    seen = np.array([[0.3], [0.5], [0.7]], np.float32)
    actions = Exported(eligo, policy)(seen)
    np.testing.assert_allclose(actions, 5 + 30 * seen, atol=3)
    np.testing.assert_allclose(package.Policy(policy)(seen), actions, rtol=1e-5)

    raw = {"normalize.actions": "false", "optimizer.learning_rate": 0, "stop.steps": 1}
    eligo.run("train", job, *settings({"model.init_from": policy} | raw), "--out=raw")
    converted = package.Policy(eligo.folder / "raw/policy.safetensors")
    np.testing.assert_allclose(converted(seen), actions, atol=0.2)  # The statistics have moved on.


def test_ppo_shows_its_own_curves(eligo):
    eligo.run("train", job_of(eligo, "ppo", PENDULUM), "--out=run")
    first, *_, last = progress(eligo.folder / "run")
    assert float(first["ppo/action_deviation"]) == pytest.approx(np.exp(-0.5), rel=1e-5)
    # An untrained mean is near 0, so the share outside ±1 is that of the normal distribution.
    assert float(first["ppo/clipped_actions"]) == pytest.approx(0.1, abs=0.08)
    assert float(last["ppo/kl"]) > 0 and float(last["ppo/explained_variance"]) <= 1
    assert 0 <= float(last["ppo/clipped_ratios"]) < 1

"""`eligo train` and what it leaves in the run folder."""

import json
import math
import os
import pty
import re
import socket
import subprocess

import numpy as np
import pytest
from harness import BIN, settings
from run_folder import checkpoints, contents, metadata, parameters, parameters_sha256, progress
from safetensors.numpy import load_file, save_file

STILL = {"learning_rate": 0}


def test_the_status_and_the_run_folder_agree(eligo):
    job = eligo.job(stop={"steps": 4000}, checkpoint={"every_updates": 5, "keep": 2})
    status = eligo.json("train", job)
    expected = {
        "state": "succeeded",
        "steps": 4096,
        "updates": 32,
        "reached_target": False,
        "backend": "simd",
        "workers": 1,
        "recoveries": 0,
        "bit_exact": True,
        "run_dir": "runs/cartpole-1",
    }
    assert {key: status[key] for key in expected} == expected
    assert status["job_id"]
    assert status["steps_per_second"] == pytest.approx(4096 / status["train_seconds"])

    run = eligo.folder / status["run_dir"]
    names = {"best.safetensors", "checkpoints", "job.yaml", "policy.safetensors", "progress.csv"}
    assert {path.name for path in run.iterdir()} - {"report.html"} == names | {"tensorboard"}
    assert checkpoints(run) == [30, 32]
    assert parameters_sha256(run / "policy.safetensors") == status["parameters_sha256"]

    rows = progress(run)
    assert [int(row["steps"]) for row in rows] == list(range(128, 4097, 128))
    last = {column: float(value) for column, value in rows[-1].items()}
    assert last["episodes"] == status["episodes"]
    assert (
        last["mean_return"] == last["mean_episode_length"] == pytest.approx(status["mean_return"])
    )
    assert all(last[column] > 0 for column in ("td_error", "gradient_norm", "trace_norm"))
    assert float(rows[0]["entropy"]) == pytest.approx(math.log(2), abs=1e-3)


def test_the_policy_opens_in_python_with_pytorchs_names(eligo):
    eligo.run("train", eligo.job(env={"builtin": "Pendulum-v1"}), "--out=run")
    policy = eligo.folder / "run/policy.safetensors"
    shapes = {"actor.log_std": (1,)}
    for head in ("actor", "critic"):
        for layer, shape in enumerate([(64, 3), (64, 64), (1, 64)]):
            shapes |= {f"{head}.{layer}.weight": shape, f"{head}.{layer}.bias": shape[:1]}
    assert {name: tensor.shape for name, tensor in parameters(policy).items()} == shapes

    tensors = load_file(policy)
    assert tensors["normalizer.observations.count"] == [4096]
    squares = (
        tensors["normalizer.observations.variance"] + tensors["normalizer.observations.mean"] ** 2
    )
    assert squares[0] + squares[1] == pytest.approx(1)  # A cosine and a sine.
    assert json.loads(metadata(policy)["eligo.task"])["continuous"] == {"low": [-2], "high": [2]}


def test_best_has_the_highest_mean_return_of_every_fifth_point_whatever_the_checkpoints(eligo):
    job = eligo.job(optimizer=STILL, stop={"steps": 64_000})
    eligo.run("train", job, "--out=run")
    eligo.run("train", job, "--out=other", "--set=checkpoint.every_updates=7")
    rows = progress(eligo.folder / "run")
    full = [row for row in [*rows[::5], rows[-1]] if int(row["episodes"]) >= 100 + 2 * 16]
    best = max(reversed(full), key=lambda row: float(row["mean_return"]))
    assert best not in (full[0], full[-1])
    for run in ("run", "other"):
        assert metadata(eligo.folder / run / "best.safetensors")["eligo.steps"] == best["steps"]


def test_a_run_is_never_overwritten(eligo):
    job = eligo.job()
    assert [eligo.json("train", job)["run_dir"] for _ in "12"] == [
        "runs/cartpole-1",
        "runs/cartpole-2",
    ]
    before = contents(eligo.folder)
    assert "--resume" in eligo.run("train", job, "--out=runs/cartpole-1", expect=2).stderr
    assert "job.yaml" in eligo.run("train", job, "--out=job.yaml", expect=2).stderr
    assert contents(eligo.folder) == before


@pytest.mark.parametrize("name", ["../x", "{here}/x", "..", "=1+1", "<b>", 'a"b', "-rf", "é $(x)"])
def test_a_name_stays_text(eligo, name):
    name = name.format(here=eligo.folder)
    status = eligo.json("train", eligo.job(name=name))
    (run,) = (eligo.folder / "runs").iterdir()
    assert sorted(os.listdir(eligo.folder)) == ["job.yaml", "runs"]
    assert run == eligo.folder / status["run_dir"] and run.name[0] not in ".-="
    assert status["name"] == eligo.json("check", run / "job.yaml")["spec"]["name"] == name
    assert json.loads(metadata(run / "policy.safetensors")["eligo.job"])["name"] == name
    assert eligo.json("train", run / "job.yaml", "--resume")["run_dir"] == status["run_dir"]


def test_a_name_cannot_turn_the_terminals_text_or_the_folders_name_around(eligo):
    job = eligo.job(name="a\u202egnp\u2066.exe")
    for words in (["check", job], ["train", job], ["train", job, "--resume"]):
        done = eligo.run(*words)
        assert "a?gnp?.exe" in done.stdout and not {"\u202e", "\u2066"} & {
            *done.stdout,
            *done.stderr,
        }
    assert os.listdir(eligo.folder / "runs") == ["a_gnp_.exe-1"]


@pytest.mark.parametrize("algorithm", ["actor_critic", "ppo"])
def test_a_warm_start_takes_the_log_std_that_its_job_names(eligo, algorithm):
    fields = {"env": {"builtin": "Pendulum-v1"}, algorithm: {}, "optimizer": {"learning_rate": 0}}
    job = eligo.job(**fields, stop={"steps": 1})
    warm = "--set=model.init_from=first/policy.safetensors"
    eligo.run("train", job, "--set=model.log_std=-3", "--out=first")
    eligo.run("train", job, warm, "--set=seed=1", "--out=kept")
    eligo.run("train", job, warm, "--set=seed=1", "--set=model.log_std=1.5", "--out=named")
    usual = {"actor_critic": 0, "ppo": -0.5}[algorithm]
    eligo.run("train", job, warm, f"--set=model.log_std={usual}", "--out=usual")
    first, kept, named, default = (
        parameters(eligo.folder / run / "policy.safetensors")
        for run in ("first", "kept", "named", "usual")
    )
    assert default["actor.log_std"].item() == pytest.approx(usual)
    assert [run.pop("actor.log_std").item() for run in (first, kept, named)] == [-3, -3, 1.5]
    assert all((named[name] == first[name]).all() for name in first)


def test_a_target_needs_a_hundred_episodes_and_the_clock_stops_a_run_inexactly(eligo):
    reached = eligo.json("train", eligo.job(stop={"steps": 10**6, "mean_return": 1}), "--out=run")
    episodes = [int(row["episodes"]) for row in progress(eligo.folder / "run")]
    assert reached["reached_target"] and episodes[-2] < 100 <= episodes[-1] < 116

    timed = eligo.json("train", eligo.job(stop={"steps": 10**12, "seconds": 0.05}))
    assert timed["state"] == "succeeded" and timed["train_seconds"] >= 0.05
    assert not timed["bit_exact"] and "stop.seconds" in timed["inexact_reason"]


def test_one_environment_and_one_step_learn(eligo):
    online = {"envs_per_shard": 1, "steps": 1}
    assert eligo.json("train", eligo.job(rollout=online, stop={"steps": 1}))["mean_return"] is None
    job = eligo.job(
        rollout=online,
        model={"mlp": {"hidden": [16]}},
        optimizer={"learning_rate": 5e-4},
        stop={"steps": 100_000, "mean_return": 100},
    )
    assert eligo.json("train", job)["reached_target"]


@pytest.mark.parametrize("backend", ["simd", "torch"])
def test_divergence_fails_the_job_and_keeps_the_last_good_checkpoint(eligo, backend):
    job = eligo.job(
        optimizer={"kind": "sgd", "learning_rate": 1e-3, "max_gradient_norm": 0},
        execution={"backend": backend},
    )
    good = eligo.json("train", job, "--out=run")
    wild = settings({"stop.steps": 10**6, "optimizer.learning_rate": 1e300})
    failed = eligo.json("train", job, "--out=run", "--resume", *wild, expect=1)
    assert (failed["state"], failed["updates"]) == ("failed", 32)
    assert "update 33" in failed["error"] and "actor.0.weight[0]" in failed["error"]
    assert checkpoints(eligo.folder / "run")[-1] == 32
    assert parameters_sha256(eligo.folder / "run/policy.safetensors") == good["parameters_sha256"]
    tame = eligo.json("train", job, "--out=run", "--resume", "--set=stop.steps=8192")
    assert (tame["resumed_from_update"], tame["updates"]) == (32, 64)


def test_slow_divergence_leaves_only_finite_policies(eligo):
    job = eligo.job(
        model={"mlp": {"activation": "relu"}},
        optimizer={"kind": "sgd", "learning_rate": 30, "max_gradient_norm": 0},
        checkpoint={"every_updates": 1},
    )
    failed = eligo.json("train", job, "--out=run", expect=1)
    assert "nan" in failed["error"] or "inf" in failed["error"]
    assert "learning_rate" in failed["error"]
    for name in ("policy", "best"):
        tensors = load_file(eligo.folder / f"run/{name}.safetensors")
        assert all(np.isfinite(tensor).all() for tensor in tensors.values())


def test_init_from_brings_the_normalizer_and_the_run_repeats_without_the_original(eligo):
    old = eligo.json(
        "train", eligo.job(stop={"steps": 300_000, "mean_return": 150}), "--out=jobs/old"
    )
    job = eligo.job(
        "jobs/new.yaml",
        model={"init_from": "old/policy.safetensors"},
        optimizer=STILL,
        stop={"steps": 16_384},
    )
    new = eligo.json("train", job, "--out=new")
    assert new["parameters_sha256"] == old["parameters_sha256"]
    assert new["mean_return"] > 100
    count = load_file(eligo.folder / "new/policy.safetensors")["normalizer.observations.count"]
    assert count == [old["steps"] + new["steps"]]

    (eligo.folder / "jobs/old/policy.safetensors").unlink()
    again = eligo.json("train", "new/job.yaml")
    assert again["mean_return"] == new["mean_return"]


def test_init_from_takes_foreign_weights_for_raw_observations(eligo):
    # Pushes the cart the way that the pole falls.
    push = np.array([0, 1, 30, 10], np.float16)
    tensors = {
        "actor.0.weight": np.stack([-push, push]),
        "actor.0.bias": np.zeros(2),
        "critic.0.weight": np.zeros((1, 4), np.float32),
        "critic.0.bias": np.zeros(1),
    }
    save_file(tensors, eligo.folder / "start.safetensors")
    job = eligo.job(
        model={"mlp": {"hidden": []}, "init_from": "start.safetensors"}, optimizer=STILL
    )
    assert "set normalize.observations: false" in eligo.run("train", job, expect=2).stderr
    raw = "--set=normalize.observations=false"
    refusal = eligo.run("train", job, raw, "--set=model.mlp.hidden=[8]", expect=2).stderr
    assert '"actor.0.weight" is [2, 4], and the model needs [8, 4]' in refusal
    assert not (eligo.folder / "runs").exists()

    eligo.run("train", job, raw, "--out=run")
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] == 500


def test_a_frozen_tensor_keeps_its_start(eligo):
    layers = {"shared": [{"linear": {"size": 8}, "frozen": True}, "tanh"]}
    eligo.run("train", eligo.job(model={"layers": layers}), "--out=moved")
    eligo.run("train", eligo.job(model={"layers": layers}, optimizer=STILL), "--out=start")
    moved, start = (
        parameters(eligo.folder / run / "policy.safetensors") for run in ("moved", "start")
    )
    same = [name for name in start if (moved[name] == start[name]).all()]
    assert same == ["shared.0.bias", "shared.0.weight"]


def test_sgd_moves_by_the_clipped_gradient_at_each_heads_rate(eligo):
    def after(name, **optimizer):
        job = eligo.job(
            optimizer={"kind": "sgd", "max_gradient_norm": 0} | optimizer,
            execution={"precision": "float64"},
            stop={"steps": 1},
        )
        eligo.run("train", job, "--out", name)
        tensors = parameters(eligo.folder / name / "policy.safetensors")
        return np.concatenate([tensor.ravel() for tensor in tensors.values()])

    start = after("start", learning_rate=0)
    step = after("whole", learning_rate=1) - start
    norm = float(progress(eligo.folder / "whole")[0]["gradient_norm"])
    assert np.linalg.norm(step) == pytest.approx(norm, rel=1e-5)

    clipped = after("clipped", learning_rate=2, critic_learning_rate=6, max_gradient_norm=norm / 10)
    actor = 4 * 64 + 64 + 64 * 64 + 64 + 64 * 2 + 2
    step[:actor] *= 0.2
    step[actor:] *= 0.6
    np.testing.assert_allclose(clipped - start, step, rtol=1e-5, atol=1e-12)


def test_a_terminal_gets_a_bar_and_a_pipe_plain_lines(eligo):
    job = eligo.job(stop={"steps": 10**8, "seconds": 0.5})
    plain = eligo.run("train", job)
    assert "steps/s" in plain.stderr and "\x1b" not in plain.stderr
    assert "succeeded" in plain.stdout

    screen, terminal = pty.openpty()
    subprocess.run([BIN / "eligo", "train", job], cwd=eligo.folder, stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\r\[[#.]+\] \d+%, return [\d.]+, [\d,]+ steps/s, at most \w+ left", shown)


def test_a_job_is_read_from_standard_input_as_it_is_and_gets_ppo(eligo):
    """A socket cannot be opened again as /dev/stdin."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"env: {builtin: CartPole-v1}\nstop: {steps: 1}\n")
        ours.shutdown(socket.SHUT_WR)
        assert eligo.json("train", "-", stdin=theirs)["algorithm"] == "ppo"

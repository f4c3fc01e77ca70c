"""Other people's packages, as the examples use them. tools/test-packages runs this."""

import json
import os
import subprocess

import harness
import literal
import numpy as np
import on_device
import pytest
from exported import Exported
from harness import EXAMPLES, SUPPORT, Eligo, settings

PYTHON = os.environ["PACKAGES_PYTHON"]
OPENCV = """
import cv2, json, sys, numpy
assert cv2.__version__.startswith("4.")
net = cv2.dnn.readNetFromONNX(sys.argv[1])
net.setInput(numpy.array(json.load(sys.stdin), numpy.float32))
print(net.forward().tolist())
"""


@pytest.fixture
def eligo(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "PATIENCE", 1800)
    program = Eligo(tmp_path)
    program.env |= {"ELIGO_PYTHON": PYTHON, "PYTHONDONTWRITEBYTECODE": "1"}
    return program


def train(eligo, name, fields):
    return eligo.json("train", EXAMPLES / f"gymnasium/{name}.yaml", "--out=run", *settings(fields))


def test_door_key_is_solved(eligo):
    train(eligo, "door_key", {"seed": 1})
    eligo.env["PYTHONPATH"] = str(EXAMPLES / "gymnasium")
    score = eligo.json("eval", "run/best.safetensors", "--allow-env=factory:wrapped:*")
    print(score)
    assert score["mean_return"] >= 0.9


def test_parking_reports_its_successes_and_crashes(eligo):
    status = train(
        eligo, "parking", {"stop.steps": 2000, "rollout.shards": 1, "rollout.steps": 128}
    )
    print(status)
    assert status["episodes"] > 0 and status["mean_return"] < 0
    assert set(status["metrics"]) == {"is_success", "crashed"}


def test_atari_reports_the_games_own_score(eligo):
    status = train(eligo, "space_invaders", {"stop.steps": 2000, "rollout.shards": 1})
    print(status)
    assert status["metrics"]["episode_return"] >= 5 * status["mean_return"] > 0  # An alien's least.


@pytest.mark.parametrize("algorithm", literal.ALGORITHMS)
def test_envpool_learns_what_the_literal_rule_does(eligo, algorithm):
    (eligo.folder / "sitecustomize.py").write_text("import batched\nbatched.note_envpool()\n")
    eligo.env["PYTHONPATH"] = f"{eligo.folder}:{SUPPORT}"
    literal.expect_literal(eligo, {"envpool": "CartPole-v1", "max_episode_steps": 18}, algorithm)


def test_a_pool_that_resets_in_the_same_step_has_no_idle_steps(eligo):
    env = {"envpool": "Craftax-Classic-Symbolic-AutoReset-v1", "max_episode_steps": 4}
    fields = {"rollout": {"envs_per_shard": 2, "steps": 20}, "stop": {"steps": 40}}
    refused = eligo.json("train", eligo.job(env=env, **fields), expect=1)
    assert "set env.final_observation: previous" in refused["error"]
    job = eligo.job(env=env | {"final_observation": "previous"}, **fields)
    assert eligo.json("train", job)["episodes"] == 10


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("case", on_device.CASES)
def test_a_batch_of_tensors_gives_the_transitions_that_numpys_gives(eligo, library, case):
    eligo.env["PYTHONPATH"] = str(SUPPORT)
    on_device.expect_the_same_as_numpy(eligo, library, **case)


def test_envpool_repeats_and_learns_to_hop(eligo):
    job = EXAMPLES / "gymnasium/envpool.yaml"
    findings = {each["check"]: each["passed"] for each in eligo.json("check", job)["conformance"]}
    assert findings == {"runs": True, "ends": True, "repeats": True, "restores": False}
    assert train(eligo, "envpool", {"stop.steps": 100_000})["bit_exact"]
    assert (
        eligo.json("eval", "run/policy.safetensors", "--allow-env=envpool:*")["mean_return"] > 300
    )


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("algorithm", ["actor_critic", "ppo"])
@pytest.mark.parametrize("rows", [1, 20])
def test_opencv_runs_an_export_as_onnx_runtime_does(eligo, task, algorithm, rows):
    eligo.run("train", eligo.job(env={"builtin": task}, **{algorithm: {}}), "--out=run")
    exported = Exported(eligo, eligo.folder / "run/policy.safetensors")
    observations = np.random.default_rng(0).normal(size=(rows, exported.inputs[0][2][1]))
    command = [PYTHON, "-c", OPENCV, eligo.folder / "run/policy.onnx"]
    found = subprocess.check_output(command, input=json.dumps(observations.tolist()), text=True)
    expected = exported(observations.astype(np.float32))
    np.testing.assert_allclose(np.ravel(json.loads(found)), expected.ravel(), atol=1e-4)

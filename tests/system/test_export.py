"""`eligo export` under ONNX Runtime, and the Python package's Policy, against `eligo eval`."""

import json
import re
import subprocess

import gymnasium
import numpy as np
import onnx
import pytest
from exported import Exported
from harness import BIN, EXAMPLES, PATIENCE, ROOT, settings
from run_folder import metadata
from safetensors.numpy import load_file, save_file

RANDOM_POLICIES = 200
EPISODES = 16  # Side by side in each recording.


def train(eligo, job, fields=None):
    eligo.run("train", job, "--out", "run", *settings(fields or {}))
    return eligo.folder / "run" / "policy.safetensors"


def actor_operations(job):
    """The keys of the nodes that the actor depends on."""
    graph = job["model"]["graph"]
    nodes = {node["name"]: node for node in graph.get("nodes", [])}
    keys, wanted = set(), [graph["actor"]]
    while wanted:
        node = nodes.pop(wanted.pop().partition(":")[0], {})
        keys.update(node)
        wanted += node.get("inputs", [])
    return keys


def test_every_operation_acts_as_in_eval(eligo, package):
    command = [BIN / "record_policies", str(RANDOM_POLICIES)]
    subprocess.run(command, cwd=eligo.folder, check=True, timeout=PATIENCE)
    covered = {"PRECISION_FLOAT32": set(), "PRECISION_FLOAT64": set()}
    for seed in range(RANDOM_POLICIES):
        policy = eligo.folder / f"{seed}.policy"
        inputs = load_file(policy.with_suffix(".play"))
        taken = inputs.pop("action")
        job = json.loads(metadata(policy)["eligo.job"])
        precision = job["execution"]["precision"]
        covered[precision] |= actor_operations(job)
        # Actions are float32 either way, so in float64 only their last bit may differ.
        tolerance = 1e-4 if precision == "PRECISION_FLOAT32" else 2e-7
        for act in (Exported(eligo, policy), package.Policy(policy)):
            for count in (EPISODES, 1, 0):
                act.reset()
                for first in range(0, len(taken), EPISODES):
                    rows = slice(first, first + count)
                    actions = act(**{name: value[rows] for name, value in inputs.items()})
                    np.testing.assert_allclose(
                        actions.reshape(count, taken.shape[1]),
                        taken[rows],
                        tolerance,
                        tolerance,
                        err_msg=str(seed),
                    )

    schema = (ROOT / "proto/eligo/v1/model.proto").read_text()
    operations = set(re.findall(r"(\w+) = \d+;", re.search(r"oneof operation {[^}]*", schema)[0]))
    assert "conv2d" in operations
    assert {key: operations - keys for key, keys in covered.items()} == dict.fromkeys(
        covered, set()
    )


def mean_return(act, name, episodes):
    """Of one episode in each of that many of Gymnasium's environments, played as one batch."""
    envs = gymnasium.make_vec(name, episodes, vectorization_mode="sync")
    observations, _ = envs.reset(seed=0)
    returns, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        actions = act(observations)
        assert actions in envs.action_space
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return returns.mean()


def test_cartpole_trained_here_is_solved_in_gymnasium(eligo):
    model = Exported(eligo, train(eligo, EXAMPLES / "cartpole.yaml"))
    assert model.inputs == [("observation", "tensor(float)", ["batch", 4])]
    assert model.outputs == [("action", "tensor(int64)", ["batch"])]
    score = mean_return(model, "CartPole-v1", 100)
    print("mean return:", score)
    assert score >= 475


def rewrite(policy, tensors=None, **entries):
    """Replaces tensors, or drops those given as None, and entries of the metadata."""
    changed = {
        name: t for name, t in (load_file(policy) | (tensors or {})).items() if t is not None
    }
    save_file(changed, policy, metadata(policy) | {f"eligo.{k}": v for k, v in entries.items()})


def test_an_mlp_is_its_tensors_between_the_normaliser_and_the_bounds(eligo):
    policy = train(eligo, eligo.job(env={"builtin": "Pendulum-v1"}))
    rewrite(policy, {"actor.2.weight": np.random.default_rng(0).normal(size=(1, 64)).astype("f")})
    tensors = load_file(policy)
    observations = np.random.default_rng(1).normal(size=(1000, 3)).astype("f") * np.float32(10)

    mean, variance = (tensors[f"normalizer.observations.{part}"] for part in ("mean", "variance"))
    x = np.clip((observations - mean) / np.sqrt(variance), -10, 10)
    assert (abs(x) == 10).any()
    for layer in range(3):
        x = x @ tensors[f"actor.{layer}.weight"].T + tensors[f"actor.{layer}.bias"]
        x = np.tanh(x) if layer < 2 else 2 * np.clip(x, -1, 1)

    actions = Exported(eligo, policy)(observations)
    assert (actions.dtype, actions.min(), actions.max()) == (np.float32, -2, 2)
    np.testing.assert_allclose(actions, x, atol=1e-4)


def test_the_mask_is_the_second_input_and_is_obeyed(eligo, package):
    policy = train(eligo, EXAMPLES / "maze.yaml", {"stop.steps": 256})
    model = Exported(eligo, policy)
    assert model.inputs == [
        ("observation", "tensor(float)", ["batch", 11, 11, 3]),
        ("mask", "tensor(bool)", ["batch", 4]),
    ]
    observations = np.zeros((4, 11, 11, 3), "f")
    assert model(observations, np.eye(4, dtype=bool)).tolist() == [0, 1, 2, 3]

    act = package.Policy(policy)
    assert [act(observations[0], mask) for mask in np.eye(4, dtype=np.int8)] == [0, 1, 2, 3]
    for mask, message in [
        (None, "needs a mask"),
        ([0, 0, 0, 0], "allows no option"),
        ([1, 1], "2 values, for 4 options"),
    ]:
        with pytest.raises(ValueError, match=message):
            act(observations[0], mask)


def test_a_policy_keeps_the_history_that_the_model_takes_whole(eligo, package):
    policy = train(eligo, eligo.job(env={"builtin": "Pendulum-v1", "history": 3}))
    model, act = Exported(eligo, policy), package.Policy(policy)
    assert model.inputs == [("observation", "tensor(float)", ["batch", 3, 3])]
    assert model.session.get_modelmeta().custom_metadata_map["eligo.history"] == "3"

    frames = np.random.default_rng(0).normal(size=(5, 2, 3)).astype("f")
    stacks = np.zeros((2, 3, 3), "f")
    for step, frame in enumerate(frames):
        if step == 3:
            act.reset([False, True])
            stacks[1] = 0
        stacks = np.concatenate([stacks[:, 1:], frame[:, None]], axis=1)
        np.testing.assert_allclose(act(frame), model(stacks), atol=1e-6)
    with pytest.raises(ValueError, match=r"2 episodes, not 1; call reset\(\)"):
        act(frames[0, 0])
    act.reset()
    first = np.concatenate([np.zeros((1, 2, 3), "f"), frames[:1, :1]], axis=1)
    np.testing.assert_allclose(act(frames[0, 0]), model(first)[0], atol=1e-6)


def test_a_policy_answers_as_it_is_asked(eligo, package):
    act = package.Policy(train(eligo, eligo.job()))
    assert type(act([0, 0, 0.1, 0])) is int
    assert act(np.zeros((3, 4))).shape == (3,)
    assert act(np.zeros((0, 4))).shape == (0,)
    with pytest.raises(ValueError, match=r"shape \(3,\), and must have \(4,\)"):
        act([0, 0, 0])
    with pytest.raises(ValueError, match="NaN"):
        act([0, 0, np.nan, 0])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda policy: policy.write_bytes(policy.read_bytes()[:-9]), "safetensors|tensor"),
        (lambda policy: save_file(load_file(policy), policy), "not an eligo policy"),
        (lambda policy: rewrite(policy, format="3"), "upgrade"),
        (lambda policy: rewrite(policy, {"actor.1.bias": None}), "no tensor .actor.1.bias."),
        (lambda policy: rewrite(policy, {"actor.1.bias": np.zeros(3, "f")}), r"shape \[64\]"),
        (
            lambda policy: rewrite(policy, {"actor.1.bias": np.full(64, np.nan, "f")}),
            "actor.1.bias",
        ),
        (lambda policy: rewrite(policy, task="{"), "damaged"),
    ],
)
def test_a_damaged_policy_is_named_and_nothing_is_written(eligo, package, damage, message):
    policy = train(eligo, eligo.job())
    damage(policy)
    model = eligo.folder / "old.onnx"
    model.write_text("kept")
    error = eligo.run("export", policy, "--onnx", model, expect=2).stderr
    assert str(policy) in error and re.search(message, error)
    assert model.read_text() == "kept"
    with pytest.raises(ValueError, match=message):
        package.Policy(policy)


def test_export_replaces_only_a_model(eligo):
    policy = train(eligo, eligo.job())
    before = policy.read_bytes()
    assert "only a file that ends in .onnx" in (
        eligo.run("export", policy, "--onnx", policy, expect=2).stderr
    )
    assert policy.read_bytes() == before
    assert "is a folder" in eligo.run("export", policy, "--onnx", "run", expect=2).stderr
    assert "missing" in eligo.run("export", "missing", "--onnx", "a.onnx", expect=2).stderr
    for _ in range(2):
        assert eligo.json("export", policy, "--onnx", "new/a.onnx") == {"onnx": "new/a.onnx"}
    assert onnx.load(eligo.folder / "new/a.onnx").producer_name == "eligo"

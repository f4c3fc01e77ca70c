"""Environments as people write them train on the right thing."""

import shutil

import numpy as np
import pytest
from exported import Exported
from habits import Courier, Seats, SeatsInView
from run_folder import progress
from simulators import either_algorithm, evaluate, habit, notes, refusal, train

pytestmark = pytest.mark.usefixtures("python")

LEARN = {"rollout": {"shards": 1, "envs_per_shard": 8, "steps": 16}, "stop": {"steps": 20_000}}


def learn_in_own_units(eligo, env, algorithm):
    """The trace rule makes one update of a rollout, so it gets short ones, and more steps."""
    length, steps = (64, 20_000) if "ppo" in algorithm else (2, 40_000)
    fields = {"rollout": LEARN["rollout"] | {"steps": length}, "stop": {"steps": steps}}
    optimizer = {"learning_rate": {"start": 5e-3, "end": 0}}
    train(eligo, env, **algorithm, **fields, optimizer=optimizer)


def warnings(eligo, env, **fields):
    job = eligo.job(env=env, rollout={"shards": 4096, "envs_per_shard": 2}, **fields)
    return " ".join(eligo.json("check", job)["warnings"])


@either_algorithm
def test_actions_in_their_own_units_are_learned(eligo, algorithm):
    learn_in_own_units(eligo, habit("Pump"), algorithm)
    assert evaluate(eligo, "--episodes", 16)["mean_return"] > -1.5


def test_an_action_with_equal_bounds_is_a_constant_and_the_rest_is_learned(eligo):
    learn_in_own_units(eligo, habit("PumpAndValve"), {"ppo": {}})
    assert evaluate(eligo, "--episodes", 16)["mean_return"] > -1.5


@either_algorithm
def test_unscaled_actions_get_a_curve_and_a_notice(eligo, algorithm):
    fields = algorithm | {"normalize": {"actions": False}}
    job = eligo.job(env=habit("Pump"), **fields, rollout=LEARN["rollout"], stop={"steps": 1280})
    said = eligo.run("train", job, "--out=run").stderr
    assert "continuous action 0 is clipped to its bounds in 100% of the steps" in said
    assert float(progress(eligo.folder / "run")[0]["actions/clipped"]) == 1


@either_algorithm
@pytest.mark.parametrize("name", ["wrapped_seats", "SeatsInView"])
def test_masks_are_found_in_a_method_and_in_the_observation(eligo, algorithm, name):
    assert train(eligo, habit(name), **algorithm)["mean_return"] == 4
    assert evaluate(eligo, "--episodes", 8)["min_return"] == 4


@pytest.mark.parametrize("make", [Seats, SeatsInView])
def test_such_masks_reach_the_policy_and_its_export(eligo, package, make):
    train(eligo, habit(make.__name__))
    path = eligo.folder / "run/policy.safetensors"
    policy, env = package.Policy(path), make()
    observation, _ = env.reset(seed=3)
    for _ in range(4):
        mask = env.action_masks() if make is Seats else None
        observation, reward, *_ = env.step(policy(observation, mask))
        assert reward == 1
    assert Exported(eligo, path).inputs[1] == ("mask", "tensor(bool)", ["batch", 8])


@pytest.mark.parametrize(
    "kind", [{"factory": "habits:CodedSeats"}, {"vector": "habits:coded_batch"}]
)
@pytest.mark.parametrize("values", [["-inf", "0"], ["0", "2"], ["nan", "1"]])
def test_a_mask_whose_values_are_no_flags_is_refused(eligo, kind, values):
    error = train(eligo, kind | {"options": {"values": values}}, expect=1)["error"]
    assert "action_masks() has the value " in error


def test_flags_may_be_reals_and_a_policy_refuses_other_values_too(eligo, package):
    assert train(eligo, habit("CodedSeats", values=[0, 1]))["mean_return"] == 4
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    assert policy([0], np.eye(8)[5]) == 5
    with pytest.raises(ValueError, match="the mask has the value -inf"):
        policy([0], np.where(np.eye(8)[5], 0, -np.inf))


def test_a_job_can_turn_masks_off_or_insist_on_them(eligo):
    assert "there is no observation" in refusal(
        eligo, habit("Seats") | {"action_mask": "observation"}
    )
    assert train(eligo, habit("Seats") | {"action_mask": "none"})["mean_return"] < 2


@either_algorithm
@pytest.mark.parametrize("form", ["dict", "tuple"])
def test_choices_and_amounts_together_train_and_export(eligo, package, algorithm, form):
    learn_in_own_units(eligo, habit("Courier", form=form), algorithm)
    path = eligo.folder / "run/policy.safetensors"
    assert evaluate(eligo, "--episodes", 16)["mean_return"] > 4.5
    policy, env = package.Policy(path), Courier(form)
    observation, total = env.reset(seed=1)[0], 0
    for _ in range(5):
        observation, reward, *_ = env.step(policy(observation, env.action_masks()))
        total += reward
    assert total > 4.5
    keys = ["door", "speed"] if form == "dict" else [0, 1]
    assert Exported(eligo, path).outputs == [
        (f"action.{keys[0]}", "tensor(int64)", ["batch"]),
        (f"action.{keys[1]}", "tensor(float)", ["batch", 1]),
    ]


def test_such_a_run_resumes_with_the_same_bits(eligo):
    fields = {"optimizer": {"learning_rate": 1e-3}, "rollout": {"envs_per_shard": 2}}
    job = eligo.job(env=habit("Courier", form="dict"), stop={"steps": 160}, **fields)
    eligo.run("train", job, "--out=run", "--set=stop.steps=48")
    resumed = eligo.json("train", job, "--out=run", "--resume")
    assert resumed["bit_exact"]
    assert resumed["parameters_sha256"] == eligo.json("train", job)["parameters_sha256"]


def camera_model(*before):
    image = [*before, {"conv2d": {"channels": 4, "kernel": 3}}, "relu"]
    image[0] = image[0] | {"inputs": ["observation:image"]}
    joined = {"inputs": ["seen", "observation:switch"], "concat": {}}
    rest = [{"name": "seen", "mean": {"axes": [1, 2]}}, joined, {"linear": {"size": 16}}, "tanh"]
    return {"layers": {"shared": image + rest}}


PERMUTE = {"permute": {"axes": [2, 0, 1]}}


@either_algorithm
def test_a_model_names_the_parts_of_an_observation_and_runs_on_simd(eligo, package, algorithm):
    fields = LEARN | {
        "model": camera_model(PERMUTE),
        "seed": 2,  # About one seed in five settles for three of the four cases.
        "stop": {"steps": 30_000, "mean_return": 0.97},
    }
    status = train(eligo, habit("Camera"), **algorithm, **fields, optimizer={"learning_rate": 0.01})
    assert status["backend"] == "simd" and status["reached_target"]
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    images = np.array([50, 50, 200, 200], np.uint8)[:, None, None, None] * np.ones(
        (6, 6, 3), np.uint8
    )
    assert policy({"image": images, "switch": np.array([0, 1, 0, 1])}).tolist() == [0, 1, 1, 0]


def test_an_image_with_its_channels_last_gets_the_permute(eligo):
    for permute in (PERMUTE, {"permute": {"axes": [0, 1, 2]}}):
        assert "permute" not in warnings(eligo, habit("Camera"), model=camera_model(permute))
    for layer, words in [
        (camera_model()["layers"]["shared"][0], "`permute: {axes: [2, 0, 1]}`"),
        ({"inputs": "observation:image", "conv2d": {"channels": 1, "kernel": 5}}, "permute: {axes"),
        ({"inputs": "observation:imag", "relu": {}}, 'did you mean "image"?'),
    ]:
        job = eligo.job(env=habit("Camera"), model={"layers": {"shared": [layer]}})
        assert words in eligo.run("check", job, expect=2).stderr


def module_beside_a_job(eligo, name):
    folder = eligo.folder / "project"
    folder.mkdir()
    (folder / f"{name}.py").write_text("from habits import Dice as Plain\n")
    job = eligo.job("project/job.yaml", env={"factory": f"{name}:Plain"}, stop={"steps": 16})
    return job, folder / f"{name}.py"


def test_a_module_beside_the_job_file_is_found_and_named(eligo):
    job, module = module_beside_a_job(eligo, "mine")
    assert f"is from {module}\n" in eligo.run("train", job, "--out=run").stderr
    said = eligo.run("eval", "run/policy.safetensors", "--allow-env=*", expect=2).stderr
    assert "has no module mine; put its folder on PYTHONPATH" in said and "pip" not in said


@pytest.mark.parametrize("name", ["probes", "test", "time"])
def test_a_module_that_another_hides_is_refused(eligo, name):
    job, module = module_beside_a_job(eligo, name)
    assert f"which hides {module};" in eligo.run("train", job, expect=2).stderr


def test_an_id_that_nothing_has_registered_gets_its_module(eligo):
    assert "write ale_py:ALE/Pong-v5" in refusal(eligo, {"gymnasium": "ALE/Pong-v5"})


def test_an_environment_can_be_seeded_once_at_the_cost_of_its_episodes(eligo):
    fields = {"optimizer": {"learning_rate": 1e-3}, "rollout": {"envs_per_shard": 2}}
    job = eligo.job(env=habit("Ledger") | {"seed_once": True}, stop={"steps": 64}, **fields)
    assert eligo.json("train", job, "--out=run")["bit_exact"]
    assert [seed is None for seed in notes(eligo, "seeds.jsonl")] == [False] * 2 + [True] * 6
    sloppy = habit("Sloppy", habit="") | {"seed_once": True}
    job = eligo.job(env=sloppy, stop={"steps": 640}, **fields)
    eligo.run("train", job, "--out=other")
    resumed = eligo.json("train", job, "--out=other", "--resume", "--set=stop.steps=700")
    assert "could not be brought back" in resumed["inexact_reason"]


@either_algorithm
def test_a_sloppy_environment_trains_as_the_clean_one_does(eligo, algorithm):
    hashes = set()
    for each in ("", "no_info", "row", "column", "none", "empty"):
        status = train(eligo, habit("Sloppy", habit=each), **algorithm)
        shutil.rmtree(eligo.folder / "run")
        hashes.add(status["parameters_sha256"])
    assert len(hashes) == 1 and status["episodes"] > 0

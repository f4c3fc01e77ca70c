"""A policy keeps its meaning where a space has its keys in another order, or other bounds."""

import json
import shutil

import numpy as np
import pytest
from exported import Exported
from probes import make_space
from run_folder import metadata, parameters
from safetensors.numpy import load_file, save_file
from witness import evaluated

pytestmark = pytest.mark.usefixtures("python")


def dict_of(*parts):
    """In the order that they are given."""
    return "Dict([" + ", ".join(f"({key!r}, {space})" for key, space in parts) + "])"


X, Y = ("x", "Box(-1, 1, (2,))"), ("y", "MultiDiscrete([2, 3], start=[1, -1])")
A, B = ("a", "Box(-9, 9, (3,))"), ("b", "Discrete(4)")
SHOWN = dict_of(A, B, ("c", dict_of(X, Y)))
SHUFFLED = dict_of(("c", dict_of(Y, X)), A, B)
GEAR, DOORS = ("gear", "Discrete(3)"), ("doors", "MultiBinary(2)")
TAKEN = dict_of(GEAR, ("turn", "Box(-9, 9, (2,))"), DOORS, ("push", "Box(0, 40, (1,))"))
WIDENED = dict_of(("push", "Box(-5, inf, (1,))"), DOORS, ("turn", "Box(-20, 90, (2,))"), GEAR)


def node(name, *inputs, **operation):
    return {"name": name, "inputs": list(inputs), **operation}


# Every operation that can follow a new order, on a history.
FOLLOWING = {
    "graph": {
        "nodes": [
            node("norm", "observation", layer_norm={}),
            node("both", "norm", "observation", add={}),
            node("rows", "both", row_conv={"kernel": 2}),
            node("time", "rows", conv1d={"channels": 3, "kernel": 2}),
            node("named", "observation:b", "observation:c", "observation:c.x", concat={"axis": 1}),
            node("bent", "named", tanh={}),
            node("left", "time", flatten={}),
            node("right", "bent", flatten={}),
            node("all", "left", "right", concat={}),
            node("memory", "all", min_gru={"size": 3}),
        ],
        "actor": "memory",
        "critic": "all",
    }
}


def job_of(eligo, observations, actions, env=None, masks=None, **fields):
    """One that changes no weight."""
    options = {"observations": observations, "actions": actions, "masks": masks}
    return eligo.job(
        env={"factory": "witness:Witness", "options": options} | (env or {}),
        ppo={"minibatches": 1, "epochs": 1},
        optimizer={"learning_rate": 0},
        rollout={"shards": 1, "envs_per_shard": 1, "steps": 8},
        stop={"steps": 8},
        **fields,
    )


def first_policy(eligo, job):
    """Its tensors all matter, and its statistics are of too many steps to move."""
    eligo.run("train", job, "--out=first", "--threads=1")
    policy, random = eligo.folder / "first/policy.safetensors", np.random.default_rng(0)
    tensors = load_file(policy)
    for name, tensor in tensors.items():
        if name.startswith("normalizer.returns."):
            continue  # The metadata has their unit.
        if name.endswith(".count"):
            tensor[:] = 1e15
        elif name.endswith(".variance"):
            tensor[:] = random.uniform(0.5, 4, tensor.shape)
        else:
            tensor[:] = random.normal(0, 0.5 / np.sqrt(tensor.shape[-1]), tensor.shape)
    save_file(tensors, policy, metadata(policy))
    return policy


def assert_same(found, expected):
    if not isinstance(expected, dict):
        return np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    assert found.keys() == expected.keys()
    for key in expected:
        assert_same(found[key], expected[key])


@pytest.mark.parametrize(("model", "env"), [({}, {}), (FOLLOWING, {"history": 3})])
def test_a_warm_start_goes_by_name_and_in_the_environments_units(eligo, package, model, env):
    first = first_policy(eligo, job_of(eligo, SHOWN, TAKEN, env, model=model))
    job = job_of(eligo, SHUFFLED, WIDENED, env, model=model | {"init_from": str(first)})
    eligo.run("train", job, "--out=second", "--threads=1")
    second = eligo.folder / "second/policy.safetensors"

    before, after, space = package.Policy(first), package.Policy(second), make_space(SHOWN)
    space.seed(0)
    actions = []
    for observation in (space.sample() for _ in range(40)):
        assert_same(after.value(observation), before.value(observation))
        action, found = before(observation), after(observation)
        actions.append(action)
        # Only the old bounds' clipping is gone.
        assert_same(
            found | {"turn": found["turn"].clip(-9, 9), "push": found["push"].clip(0, 40)}, action
        )
    assert len({action["turn"].tobytes() for action in actions}) > 30
    assert len({(action["gear"], *action["doors"]) for action in actions}) > 1

    old, new = (np.exp(parameters(policy)["actor.log_std"]) for policy in (first, second))
    assert_same(new * [1, 55, 55], old[[2, 0, 1]] * [20, 9, 9])


def test_a_policy_of_the_first_normaliser_acts_the_same_under_the_second(eligo, package):
    shown, taken = "Box(-1e-4, 1e-4, (2,))", "Box(-inf, inf, (2,))"
    first = first_policy(eligo, job_of(eligo, shown, taken, normalize={"version": 1}))
    tensors = load_file(first)
    tensors["normalizer.observations.mean"][:] = 0
    tensors["normalizer.observations.variance"][:] = 3e-9
    save_file(tensors, first, metadata(first))
    job = job_of(eligo, shown, taken, model={"init_from": str(first)})
    eligo.run("train", job, "--out=second", "--threads=1")
    seen = [[1e-4, -5e-5], [-1e-4, 0]]
    before = package.Policy(first)(seen)
    assert np.abs(before[0] - before[1]).max() > 0.01
    assert_same(package.Policy(eligo.folder / "second/policy.safetensors")(seen), before)


def test_a_warm_start_that_cannot_act_as_its_policy_is_refused(eligo):
    # It cuts the observation by position, and its actor ends in no linear layer.
    nodes = [
        node("halves", "observation", split={"sizes": [7, 7]}),
        node("one", "halves:0", linear={"size": 2}),
        node("actor", "one", tanh={}),
        node("critic", "halves:1", linear={"size": 1}),
    ]
    model = {
        "graph": {"nodes": nodes, "actor": "actor", "critic": "critic", "output_layers": False}
    }
    actions = "Box(-1, 1, (2,))"
    model["init_from"] = str(first_policy(eligo, job_of(eligo, SHOWN, actions, model=model)))
    for observations, taken, cause in [
        (SHUFFLED, actions, 'the split "halves:0" depends on their order'),
        (SHOWN, "Box(-2, 2, (2,))", "the actor has no output layer of its own"),
        (SHOWN.replace("'x'", "'z'"), actions, 'observation["c"] has the key "z", which the'),
        (SHOWN.replace("(4)", "(4, start=1)"), actions, '["b"] is a choice of [4] from [1], and'),
        ("Box(-1, 1, (14,))", actions, "and the policy's is a Dict"),
    ]:
        job = job_of(eligo, observations, taken, model=model)
        assert cause in eligo.run("train", job, expect=2).stderr
    job = job_of(eligo, dict_of(A, B), actions, model={"init_from": model["init_from"]})
    assert 'the observation lacks the key "c"' in eligo.run("train", job, expect=2).stderr
    assert not (eligo.folder / "runs").exists()


def play(eligo, policy, **options):
    """The episodes of `eval` with those options."""
    shutil.rmtree(eligo.folder / "episodes", ignore_errors=True)
    (eligo.folder / "episodes").mkdir()
    flags = [f'--set=env.options.{key}="{value}"' for key, value in options.items()]
    eligo.run("eval", policy, "--allow-env=*", "--episodes=6", *flags)
    return evaluated(eligo.folder)


def test_eval_plays_what_the_policy_would_within_the_environments_bounds(eligo, package):
    first = first_policy(eligo, job_of(eligo, SHOWN, TAKEN, {"history": 2}))
    narrowed = WIDENED.replace("Box(-5, inf", "Box(20, 21")
    policy, pushes = package.Policy(first), set()
    for episode in play(eligo, first, observations=SHUFFLED, actions=narrowed):
        policy.reset()
        for observation, _, taken in episode:
            action = policy(observation)
            pushes.add(action["push"].item())
            assert_same(taken, action | {"push": action["push"].clip(20, 21)})
    assert len(pushes) > 20 and not all(20 <= push <= 21 for push in pushes)


def test_masks_follow_their_parts(eligo, package):
    gear, lane = ("gear", "Discrete(5)"), ("lane", "Discrete(3)")
    masks = {"sizes": [5, 3], "form": "nested"}
    first = first_policy(eligo, job_of(eligo, X[1], dict_of(gear, lane), masks=masks))
    (eligo.folder / "episodes").mkdir()
    flags = [f'--set=env.options.actions="{dict_of(lane, gear)}"']
    flags += ["--set=env.options.masks={sizes: [3, 5], form: nested}"]
    eligo.run("eval", first, "--allow-env=*", "--episodes=6", *flags)
    policy, steps = package.Policy(first), sum(evaluated(eligo.folder), [])
    assert len(steps) >= 30
    for observation, (lanes, gears), taken in steps:
        assert taken == policy(observation, {"lane": lanes, "gear": gears})


# The bounds, and then the environment's actions for the model's -0.5 and 0.5.
UNITS = [
    (-1e10, 1e10, -0.5, 0.5),
    (-(2**31), 2**31 - 1, -0.5, 0.5),
    (-1e20, 3, -0.5, 0.5),
    (-np.finfo("f").max, np.finfo("f").max, -0.5, 0.5),
    (-65504, 65504, -0.5, 0.5),
    (0, 1e10, 0, 0.5),
    (100, 1e10, 100, 150),
    (-np.inf, -8, -12, -8),
    (0, 1e6, 2.5e5, 7.5e5),
    (2e9, 6e9, 3e9, 5e9),
]


@pytest.mark.parametrize("version", [1, 2])
def test_huge_bounds_stand_for_none_except_in_a_stored_job(eligo, package, version):
    low, high, below, above = np.array(UNITS, float).T
    if version == 1:
        bounded = (low > -3e38) & (high < 3e38)
        with np.errstate(invalid="ignore"):
            below, above = (
                np.where(bounded, low + share * (high - low), np.clip(own, low, high))
                for share, own in ((0.25, -0.5), (0.75, 0.5))
            )
    box = f"Box(np.array({low.tolist()}), np.array({high.tolist()}), dtype=np.float64)"
    fields = {"model": {"mlp": {"hidden": []}}}
    fields["normalize"] = {"version": version, "observations": False}
    path = first_policy(eligo, job_of(eligo, "MultiBinary(1)", box, **fields))
    tensors = load_file(path)
    tensors["actor.0.weight"][:], tensors["actor.0.bias"][:] = 1, -0.5
    save_file(tensors, path, metadata(path))

    expected, shown = np.stack([below, above]), np.array([[0], [1]], np.float32)
    assert_same(package.Policy(path)(shown), expected)
    assert_same(Exported(eligo, path)(shown), expected)
    steps = sum(play(eligo, path), [])
    assert {observation.item() for observation, *_ in steps} == {0, 1}
    for observation, _, taken in steps:
        assert_same(taken, expected[observation.item()])


def test_eval_says_whether_the_code_is_that_of_training(eligo):
    module = eligo.folder / "mine.py"
    module.write_text("import probes\ndef make(): return probes.Plain()\n")
    small = {"rollout": {"shards": 1, "envs_per_shard": 1, "steps": 8}, "stop": {"steps": 8}}
    eligo.run(
        "train", eligo.job(env={"factory": "mine:make"}, actor_critic={}, **small), "--out=run"
    )
    words = ("eval", "run/policy.safetensors", "--allow-env=*", "--episodes=1", "--json")
    same = eligo.run(*words)
    assert json.loads(same.stdout)["same_code"] is True and "has changed" not in same.stderr
    module.write_text(module.read_text() + "COST = 1\n")
    other = eligo.run(*words)
    assert json.loads(other.stdout)["same_code"] is False
    assert "the environment's code has changed since the policy was trained" in other.stderr


def test_a_run_knows_its_scripts_code_and_exports_by_parts(scripts):
    assert scripts.answer("""
        import onnx

        class Named(Coin):
            observation_space = gymnasium.spaces.Dict(side=Coin.observation_space)

            def toss(self):
                return {"side": super().toss()}

        run = eligo.train(Named, steps=128, ppo={}, **SMALL)
        inputs = onnx.load(run.export("named.onnx", parts=True)).graph.input
        answer(run.evaluate(1).same_code, [port.name for port in inputs])
    """) == [True, ["observation.side"]]

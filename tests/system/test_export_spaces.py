"""On Gymnasium's spaces, an exported model and the package's Policy act as `eligo eval` does."""

import json
from functools import partial

import numpy as np
import pytest
from exported import Exported
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from probes import Padded, make_space
from run_folder import metadata
from safetensors.numpy import load_file, save_file
from simulators import evaluate, probe, train
from witness import evaluated

pytestmark = pytest.mark.usefixtures("python")

NESTED = (
    "Dict(z=MultiDiscrete([[2], [3]], start=[[1], [-4]]), a=Tuple([Box(0, 9, (2, 2)),"
    " Dict({7: MultiBinary(3)}), Discrete(2, start=1)]))"
)
HALF_BOUNDED = "Box(np.array([-0.1, 0.1, -inf]), np.array([0.1, inf, inf]), dtype=np.float64)"


def play(eligo, observations, actions, masks=None, **env):
    """Returns a policy whose actions vary, and the episodes that `eval` played with it."""
    options = {"observations": observations, "actions": actions, "masks": masks}
    train(eligo, {"factory": "witness:Witness", "options": options} | env)
    policy = eligo.folder / "run/policy.safetensors"
    tensors = load_file(policy)
    shape = tensors["actor.2.weight"].shape
    tensors["actor.2.weight"] = np.random.default_rng(0).normal(0, 0.3, shape).astype("f")
    save_file(tensors, policy, metadata(policy))
    (eligo.folder / "episodes").mkdir()
    evaluate(eligo, "--episodes", 10)
    episodes = evaluated(eligo.folder)
    assert len(episodes) >= 10
    assert len({action.tobytes() for episode in episodes for *_, action in episode}) > 1
    return policy, episodes


def model_input(space, observation):
    """As docs/export.md has it."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(observation, np.int64)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        observation = spaces.flatten(space, observation)
    return np.atleast_1d(observation).astype(np.float32)


def model_mask(mask, form):
    if form == "forcing":
        return np.array([[value != 1, value != 0] for value in mask]).ravel()
    return np.hstack(mask).astype(bool)


def assert_same(found, taken):
    assert (found.dtype, found.shape) == (taken.dtype, taken.shape)
    tolerance = 2e-3 if taken.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(found.astype(float), taken.astype(float), tolerance, tolerance)


@pytest.mark.parametrize(
    ("observations", "actions", "masks"),
    [
        ("Box(0, 255, (2, 3), np.uint8)", "Discrete(3, start=-1)", None),
        ("Box(0, 1, (4,), bool)", "MultiDiscrete([[2], [5]], np.int8, start=[[5], [-1]])", None),
        ("Box(1e6, 1e6 + 9, (3,), np.float64)", "MultiBinary([2, 2])", None),
        ("Discrete(9, start=-2)", "Box(-2, 1, (2, 1), np.int8)", None),
        ("MultiDiscrete([[2, 4]], start=[[1, -3]])", HALF_BOUNDED, None),
        ("MultiBinary([2, 3])", "Box(-0.1, inf, (2,), np.float16)", None),
        ("Box(0, 1, ())", "Box(-1, 1, ())", None),
        ("Tuple([Discrete(3), Box(0, 1, ())])", "Box(0, 1, (3,), bool)", None),
        (NESTED, "Discrete(4, start=-2)", {"sizes": [4], "form": "list"}),
        ("Box(-1, 1, (3,))", "MultiDiscrete([2, 4])", {"sizes": [2, 4], "form": "nested"}),
        ("Box(-1, 1, (3,))", "MultiBinary(3)", {"sizes": [2, 2, 2], "form": "forcing"}),
    ],
)
def test_raw_observations_give_the_actions_of_eval(eligo, package, observations, actions, masks):
    policy, episodes = play(eligo, observations, actions, masks)
    space, action_space = make_space(observations), make_space(actions)
    shown, legal, taken = zip(*(step for episode in episodes for step in episode), strict=True)
    taken = np.stack(taken)

    inputs = np.stack([model_input(space, observation) for observation in shown])
    mask = masks and np.stack([model_mask(one, masks["form"]) for one in legal])
    found = Exported(eligo, policy)(inputs, mask)
    assert_same(found, taken)
    assert all(found[row, ...] in action_space for row in range(len(found)))

    act = package.Policy(policy)
    singles = list(map(act, shown, legal))
    assert_same(np.stack(singles), taken)
    assert all(action in action_space for action in singles)
    batch = concatenate(space, shown, create_empty_array(space, len(shown)))
    assert_same(act(batch, mask), taken)


@pytest.mark.parametrize("observations", ["MultiDiscrete([2, 3], start=[0, 4])", NESTED])
def test_a_history_begins_as_in_eval(eligo, package, observations):
    policy, episodes = play(eligo, observations, "Box(-inf, inf, (2,))", history=3)
    space, model, act = make_space(observations), Exported(eligo, policy), package.Policy(policy)
    for episode in episodes:
        act.reset()
        first = model_input(space, episode[0][0])
        frames = [np.full_like(first, -1 if first.dtype == np.int64 else 0)] * 2
        for observation, _, action in episode:
            frames.append(model_input(space, observation))
            assert_same(model(np.stack(frames[-3:])[None])[0], action)
            assert_same(act(observation), action)


ODD = (
    "Dict([('z z/é\\n\"', Discrete(3, start=5)), ('a.b', Box(0, 9, (2, 2), np.uint8)),"
    " ('a', Dict(b=MultiDiscrete([2, 4]), c=Tuple([MultiBinary(2), Box(0, 1, ())]))),"
    " ('', Box(0, 1, (1,))), ('none', Box(0, 1, (0,)))])"
)


@pytest.mark.parametrize("env", [{}, {"history": 2}])
def test_a_model_says_its_layout_and_can_take_the_parts_by_name(eligo, env):
    policy, episodes = play(eligo, ODD, "Box(-inf, inf, (2,))", **env)
    flat, named = Exported(eligo, policy), Exported(eligo, policy, "--parts")
    layout = json.loads(flat.session.get_modelmeta().custom_metadata_map["eligo.observation"])
    assert [(part["name"], part["offset"], part["width"]) for part in layout] == [
        ('observation.z z/é\n"', 0, 3),
        ("observation.a.b", 3, 4),
        ("observation.a.b_", 7, 6),
        ("observation.a.c.0", 13, 2),
        ("observation.a.c.1", 15, 1),
        ("observation.", 16, 1),
    ]
    assert [name for name, *_ in flat.inputs] == ["observation"]
    assert [name for name, *_ in named.inputs] == [part["name"] for part in layout]

    def value_of(part, observation):
        """Before the episode's start, zeros or an integer outside the space."""
        if observation is None:
            return (
                np.full(part["shape"], -1, int) if "sizes" in part else np.zeros(part["shape"], "f")
            )
        for key in part["keys"]:
            observation = observation[int(key) if isinstance(observation, tuple) else key]
        return np.asarray(observation, np.int64 if "sizes" in part else np.float32)

    def flattened(observation):
        row = np.zeros(17, np.float32)
        for part in layout if observation is not None else []:
            values, own = (
                value_of(part, observation).ravel(),
                row[part["offset"] :][: part["width"]],
            )
            if "sizes" in part:
                own[np.cumsum(part["sizes"]) - part["sizes"] + values - part["starts"]] = 1
            else:
                own[:] = values
        return row

    for episode in episodes:
        shown, _, taken = zip(*episode, strict=True)

        def batch(read, shown=shown):
            pairs = zip((None, *shown), shown, strict=False)
            return np.array([[read(a), read(b)] if env else read(b) for a, b in pairs])

        inputs = {part["name"]: batch(partial(value_of, part)) for part in layout}
        assert_same(named.session.run(["action"], inputs)[0], np.stack(taken))
        assert_same(flat(batch(flattened)), np.stack(taken))


def test_parts_of_an_action_whose_names_would_collide_have_their_own_outputs(eligo, package):
    actions = "Dict([('a.b', Discrete(3)), ('a', Dict(b=Box(2, 3, (1,))))])"
    train(eligo, probe("Plain", actions=actions))
    policy = eligo.folder / "run/policy.safetensors"
    assert [name for name, *_ in Exported(eligo, policy).outputs] == ["action.a.b", "action.a.b_"]
    assert package.Policy(policy)([0, 0, 0]) in make_space(actions)


def test_an_observation_outside_its_space_is_named(eligo, package):
    act = package.Policy(play(eligo, NESTED, "Discrete(5)")[0])
    sound = make_space(NESTED).sample()
    for observation, message in [
        ({"z": sound["z"]}, "the observation has no part 'a'"),
        (sound | {"z": [[3], [-4]]}, r"observation\['z'\] is not in its discrete space"),
        (sound | {"z": [1, -4, 1]}, r"observation\['z'\] has the shape \(3,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            act(observation)


def test_dimensions_of_size_1_are_overlooked_as_in_training(eligo, package):
    act = package.Policy(play(eligo, "Box(-1, 1, (2,))", "Box(-1, 1, (3,))")[0])
    batch = np.array([[0.5, -0.25], [0.75, 0], [0, 1]])
    for given in (batch[0].reshape(2, 1), batch[0].reshape(1, 1, 2)):
        assert_same(act(given), act(batch[0]))
    for given in (batch.reshape(3, 1, 2), batch.reshape(3, 2, 1)):
        assert_same(act(given), act(batch))
    assert act(batch[:1]).shape == (1, 3)


def test_so_they_are_in_the_parts_of_an_observation(eligo, package):
    batch = np.array([[0.5, -0.25]])
    parts = "Dict(a=Box(-1, 1, (2,)), b=Box(-1, 1, (1,)), c=Discrete(3))"
    act = package.Policy(play(eligo, parts, "Box(-1, 1, (3,))")[0])
    assert_same(act({"a": batch, "b": 0.5, "c": [2]}), act({"a": batch[0], "b": [0.5], "c": 2}))


@pytest.mark.parametrize(
    "observations", ["Box(-1, 1, (2,))", "Dict(a=Box(0, 1, ()), b=Discrete(3))"]
)
def test_observations_that_look_like_a_batch_of_one_are_single_as_in_training(
    eligo, package, observations
):
    train(eligo, probe("Padded", observations=observations, actions="Box(-1, 1, (3,))"))
    act, env = package.Policy(eligo.folder / "run/policy.safetensors"), Padded(observations)
    env.reset(seed=0)
    padded, *_ = env.step(0)
    plain = env.shown
    assert act(plain).shape == (3,)
    assert_same(act(padded), act(plain))
    assert act.value(padded) == act.value(plain)
    for rows, one in [(1, padded), (2, padded), (2, plain)]:
        batch = {key: [one[key]] * rows for key in one} if isinstance(one, dict) else [one] * rows
        assert_same(act(batch), np.stack([act(plain)] * rows))


def test_a_dict_observation_is_whatever_has_its_keys(eligo, package):
    train(eligo, probe("Plain", observations="Dict(a=Box(0, 1, (1,)), b=Discrete(3))"))
    act = package.Policy(eligo.folder / "run/policy.safetensors")
    record = np.array((0.5, 2), [("a", "f4"), ("b", "i8")])
    assert act.value(record) == act.value({"a": [0.5], "b": 2})

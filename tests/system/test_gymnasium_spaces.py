"""What passes between eligo and a real Gymnasium environment."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from simulators import evaluate, notes, probe, refusal, train

pytestmark = pytest.mark.usefixtures("python")


def tensors(eligo):
    return load_file(eligo.folder / "run/policy.safetensors")


def assert_learner_saw_what_was_shown(eligo):
    """The normaliser has the moments of all observations that were acted on."""
    shown = np.array([observation for observation, _ in notes(eligo, "steps.jsonl")])
    assert len(shown) == 160
    policy = tensors(eligo)
    for name, expected in (("mean", shown.mean(0)), ("variance", shown.var(0))):
        found = policy[f"normalizer.observations.{name}"].ravel()
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("observations", "actions", "values"),
    [
        ("Box(0, 255, (2, 3), np.uint8)", "Discrete(3, start=-1)", [{-1, 0, 1}]),
        ("Box(0, 1, (4,), bool)", "MultiDiscrete([2, 3], start=[5, -1])", [{5, 6}, {-1, 0, 1}]),
        ("Box(-inf, inf, (3,), np.float64)", "MultiBinary([2, 1])", [{0, 1}, {0, 1}]),
        ("Discrete(4, start=2)", "Box(-1, 1, (1,), np.int8)", [{-1, 0, 1}]),
        ("Box(0, 1, ())", "MultiDiscrete([[2], [1]], np.uint8)", [{0, 1}, {0}]),
        (
            "Dict(z=MultiDiscrete([[2], [3]], start=[[1], [-4]]), a=Tuple([Box(0, 9, (2, 2)),"
            " Dict(on=MultiBinary(3)), Discrete(2)]))",
            "Discrete(1)",
            [{0}],
        ),
    ],
)
def test_spaces_arrive_on_both_sides(eligo, observations, actions, values):
    train(eligo, probe("Recorder", observations=observations, actions=actions))
    assert_learner_saw_what_was_shown(eligo)
    taken = np.array([np.ravel(action) for _, action in notes(eligo, "steps.jsonl")])
    assert [set(column) for column in taken.T] == values


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_box_actions_are_finite_and_inside(eligo, dtype):
    """The probe checks each action with `contains`. 0.1 is another number in each of the types."""
    low, high = [[-0.1, 0.1], [-np.inf, -np.inf]], [[0.1, np.inf], [-0.1, np.inf]]
    box = f"Box(np.array({low}, np.{dtype}), np.array({high}, np.{dtype}), dtype=np.{dtype})"
    train(eligo, probe("Recorder", actions=box))
    taken = np.array([action for _, action in notes(eligo, "steps.jsonl")])
    assert np.isfinite(taken).all()
    for reached, bounds in ((taken.min(0), np.array(low)), (taken.max(0), np.array(high))):
        finite = np.isfinite(bounds)
        np.testing.assert_allclose(reached[finite], bounds[finite], rtol=1e-3)
        assert (abs(reached[~finite]) > 1).all()


def test_an_array_that_is_reused_keeps_each_steps_values(eligo):
    train(eligo, probe("Reuser"))
    assert_learner_saw_what_was_shown(eligo)


def test_learns_from_a_nested_observation(eligo):
    env = {"gymnasium": "probes:Cue-v0"}
    assert train(eligo, env, stop={"steps": 20_000, "mean_return": 4.5})["reached_target"]
    assert evaluate(eligo, "--episodes", 20)["mean_return"] == 5


def test_learns_gymnasiums_own_cartpole(eligo):
    stop = {"steps": 200_000, "mean_return": 100}
    assert train(eligo, {"gymnasium": "CartPole-v1"}, rollout={}, stop=stop)["reached_target"]


@pytest.mark.parametrize(
    ("option", "space", "words"),
    [
        ("observations", "Dict(a=Tuple([Text(5)]))", "observation['a'][0] is a Text"),
        ("observations", "Sequence(Discrete(2))", "observation is a Sequence"),
        ("observations", "Box(0, 1, (0,))", "observation space has 0 values"),
        ("actions", "Tuple([Discrete(2), Text(5)])", "action[1] is a Text"),
    ],
)
def test_a_space_that_cannot_be_handled_is_named_before_training(eligo, option, space, words):
    assert words in refusal(eligo, probe("Plain", **{option: space}))


@pytest.mark.parametrize(
    ("actions", "sizes", "form"),
    [
        ("Discrete(4, start=-2)", [4], "list"),
        ("MultiDiscrete([2, 4])", [2, 4], "nested"),
        ("MultiBinary(3)", [2, 2, 2], "flat"),
        ("MultiBinary(3)", [2, 2, 2], "forcing"),
    ],
)
def test_masks_are_obeyed_in_training_and_evaluation(eligo, actions, sizes, form):
    """The probe raises on an illegal action, and its final states have no legal one."""
    train(eligo, probe("Masked", actions=actions, sizes=sizes, form=form))
    chosen_freely = {option for option, legal in notes(eligo, "steps.jsonl") if legal > 1}
    assert chosen_freely == set(range(max(sizes)))
    assert evaluate(eligo, "--episodes", 20)["mean_episode_length"] == 5


@pytest.mark.parametrize("terminates", [False, True])
def test_only_a_time_limit_bootstraps_and_from_the_last_observation(eligo, terminates):
    """The critic is w·x + b. It acts only on x = 0, so w stays, and b settles at the target."""
    train(
        eligo,
        probe("OneStep", terminates=terminates) | {"max_episode_steps": 1},
        model={"mlp": {"hidden": []}},
        actor_critic={"gamma": 0.5},
        optimizer={"kind": "sgd", "learning_rate": 0.5, "max_gradient_norm": 0},
        normalize={"observations": False, "rewards": False},
        stop={"steps": 1600},
    )
    w, b = (tensors(eligo)[f"critic.0.{name}"].item() for name in ("weight", "bias"))
    assert abs(w) > 0.05
    assert b == pytest.approx(1 if terminates else 1 + 0.5 * (w + b), abs=1e-4)


def test_options_arrive_as_typed(eligo):
    options = {"a": 8, "b": 8.0, "c": "8", "d": [True, None, 2**62], "e": {"f": "é\n", "g": []}}
    train(eligo, probe("Options", **options))
    assert (eligo.folder / "options.txt").read_text() == repr(options)


def test_history_stacks_a_gymnasium_environments_observations(eligo):
    train(eligo, probe("Plain") | {"history": 4})
    assert tensors(eligo)["actor.0.weight"].shape == (64, 4 * 3)

"""Jobs with a min_gru, from the job file to the exported model."""

import gymnasium
import numpy as np
import pytest
from exported import Exported
from harness import EXAMPLES, settings
from safetensors.numpy import load_file

MEMORY = {"layers": {"shared": [{"min_gru": {"size": 4}}]}}


def positions_only():
    env = gymnasium.make("CartPole-v1")
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[::2], space)


def by_definition(tensors, observations):
    """The logits and the values of MEMORY over one episode, in float64."""
    t = {name: tensor.astype(float) for name, tensor in tensors.items()}
    mean, variance = (t[f"normalizer.observations.{part}"] for part in ("mean", "variance"))
    state, results = np.zeros(4), []
    for x in np.clip((observations - mean) / np.sqrt(variance), -10, 10):
        gate, candidate = np.split(t["shared.0.weight"] @ x + t["shared.0.bias"], 2)
        state = state + (candidate - state) / (1 + np.exp(-gate))
        results.append(np.concatenate([state, x]))
    logits, values = (
        results @ t[f"{head}.0.weight"].T + t[f"{head}.0.bias"] for head in ("actor", "critic")
    )
    return logits, values[:, 0] * np.sqrt(t["normalizer.returns.variance"])


@pytest.fixture
def small_policy(eligo):
    eligo.run("train", eligo.job(model=MEMORY), "--out=run")
    return eligo.folder / "run/policy.safetensors"


def test_the_exported_model_and_policy_balance_a_pole_with_the_same_actions(eligo, package):
    eligo.run("train", EXAMPLES / "cartpole_no_velocities.yaml", "--out=run")
    path = eligo.folder / "run/policy.safetensors"
    model, policy, env = Exported(eligo, path), package.Policy(path), positions_only()
    assert [port[0] for port in model.inputs] == ["observation", "state"]
    assert [port[0] for port in model.outputs] == ["action", "next_state"]
    steps = 0
    for seed in range(5):
        observation, ended = env.reset(seed=seed)[0], False
        model.reset(), policy.reset()
        while not ended:
            action = policy(observation)
            assert action == model(observation[None])[0]
            observation, _, terminated, truncated, _ = env.step(action)
            ended, steps = terminated or truncated, steps + 1
    assert steps > 5 * 400


def test_policy_follows_the_definition_and_value_remembers_nothing(small_policy, package):
    observations = np.random.default_rng(0).normal(0, 0.2, (100, 4)).astype("f").repeat(2, 0)
    logits, values = by_definition(load_file(small_policy), observations)
    policy = package.Policy(small_policy)
    for observation, logit, value in zip(observations, logits, values, strict=True):
        assert policy.value(observation, upcoming=True) == pytest.approx(value, abs=1e-3)
        assert policy(observation) == logit.argmax()
        assert policy.value(observation, upcoming=False) == pytest.approx(value, abs=1e-3)
    with pytest.raises(ValueError, match="upcoming=False if it is that one"):
        policy.value(observations[-1])
    with pytest.raises(ValueError, match="the observation that the policy got last"):
        policy.value(observations[0], upcoming=False)
    assert policy.value(observations[0]) == policy.value(observations[0], upcoming=True)


def test_reset_forgets_only_the_rows_that_it_is_given(small_policy, package):
    observations = np.random.default_rng(0).normal(0, 0.2, (20, 2, 4)).astype("f")
    tensors, policy = load_file(small_policy), package.Policy(small_policy)
    for step, batch in enumerate(observations):
        policy.reset([step == 17, False])
        policy(batch)
    episodes = observations[17:, 0], observations[:, 1]
    expected = [by_definition(tensors, episode)[1][-1] for episode in episodes]
    np.testing.assert_allclose(policy.value(observations[-1], upcoming=False), expected, atol=1e-3)
    policy.reset([True, False])
    expected[0] = by_definition(tensors, observations[-1:, 0])[1][0]
    np.testing.assert_allclose(policy.value(observations[-1], upcoming=False), expected, atol=1e-3)
    for row_numbers in ([1], [0, 2]):
        with pytest.raises(ValueError, match="true or false for each of 2 episodes"):
            policy.reset(row_numbers)
    with pytest.raises(ValueError, match=r"the state is of 2 episodes, not 1; call reset\(\)"):
        policy(observations[0, 0])


def test_carried_traces_learn_a_cue_that_truncated_ones_cannot_reach(eligo):
    job = EXAMPLES / "recall_min_gru.yaml"
    carried = eligo.json("train", job, "--out=carried")
    fields = {"actor_critic.traces": "truncated", "stop.steps": carried["steps"]}
    eligo.run("train", job, "--out=truncated", *settings(fields))
    scores = [
        eligo.json("eval", f"{run}/policy.safetensors", "--episodes=2000")["mean_return"]
        for run in ("carried", "truncated")
    ]
    assert scores[0] > 0.9 and scores[1] < 0.6


def test_ppo_has_at_most_a_minibatch_for_each_environment(eligo):
    job = eligo.job(
        model=MEMORY,
        ppo={"epochs": 1},
        rollout={"envs_per_shard": 3, "steps": 8},
        stop={"steps": 1},
    )
    assert eligo.json("train", job)["updates"] == 3
    refusal = eligo.run("check", job, "--set=ppo.minibatches=4", expect=2).stderr
    assert "each is of whole sequences, and a shard has 3" in refusal


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("delay=[9, 3]", "a range of them such as [32, 64]"),
        ("delay=0", "a whole number from 1 to"),
        ("delay=2.5", "a whole number from 1 to"),
        ("noise=-1", "from 0 to"),
        ("hide_velocities=true", "hide_velocities"),
    ],
)
def test_a_bad_option_of_recall_is_named(eligo, option, message):
    job = eligo.job(env={"builtin": "Recall-v0"})
    assert message in eligo.run("check", job, f"--set=env.options.{option}", expect=2).stderr

"""`Policy`'s drawn actions and its critic's value."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

DRAWS = 20_000


def linear(eligo, task, **fields):
    """A policy without hidden layers, after a little training, and its tensors."""
    job = {"model": {"mlp": {"hidden": []}}, "normalize": {"observations": False}} | fields
    eligo.run("train", eligo.job(env={"builtin": task}, **job), "--out=run")
    path = eligo.folder / "run/policy.safetensors"
    return path, load_file(path)


def test_choices_are_drawn_from_the_softmax_at_the_jobs_temperature(eligo, package):
    path, tensors = linear(eligo, "Acrobot-v1", actor_critic={"temperature": 0.25})
    observation = np.array([1, -2, 3, 1, 5, -4], np.float32)
    odds = np.exp((tensors["actor.0.weight"] @ observation + tensors["actor.0.bias"]) / 0.25)
    drawn = package.Policy(path, seed=1)(np.tile(observation, (DRAWS, 1)), sample=True)
    assert np.ptp(odds / odds.sum()) > 0.1
    assert np.bincount(drawn) / DRAWS == pytest.approx(odds / odds.sum(), abs=0.015)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_amounts_are_drawn_in_the_environments_units_and_clipped(eligo, package, precision):
    model = {"mlp": {"hidden": []}, "log_std": -2}
    path, tensors = linear(
        eligo, "Pendulum-v1", ppo={}, model=model, execution={"precision": precision}
    )
    policy = package.Policy(path, seed=1)
    drawn = policy(np.tile([1.0, 0, 0], (DRAWS, 1)), sample=True)
    assert drawn.shape == (DRAWS, 1) and drawn.mean() == pytest.approx(
        policy([1, 0, 0])[0], abs=0.01
    )
    assert drawn.std() == pytest.approx(2 * np.exp(tensors["actor.log_std"][0]), rel=0.03)
    assert abs(policy(np.tile([1e4, 0, 0], (9, 1)), sample=True)).max() == 2


def test_a_seed_repeats_the_draws(eligo, package):
    path, _ = linear(eligo, "Pendulum-v1")

    def draws(policy, **first):
        return [policy([1, 0, 0], sample=True, **keywords)[0] for keywords in (first, {}, {})]

    once = draws(package.Policy(path, seed=5))
    assert len(set(once)) == 3 and once == draws(package.Policy(path), seed=5)
    assert once != draws(package.Policy(path, seed=6))


@pytest.mark.usefixtures("python")
def test_a_drawn_action_with_parts_obeys_its_mask(eligo, package):
    job = eligo.job(
        env={"factory": "habits:Courier", "options": {"form": "dict"}}, ppo={}, stop={"steps": 1}
    )
    eligo.run("train", job, "--out=run")
    policy = package.Policy(eligo.folder / "run/policy.safetensors", seed=1)
    observation = {"door": 1, "speed": [15]}
    drawn = [policy(observation, [0, 1, 1], sample=True) for _ in range(100)]
    assert {action["door"] for action in drawn} == {0, 1}
    assert len({action["speed"][0] for action in drawn}) > 50
    assert np.isfinite(policy.value(observation))


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("scaled", [True, False])
def test_the_value_is_in_the_units_of_the_rewards(scripts, scaled):
    one, batch = scripts.answer(f"""
        class Pay(Coin):
            def step(self, action):
                paid = 3.0 + 4 * self.shown
                return self.toss(), paid, True, False, {{}}

        run = eligo.train(Pay, steps=8192, normalize={{"rewards": {scaled}}}, **SMALL)
        answer(run.policy.value(1), run.policy.value([0, 1]).tolist())
    """)
    assert [one, *batch] == pytest.approx([7, 3, 7], abs=0.2)


def test_the_value_leaves_the_history_alone(eligo, package):
    eligo.run("train", eligo.job(env={"builtin": "Pendulum-v1", "history": 3}), "--out=run")
    asked, plain = (package.Policy(eligo.folder / "run/policy.safetensors") for _ in range(2))
    for observation in np.random.default_rng(1).normal(size=(5, 3)):
        before = asked.value(observation)
        assert asked(observation) == plain(observation)
        assert asked.value(observation, upcoming=False) == before


def test_a_policy_without_a_sampling_model_says_that_it_is_only_greedy(package):
    policy = package.Policy(Path(__file__).parent / "stored/1/policy.safetensors")
    assert policy([0, 0, 0, 0]) in (0, 1)
    for call in (policy.value, lambda observation: policy(observation, sample=True)):
        with pytest.raises(ValueError, match="only act greedily"):
            call([0, 0, 0, 0])

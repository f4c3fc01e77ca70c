"""What docs/normalization.md promises."""

import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.usefixtures("python")


def train(eligo, name, steps, algorithm="ppo", out="run", **options):
    env = {"factory": f"gauges:{name}", "options": options}
    job = eligo.job(bare=True, env=env, stop={"steps": steps}, **{algorithm: {}})
    return eligo.json("train", job, "--out", out, "--threads=1")


@pytest.mark.parametrize("algorithm", ["ppo", "actor_critic"])
def test_the_units_of_observations_and_rewards_change_no_bit(eligo, algorithm):
    plain = train(eligo, "Gauge", 10_000, algorithm)
    other = train(eligo, "Gauge", 10_000, algorithm, "other", unit=2.0**-40, pay=2.0**50)
    assert other["parameters_sha256"] == plain["parameters_sha256"]
    assert plain["mean_return"] > 13


def test_placeholders_and_a_constant_have_no_effect(eligo, package):
    train(eligo, "Gauge", 16_000, placeholders=0.2)
    eligo.run("export", "run/policy.safetensors", "--onnx=policy.onnx")
    model = onnxruntime.InferenceSession(eligo.folder / "policy.onnx")
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    readings = np.array([[99.2, 9.81], [99.7, 9.81], [100.3, 9.81], [100.8, 9.81]], np.float32)
    for seen in (readings, readings * np.float32([1, -1e6])):
        assert policy(seen).tolist() == [0, 0, 1, 1]
        assert model.run(None, {"observation": seen})[0].ravel().tolist() == [0, 0, 1, 1]
        assert np.array_equal(policy.value(seen), policy.value(readings))


def test_one_large_reward_beats_two_that_add_up_to_less(eligo, package):
    train(eligo, "Windfall", 32_000)
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    assert policy(1) == 0

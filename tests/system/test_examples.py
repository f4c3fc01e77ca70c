"""Every example learns. bench/run does the same on nine seeds."""

import pytest
from harness import EXAMPLES, settings
from run_folder import parameters

# For the last four, 90% of the best return.
SOLVED = {
    "cartpole": 475,
    "acrobot": -100,
    "mountain_car": -110,
    "pendulum": -200,
    "cartpole_no_velocities": 475,
    "pendulum_no_velocities": -250,
    "maze": 0.9,
    "recall_min_gru": 0.9,
    "recall_conv1d": 0.9,
    "recall_row_conv": 0.9,
}


@pytest.mark.parametrize("seed", [0, 100])
@pytest.mark.parametrize("name", SOLVED)
def test_an_example_solves_its_task_on_simd(eligo, name, seed):
    status = eligo.json("train", EXAMPLES / f"{name}.yaml", f"--set=seed={seed}")
    assert status["reached_target"] and status["mean_return"] >= SOLVED[name]
    assert status["backend"] == "simd"


@pytest.mark.parametrize("name", ["cartpole", "pendulum", "recall_row_conv"])
def test_an_example_solves_its_task_on_torch(eligo, name):
    status = eligo.json("train", EXAMPLES / f"{name}.yaml", "--set=execution.backend=torch")
    assert status["mean_return"] >= SOLVED[name] and status["backend"] == "torch"


@pytest.mark.parametrize(("history", "expected"), [(None, 0.25), (13, 1)])
def test_an_mlp_stays_at_chance_without_history(eligo, history, expected):
    job = eligo.job(env={"builtin": "Recall-v0", "history": history}, stop={"steps": 300_000})
    eligo.run("train", job, "--out=run")
    score = eligo.json("eval", "run/policy.safetensors", "--episodes=10000")
    assert score["mean_return"] == pytest.approx(expected, abs=0.02)


def test_the_model_of_real_size_moves_every_tensor_online_in_float64(eligo):
    def after(steps):
        job = EXAMPLES / "real_size.yaml"
        status = eligo.json("train", job, f"--set=stop.steps={steps}", "--out", steps)
        assert (status["updates"], status["backend"]) == (steps, "torch")
        return parameters(eligo.folder / str(steps) / "policy.safetensors")

    early, late = after(1), after(30)
    assert len(late) == 58 and all(tensor.dtype == "float64" for tensor in late.values())
    assert [name for name in late if (late[name] == early[name]).all()] == []


def test_the_model_of_real_size_has_the_same_bits_on_two_workers(eligo, cluster):
    job, fields = EXAMPLES / "real_size.yaml", {"rollout.shards": 2, "stop.steps": 60}
    cluster.worker()
    cluster.worker()
    served = cluster.wait(cluster.submit(job, fields))
    assert (served["updates"], served["workers"], served["bit_exact"]) == (30, 2, True)
    local = eligo.json("train", job, "--threads=1", *settings(fields))
    assert served["parameters_sha256"] == local["parameters_sha256"]

"""`check`, `envs` and `eval`, and what every local command does with bad input."""

import re

import gymnasium
import numpy as np
import pytest
from harness import EXAMPLES
from run_folder import contents
from safetensors.numpy import load_file

JOB = "env: {builtin: CartPole-v1}\nstop: {steps: 1000}\n"

BAD_JOBS = {
    "": "env",
    "env: {builtin: CartPole-v1}": "stop.steps",
    JOB + "actor_critic: {lamda_actor: 1}": 'bad.yaml:3: unknown key "lamda_actor"',
    JOB + "actor_critic:\n  gamma: 0,99": "comma",
    JOB + "rollout: {steps: 1.5}": "rollout.steps",
    JOB + "rollout: {shards: 4097}": "4096",
    JOB + "rollout: {envs_per_shard: 1e6, steps: 6e4}": "lower rollout",
    JOB + "seed: [": "bad.yaml:3",
    JOB + "#" * 2**20: "1 MiB",
    JOB.replace("-v1", "-v0"): 'did you mean "CartPole-v1"',
    JOB.replace("-v1", "-v1, options: {gravity: 1}"): "gravity",
    JOB + "model: {mlp: {hidden: [20000, 20000]}}": "268435456",
    JOB + "model: {layers: {shared: [{conv2d: {channels: 1, kernel: 3}}]}}": '"shared.0"',
    JOB + "execution: {backend: simd, precision: float64}": "only float32",
    JOB + "model: {init_from: nowhere}": "nowhere",
    JOB + "model: {init_from: bad.yaml}": "not a whole safetensors file",
    JOB + "execution: {device: cuda}": "CUDA",
}


def refusal(eligo, *words):
    before = contents(eligo.folder)
    result = eligo.run(*words, expect=2)
    assert result.stdout == "" and contents(eligo.folder) == before
    return result.stderr


@pytest.mark.parametrize(("text", "cause"), BAD_JOBS.items(), ids=BAD_JOBS.values())
def test_a_bad_job_is_named_and_leaves_nothing(eligo, text, cause):
    (eligo.folder / "bad.yaml").write_text(text)
    assert cause in refusal(eligo, "train", "bad.yaml", "--json")
    assert cause in refusal(eligo, "train", "bad.yaml", "--out=new/run")
    # A job may be meant for a larger machine.
    elsewhere = cause in ("CUDA", "lower rollout")
    assert cause in eligo.run("check", "bad.yaml", expect=0 if elsewhere else 2).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "train"),
        ("trian job.yaml", "trian"),
        ("train", "JOB"),
        ("train nowhere.yaml", "nowhere.yaml"),
        ("train .", "directory"),
        ("train job.yaml --threads 0", "--threads"),
        ("train job.yaml --set seed", "--set seed"),
        ("train job.yaml --set sede=1", 'did you mean "seed"'),
        ("train job.yaml --out job.yaml/run", "job.yaml"),
        ("check job.yaml --dot --json", "excludes"),
        ("eval nowhere", "nowhere"),
        ("eval job.yaml", "not a whole safetensors file"),
        ("eval job.yaml --episodes 0", "--episodes"),
        ("eval job.yaml --seed -1", "--seed"),
    ],
)
def test_a_bad_command_line_is_named_and_leaves_nothing(eligo, words, cause):
    eligo.job()
    assert cause in refusal(eligo, *words.split())


def test_check_prints_a_job_that_reads_back_the_same_and_its_tables(eligo):
    job = EXAMPLES / "maze.yaml"
    text, nodes, tensors, totals = eligo.run("check", job).stdout.rsplit("\n\n", 3)
    (eligo.folder / "resolved.yaml").write_text(text)
    report = eligo.json("check", job)
    assert eligo.json("check", "resolved.yaml") == report

    count = sum(np.prod(tensor["shape"]) for tensor in report["tensors"])
    assert count == report["parameters"] == sum(node["parameters"] for node in report["nodes"])
    assert f"{count:,} in float32" in totals and re.search(r"backend +simd", totals)
    for node, row in zip(report["nodes"], nodes.splitlines()[1:], strict=True):
        assert row.split()[:2] == [node["name"], node["operation"]] and str(node["shape"]) in row
    assert len(tensors.splitlines()) == 1 + len(report["tensors"])


def test_check_foretells_the_checkpoints_size(eligo):
    job = eligo.job(rollout={"shards": 3})
    eligo.run("train", job, "--out=run")
    size = max(eligo.folder.glob("run/checkpoints/*")).stat().st_size
    assert eligo.json("check", job)["checkpoint_bytes"] == pytest.approx(size, rel=0.02)


def test_check_says_what_decides_the_backend_and_draws_the_graph(eligo):
    nodes = [
        {"name": "wide", "inputs": ["observation"], "linear": {"size": 4}},
        {"name": "skip", "inputs": ["wide", "observation"], "add": {}},
    ]
    job = eligo.job(model={"graph": {"nodes": nodes, "actor": "skip", "critic": "wide"}})
    assert eligo.json("train", job)["backend"] == "simd"
    double = "--set=execution.precision=float64"
    report = eligo.json("check", job, double)
    assert report["backend"] == "torch" and "float32" in report["backend_reason"]
    assert eligo.json("train", job, double)["backend"] == "torch"

    dot = eligo.run("check", job, "--dot").stdout
    assert dot.startswith("digraph") and "skip" in dot
    inputs = sum(len(node["inputs"]) for node in report["nodes"])
    assert dot.count("->") == inputs + len(["policy", "value"])


def test_check_warns_of_gradients_that_would_be_dropped(eligo):
    job = eligo.job(rollout={"shards": 4096}, execution={"max_staleness": 2})
    assert "raise it to 4095" in eligo.run("check", job).stderr


def test_envs_lists_the_tasks_with_gymnasiums_spaces(eligo):
    tasks = {task["name"]: task for task in eligo.json("envs")}
    assert [row.split()[0] for row in eligo.run("envs").stdout.splitlines()[1:]] == list(tasks)
    classics = tasks.keys() - {"Maze-v0", "Recall-v0"}
    assert len(classics) == 5
    for name in classics:
        task, real = tasks[name], gymnasium.make(name)
        assert task["observation_shape"] == list(real.observation_space.shape)
        assert task["max_episode_steps"] == real.spec.max_episode_steps
        if "discrete" in task:
            assert task["discrete"]["sizes"] == [real.action_space.n]
        else:
            assert task["continuous"]["high"] == list(real.action_space.high)


def test_eval_depends_on_its_seed_and_samples_only_when_told(eligo):
    eligo.run("train", eligo.job(), "--out=run")

    def play(*words):
        return eligo.json("eval", "run/policy.safetensors", "--episodes=37", *words)

    score = play()
    assert score["episodes"] == 37 and score["std_return"] > 0
    assert score["min_return"] < score["mean_return"] < score["max_return"]
    assert score == play() != play("--seed=1")
    assert score != play("--sample") == play("--sample")


def test_a_trained_policy_balances_gymnasiums_own_cartpole_in_numpy(eligo):
    eligo.run("train", EXAMPLES / "cartpole.yaml", "--out=run")
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] >= 475

    tensors = load_file(eligo.folder / "run/policy.safetensors")
    layers = sum(name.startswith("actor.") for name in tensors) // 2

    def act(observation):
        x = observation - tensors["normalizer.observations.mean"]
        x = np.clip(x / np.sqrt(tensors["normalizer.observations.variance"]), -10, 10)
        for layer in range(layers):
            logits = tensors[f"actor.{layer}.weight"] @ x + tensors[f"actor.{layer}.bias"]
            x = np.tanh(logits)
        return logits.argmax()

    env, steps = gymnasium.make("CartPole-v1"), 0
    for seed in range(10):
        (observation, _), ended = env.reset(seed=seed), False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(act(observation))
            ended = terminated or truncated
            steps += 1
    assert steps / 10 >= 475


@pytest.mark.parametrize("words", [["envs"], ["check", "job.yaml"], ["train", "job.yaml"]])
def test_output_that_cannot_be_written_is_an_error(eligo, words):
    eligo.job()
    under = ("sh", "-c", '"$0" "$@" > /dev/full')
    assert "cannot write the output" in eligo.run(*words, "--json", under=under, expect=2).stderr

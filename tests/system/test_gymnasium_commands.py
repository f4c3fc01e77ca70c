"""`check`, `eval` and `train --resume` on Gymnasium environments, and the docs' own example."""

import re
import shlex

import imageio.v2 as imageio
import pytest
from harness import ROOT
from simulators import evaluate, notes, probe, train

pytestmark = pytest.mark.usefixtures("python")

CHECKS = ["runs", "ends", "repeats", "independent", "restores"]


def conformance(eligo, env):
    findings = eligo.json("check", eligo.job(env=env))["conformance"]
    return {finding["check"]: finding["passed"] for finding in findings}


def test_check_passes_gymnasiums_own_environment(eligo):
    assert conformance(eligo, {"gymnasium": "Pendulum-v1"}) == dict.fromkeys(CHECKS, True)


@pytest.mark.parametrize(
    ("quirk", "failed"),
    [
        ("endless", ["ends"]),
        ("ignores_seed", ["repeats"]),
        ("draws", ["independent"]),
        ("remembers", ["restores"]),
    ],
)
def test_check_finds_a_broken_promise(eligo, quirk, failed):
    findings = conformance(eligo, probe("Quirky", quirk=quirk))
    assert [check for check, passed in findings.items() if not passed] == failed


def test_check_refuses_what_would_fail_a_job(eligo):
    job = eligo.job(env=probe("Faulty", fault="nan_observation"))
    assert "observation[2] is nan" in eligo.run("check", job, expect=2).stderr
    job = eligo.job(env=probe("Quirky", quirk="shares"))
    assert "copies share state" in eligo.run("check", job, expect=2).stderr


def test_eval_loads_nothing_that_is_not_allowed(eligo):
    train(eligo, probe("Closer"))
    before = notes(eligo, "life.jsonl")
    for flags in ([], ["--allow-env", "gymnasium:*"], ["--allow-env", "factory:probes:Close"]):
        message = eligo.run("eval", "run/policy.safetensors", *flags, expect=2).stderr
        assert "--allow-env 'factory:probes:Closer'" in message
    assert notes(eligo, "life.jsonl") == before
    eligo.run("eval", "run/policy.safetensors", "--allow-env", "factory:probes:*", "--episodes", 1)
    assert notes(eligo, "life.jsonl") != before


def test_a_pattern_without_a_kind_is_refused(eligo):
    message = eligo.run("worker", "--allow-env", "CartPole-v1", expect=2).stderr
    assert "must start with gymnasium:" in message


def test_eval_refuses_an_environment_whose_spaces_have_changed(eligo):
    module = eligo.folder / "mine.py"
    module.write_text("import probes\ndef make(): return probes.Plain(actions='Discrete(2)')")
    train(eligo, {"factory": "mine:make"})
    module.write_text(module.read_text().replace("(2)", "(2, start=1)"))
    result = eligo.run("eval", "run/policy.safetensors", "--allow-env", "*", expect=2)
    assert "have changed since the policy was trained" in result.stderr


def test_video_has_every_frame_of_the_first_episode(eligo):
    train(eligo, probe("Painter"))
    assert evaluate(eligo, "--video", "film.gif", "--episodes", 40)["episodes"] == 40
    frames = imageio.mimread(eligo.folder / "film.gif")
    assert [frame.shape[:2] for frame in frames] == [(6, 8)] * 6
    assert [frame.flat[0] for frame in frames] == [0, 40, 80, 120, 160, 200]


@pytest.mark.parametrize(
    ("env", "file", "words"),
    [
        ({"builtin": "CartPole-v1"}, "film.gif", "--video needs env.gymnasium or env.factory"),
        (probe("Plain"), "film.gif", 'takes render_mode="rgb_array"'),
        (probe("Painter"), "film.txt", "must end in .mp4 or .gif"),
        (probe("Painter"), "nowhere/film.gif", "nowhere"),
    ],
)
def test_a_video_that_cannot_be_made_says_why(eligo, env, file, words):
    train(eligo, env)
    flags = ["--allow-env", "*", "--video", file]
    message = eligo.run("eval", "run/policy.safetensors", *flags, expect=2).stderr
    assert words in message and "Traceback" not in message
    assert not (eligo.folder / file).exists()


def test_a_resumed_run_ends_with_the_same_bits(eligo):
    job = eligo.job(
        env={"gymnasium": "Pendulum-v1", "history": 2},
        optimizer={"learning_rate": 1e-3},
        rollout={"envs_per_shard": 2},
        stop={"steps": 1600},
    )
    whole = eligo.json("train", job)
    eligo.run("train", job, "--out", "run", "--set", "stop.steps=560")
    resumed = eligo.json("train", job, "--out", "run", "--resume")
    assert resumed["resumed_from_update"] == 35 and resumed["bit_exact"]
    assert resumed["parameters_sha256"] == whole["parameters_sha256"]


def test_the_docs_example_works_from_an_empty_folder(eligo):
    page = (ROOT / "docs/environments.md").read_text()
    section = page.split("\n## Your own environment\n")[1].split("\n## ")[0]
    del eligo.env["PYTHONPATH"]
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", section, re.DOTALL):
        (eligo.folder / name).write_text(text)
    commands = re.findall(r"^eligo (.*)", section, re.MULTILINE)
    checked, trained, played = (eligo.json(*shlex.split(command)) for command in commands)
    passed = [finding["check"] for finding in checked["conformance"] if finding["passed"]]
    assert passed == [check for check in CHECKS if check != "independent"]  # A copy to a process.
    assert trained["mean_return"] >= 0.9
    assert played["mean_return"] >= 0.9

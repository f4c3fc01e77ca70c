"""The manual's job files and shell commands do what it says. See test_python_manual.py too."""

import csv
import re

import onnx
import pytest
from harness import EXAMPLES, ROOT
from manual import block, commands, write_files

pytestmark = pytest.mark.usefixtures("python")


def test_the_readme_trains_scores_and_exports(eligo):
    (eligo.folder / "examples").symlink_to(EXAMPLES)
    text = block("README.md", "sh", "eligo train") + block("README.md", "sh", "eligo eval")
    trained, played, _ = (eligo.json(*words) for words in commands(text))
    assert trained["reached_target"] and played["mean_return"] >= 475
    assert (eligo.folder / "runs/cartpole-1/report.html").exists()
    onnx.checker.check_model(eligo.folder / "cartpole.onnx")


def test_the_readme_trains_on_a_service(eligo, cluster):
    (eligo.folder / "examples").symlink_to(EXAMPLES)
    server, worker, submit = commands(block("README.md", "sh", "eligo server"))
    # The cluster starts the same two, on a free port.
    assert (server, worker) == (["server", "--state-dir", cluster.state.name, "&"], ["worker", "&"])
    cluster.worker()
    assert eligo.json(*submit)["reached_target"]


def test_ppos_page_trains_and_its_run_has_the_curves_that_it_lists(eligo):
    write_files("docs/ppo.md", eligo.folder)
    (train,) = commands(block("docs/ppo.md", "sh", "eligo train"))
    job = eligo.json(*train, "--set=stop.steps=4096", "--out=run")
    assert (job["state"], job["algorithm"]) == ("succeeded", "ppo")
    columns = next(csv.reader((eligo.folder / "run/progress.csv").read_text().splitlines()))
    listed = re.findall(r"^\| `(ppo/\w+)`", (ROOT / "docs/ppo.md").read_text(), re.M)
    assert listed and set(listed) == {name for name in columns if name.startswith("ppo/")}


def test_ppos_page_lists_its_real_defaults(eligo):
    job = "env: {builtin: Pendulum-v1}\nppo: {}\nstop: {steps: 1}\n"
    listed = job + block("docs/ppo.md", "yaml", "layer_norm")
    first, second = (eligo.json("check", "-", input=text)["spec"] for text in (job, listed))
    assert first["optimizer"] == second["optimizer"]
    assert first["model"]["layers"] == second["model"]["layers"]

    page = (ROOT / "docs/ppo.md").read_text().replace(",", "").replace("| More ", "| 1e8 ")
    rows = [line.split("|")[1:-1] for line in re.findall(r"^(?:\| [\de.-]+ ){7}\|$", page, re.M)]
    assert len(rows) == 6
    for steps, envs, samples, minibatch, epochs, rate, variance in (map(float, r) for r in rows):
        spec = eligo.json("check", "-", f"--set=stop.steps={steps:.0f}", input=job)["spec"]
        rollout, ppo = spec["rollout"], spec["ppo"]
        assert rollout["shards"] * rollout["envs_per_shard"] == envs
        assert envs * rollout["steps"] == pytest.approx(samples, rel=0.02)
        assert (ppo["minibatches"], ppo["epochs"]) == (samples / minibatch, epochs)
        assert spec["optimizer"]["learning_rate"] == {"start": rate, "end": 0}
        assert spec["model"]["input_variance"] == variance


def test_the_environments_page_sends_its_code_to_a_worker(eligo, cluster):
    page = "docs/environments.md"
    (eligo.folder / "mine").mkdir()
    write_files(page, eligo.folder / "mine")  # Where the worker does not look for modules.
    (allowing,) = commands(block(page, "sh", "eligo worker"))
    cluster.worker(*allowing[1:], "--allow-env", "code:*")
    ((submit, job, *flags),) = commands(block(page, "sh", "eligo submit"))
    assert eligo.json(submit, f"mine/{job}", *flags, "--set=stop.steps=4096")["episodes"] > 0

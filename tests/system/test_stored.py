"""What each format version stored still opens. Those files never change.

A change of format adds a folder, made by

    PYTHONPATH=tests/system/support python tests/system/test_stored.py NAME
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from signal import SIGTERM

import pytest
from cluster import Cluster
from harness import Eligo
from run_folder import metadata

STORED = Path(__file__).parent / "stored"
SMALL = {
    "model": {"mlp": {"hidden": [8]}},
    "optimizer": {"learning_rate": 8e-3},
    "rollout": {"shards": 2, "envs_per_shard": 4, "steps": 16},
    "checkpoint": {"keep": 1},
}


def store(folder):
    """Leaves a finished job, one paused in mid-run, and a queued one that starts from an upload."""
    with tempfile.TemporaryDirectory() as scratch:
        eligo = Eligo(Path(scratch))
        cluster = Cluster(eligo).serve()
        worker = cluster.trick_worker("--delay=50ms")
        finished = cluster.wait(cluster.submit(eligo.job(**SMALL, stop={"steps": 1280})))["job_id"]
        paused = cluster.submit(eligo.job(**SMALL, stop={"steps": 12_800}))
        cluster.reach(paused, lambda job: job["updates"] > 5)
        eligo.run("pause", paused)
        worker.end(SIGTERM)
        eligo.run("train", eligo.job(**SMALL, stop={"steps": 1e6, "mean_return": 475}), "--out=run")
        cluster.submit(eligo.job(**SMALL), {"model.init_from": "run/policy.safetensors"})
        expected = {"jobs": eligo.json("jobs"), "history": cluster.events(finished)}
        expected["score"] = eligo.json("eval", "run/policy.safetensors")["mean_return"]
        cluster.server.end(SIGTERM)
        shutil.copytree(cluster.state, folder / "state")
        shutil.copy(eligo.folder / "run/policy.safetensors", folder)
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


@pytest.fixture(params=sorted(STORED.glob("*")), ids=lambda folder: folder.name)
def stored(request, eligo):
    shutil.copytree(request.param, eligo.folder, dirs_exist_ok=True)
    return json.loads((request.param / "expected.json").read_text())


def assert_holds(now, then):
    """Later versions may add keys."""
    assert [{key: new.get(key) for key in old} for new, old in zip(now, then, strict=True)] == then


def test_a_state_folder_opens_whole_and_its_jobs_go_on(eligo, stored):
    cluster = Cluster(eligo).serve()
    assert_holds(eligo.json("jobs"), stored["jobs"])
    queued, paused, finished = stored["jobs"]
    assert_holds(cluster.events(finished["job_id"]), stored["history"])

    eligo.run("download", finished["job_id"], "--out", "run")
    again = eligo.json("train", "run/job.yaml", "--out", "run", "--resume")
    assert again["parameters_sha256"] == finished["parameters_sha256"]

    cluster.worker()
    eligo.run("resume", paused["job_id"])
    done = cluster.wait(paused["job_id"])
    assert 0 < paused["steps"] < done["steps"] == done["stop_steps"]
    kinds = {event["event"] for event in cluster.events(paused["job_id"])}
    assert kinds == {"status", "progress"}
    assert cluster.wait(queued["job_id"])["mean_return"] > 200  # Only a trained start does that.


def test_jobs_from_before_there_were_users_are_the_administrators(eligo, stored):
    (eligo.folder / "token").write_text("admin-secret")
    (eligo.folder / "users.yaml").write_text("users: [{name: new, token: new-secret}]")
    Cluster(eligo).serve("--token-file=token", "--users-file=users.yaml")
    eligo.env["ELIGO_TOKEN"] = "new-secret"
    jobs = eligo.json("jobs", "--owner=admin")
    assert [(job["priority"], job["tags"]) for job in jobs] == [(0, [])] * len(stored["jobs"])
    assert "is admin's" in eligo.run("cancel", jobs[0]["job_id"], expect=3).stderr
    assert eligo.json("cancel", jobs[0]["job_id"], "--token-file=token")["owner"] == "admin"


def test_a_policy_plays_and_exports(eligo, stored):
    assert stored["score"] >= 475
    score = eligo.json("eval", "policy.safetensors")["mean_return"]
    assert score == pytest.approx(stored["score"], abs=10)
    eligo.run("export", "policy.safetensors", "--onnx", "policy.onnx")
    assert (eligo.folder / "policy.onnx").stat().st_size > 0


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("name", ["Seats", "Pump"])
def test_the_first_releases_runs_still_ignore_masks_and_leave_actions_unscaled(eligo, name):
    """Each folder also has the job file that was typed, and what that release's `eval` said."""
    shutil.copytree(STORED / "1/runs" / name, eligo.folder / "run")
    then = json.loads((eligo.folder / "run/eval.json").read_text())
    assert then["mean_return"] < 0
    now = eligo.json("eval", "run/policy.safetensors", "--allow-env=*")
    assert {key: now[key] for key in then} == pytest.approx(then)
    best = metadata(eligo.folder / "run/best.safetensors")
    status = eligo.json("train", "run/typed.yaml", "--out=run", "--resume", "--set=stop.steps=400")
    assert status["steps"] == 400 and status["mean_return"] < 2
    for key in ("eligo.task", "eligo.steps", "eligo.mean_return"):
        assert metadata(eligo.folder / "run/best.safetensors")[key] == best[key]


@pytest.mark.usefixtures("python")
def test_a_policy_whose_action_has_parts_plays(eligo, package):
    path = STORED / "2/parts.safetensors"
    assert metadata(path)["eligo.format"] == "2"
    assert eligo.json("eval", path, "--allow-env=*", "--episodes=10")["mean_return"] > 4.5
    assert package.Policy(path)({"door": 1, "speed": [15]}, [0, 1, 1])["door"] == 1


def test_a_recurrent_run_plays_and_goes_on_from_mid_episode(eligo, package):
    shutil.copytree(STORED / "2/recurrent", eligo.folder / "run")
    assert eligo.json("eval", "run/policy.safetensors")["mean_return"] == 1
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    for observation in ([0, 0, 1, 0, 0], *[[0] * 5] * 6):
        policy(observation)
    assert policy([0, 0, 0, 0, 1]) == 2
    status = eligo.json("train", "run/job.yaml", "--out=run", "--resume", "--set=stop.steps=100400")
    assert (status["steps"], status["mean_return"]) == (100_400, 1)


if __name__ == "__main__":
    store(STORED / sys.argv[1])

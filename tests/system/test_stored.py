"""What each release stored still opens. Those files never change; support/storing.py adds more.

The folder 1 is from f9ef1cf, with format 1 of checkpoints, and 2 is from c7c3f03, with format 2.
"""

import json
import shutil

import pytest
import yaml
from cluster import Cluster
from run_folder import contents, metadata
from storing import STORED, SWEEP, outcome, platform


def unpack(folder, eligo):
    shutil.copytree(folder, eligo.folder, dirs_exist_ok=True)
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(params=sorted(STORED.glob("*")), ids=lambda folder: folder.name)
def stored(request, eligo):
    return unpack(request.param, eligo)


@pytest.fixture
def latest(eligo, python):
    return unpack(STORED / "2", eligo)


def skip_unless_the_bits_compare(cluster, stored):
    if platform(cluster) != stored["platform"]:
        pytest.skip(f"the release's bits are those of {stored['platform']}")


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
    assert 0 < paused["steps"] < done["stop_steps"] <= done["steps"] < done["stop_steps"] + 128
    kinds = {event["event"] for event in cluster.events(paused["job_id"])}
    assert kinds == {"status", "progress"}
    assert cluster.wait(queued["job_id"])["mean_return"] > 200  # Only a trained start does that.


def test_jobs_from_before_there_were_users_are_the_administrators(eligo, stored):
    (eligo.folder / "token").write_text("admin-secret")
    (eligo.folder / "users.yaml").write_text("users: [{name: new, token: new-secret}]")
    (eligo.folder / "worker").write_text("worker-secret")
    flags = ("--token-file=token", "--users-file=users.yaml", "--worker-token-file=worker")
    Cluster(eligo).serve(*flags)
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
def test_runs_of_format_1_still_ignore_masks_and_leave_actions_unscaled(eligo, name):
    """Each folder also has the job file that was typed, and what that release's `eval` said."""
    shutil.copytree(STORED / "1/runs" / name, eligo.folder / "run")
    then = json.loads((eligo.folder / "run/eval.json").read_text())
    assert then["mean_return"] < 0
    now = eligo.json("eval", "run/policy.safetensors", "--allow-env=*")
    assert {key: now[key] for key in then} == pytest.approx(then)
    best = metadata(eligo.folder / "run/best.safetensors")
    status = eligo.json("train", "run/typed.yaml", "--out=run", "--resume", "--set=stop.steps=380")
    assert status["steps"] == 380 and status["mean_return"] < 2
    for key in ("eligo.task", "eligo.steps", "eligo.mean_return"):
        assert metadata(eligo.folder / "run/best.safetensors")[key] == best[key]


@pytest.mark.usefixtures("python")
def test_a_policy_whose_action_has_parts_plays(eligo, package):
    path = STORED / "2/parts.safetensors"
    assert eligo.json("eval", path, "--allow-env=*", "--episodes=10")["mean_return"] > 4.5
    assert package.Policy(path)({"door": 1, "speed": [15]}, [0, 1, 1])["door"] == 1


def test_paused_and_queued_jobs_reach_the_bits_that_the_release_reached(eligo, latest):
    cluster = Cluster(eligo).serve()
    cluster.worker()
    skip_unless_the_bits_compare(cluster, latest)
    queued, paused, _ = (job["job_id"] for job in latest["jobs"])
    eligo.run("resume", paused)
    for job in (queued, paused):
        assert outcome(cluster.wait(job)) == latest["outcomes"][job]


@pytest.mark.parametrize("name", ["traces", "ppo", "recurrent", "python"])
def test_a_run_resumes_from_its_unchanged_job_file_to_the_releases_bits(eligo, latest, name):
    then = latest["outcomes"][name]
    assert 0 < eligo.json("inspect", f"runs/{name}")["steps"] < then["steps"]
    done = eligo.run("train", f"{name}.yaml", f"--out=runs/{name}", "--resume", "--json")
    now = json.loads(done.stdout)
    assert (now["steps"], now["updates"], now["recoveries"]) == (then["steps"], then["updates"], 0)
    assert "code changed" not in done.stderr

    cluster = Cluster(eligo, "other").serve()
    cluster.worker()
    skip_unless_the_bits_compare(cluster, latest)
    assert outcome(now) == then


def test_a_sweep_goes_on_in_its_folder_and_repeats_no_run(eligo, latest):
    (runs,) = zip(*(result["runs"] for result in latest["sweep"]["results"]), strict=True)
    before = [contents(eligo.folder / run) for run in runs]
    again = eligo.json(*SWEEP)
    assert again["sweep_dir"] == latest["sweep"]["sweep_dir"]
    assert_holds(again["results"], latest["sweep"]["results"])
    assert [contents(eligo.folder / run) for run in runs] == before

    (eligo.folder / runs[0] / "status.json").unlink()  # As a crash would leave it.
    assert_holds(eligo.json(*SWEEP)["results"], latest["sweep"]["results"])


def test_a_sweeps_new_points_get_the_defaults_of_its_release(eligo, latest):
    folder = latest["sweep"]["sweep_dir"]
    wider = eligo.json(*SWEEP[:2], "--vary=ppo.gamma=[0.5, 0.7]", "--seeds=1", "--out", folder)
    runs = {result["settings"]["ppo.gamma"]: result["runs"][0] for result in wider["results"]}
    assert runs[0.5] == latest["sweep"]["results"][0]["runs"][0]
    old, new = (
        yaml.safe_load((eligo.folder / runs[g] / "job.yaml").read_text()) for g in (0.5, 0.7)
    )
    old["ppo"] |= {"gamma": 0.7, "noise_weight": 0}
    old["normalize"]["version"] = 1
    old["optimizer"]["critic_first_steps"] = 0
    assert new == old

    edited = eligo.folder / "sweep.yaml"
    edited.write_text(edited.read_text().replace("ppo: {epochs: 1}", ""))
    assert eligo.json(*SWEEP)["sweep_dir"] != folder


def test_without_a_folder_a_resume_finds_the_run_of_its_file_among_newer_ones(eligo, latest):
    (eligo.folder / "runs/traces").rename(eligo.folder / "runs/cartpole-1")
    tuned = ("--set=actor_critic.gamma=0.5", "--set=stop.steps=1")
    assert eligo.json("train", "traces.yaml", *tuned)["run_dir"] == "runs/cartpole-2"
    assert eligo.json("train", "traces.yaml", "--resume")["run_dir"] == "runs/cartpole-1"


def test_a_recurrent_policy_plays(eligo, package):
    path = STORED / "2/recurrent.safetensors"
    assert eligo.json("eval", path)["mean_return"] == 1
    policy = package.Policy(path)
    for observation in ([0, 0, 1, 0, 0], *[[0] * 5] * 6):
        policy(observation)
    assert policy([0, 0, 0, 0, 1]) == 2

"""The job API, through the commands and through grpcurl."""

import base64
import hashlib
import json
import re
import sqlite3
from contextlib import closing
from signal import SIGKILL, SIGTERM

import pytest
from harness import EXAMPLES
from run_folder import contents

ENDLESS = {"stop.steps": 1e15}


def test_a_submitted_job_leaves_the_run_folder_of_train(eligo, cluster):
    cluster.worker()
    job = eligo.job()
    result = eligo.run("submit", job, "--wait")
    job_id = result.stdout.splitlines()[0]
    local = eligo.json("train", job, "--out", "local")
    remote = cluster.status(job_id)
    for key in ("state", "steps", "updates", "episodes", "mean_return", "parameters_sha256"):
        assert remote[key] == local[key]

    eligo.run("download", job_id, "--out", "remote")

    def files(run):
        """An event file is named after the time."""
        return {re.sub(r"(?<=tfevents).*", "", name) for name in contents(eligo.folder / run)}

    def curve(run):
        lines = (eligo.folder / run / "progress.csv").read_text().splitlines()
        return [row[:2] + row[3:] for row in (line.split(",") for line in lines)]

    assert files("remote") == files("local")
    assert curve("remote") == curve("local")
    for name in ("job.yaml", "policy.safetensors", "best.safetensors"):
        assert (eligo.folder / "remote" / name).read_bytes() == (
            eligo.folder / "local" / name
        ).read_bytes()
    assert "is not empty" in eligo.run("download", job_id, "--out", "local", expect=2).stderr


def test_grpcurl_alone_submits_a_job(eligo, cluster):
    cluster.worker()
    health = cluster.grpcurl("grpc.health.v1.Health/Check", {"service": "eligo.v1.JobService"})
    assert json.loads(health.stdout) == {"status": "SERVING"}

    by_hand = {"env": {"builtin": "CartPole-v1"}, "stop": {"steps": 4096}}
    checked = eligo.json("check", "-", input=json.dumps(by_hand))["spec"]
    assert "ppo" in checked
    hashes = set()
    for spec in (by_hand, checked):
        job_id = cluster.call("SubmitJob", {"spec": spec})["job"]["job_id"]
        watched = cluster.grpcurl("eligo.v1.JobService/WatchJob", {"job_id": job_id})
        assert "JOB_STATE_SUCCEEDED" in watched.stdout
        hashes.add(cluster.call("GetJob", {"job_id": job_id})["job"]["parameters_sha256"])
    assert hashes == {eligo.json("train", "-", input=json.dumps(by_hand))["parameters_sha256"]}


def test_a_model_of_real_size_trains_across_two_workers(eligo, cluster):
    fields = {"rollout.shards": 2, "stop.steps": 60}
    cluster.worker(), cluster.worker()
    job_id = cluster.submit(EXAMPLES / "real_size.yaml", fields)
    remote = cluster.wait(job_id)
    assert [worker["applied_gradients"] for worker in cluster.workers().values()] == [30, 30]
    eligo.run("download", job_id, "--out", "run")
    assert eligo.json("train", "run/job.yaml")["parameters_sha256"] == remote["parameters_sha256"]


def test_acknowledged_jobs_and_wishes_outlast_a_kill(eligo, cluster):
    queued, paused, cancelled = (cluster.submit(eligo.job(), {"seed": n}) for n in range(3))
    assert cluster.status(queued)["waiting_reason"] == "no worker is connected"
    assert eligo.json("pause", paused)["state"] == "paused"
    assert eligo.json("cancel", cancelled)["state"] == "cancelled"
    cluster.server.end(SIGKILL)
    cluster.serve().worker()

    assert cluster.wait(queued)["state"] == "succeeded"
    assert [job["state"] for job in eligo.json("jobs")] == ["cancelled", "paused", "succeeded"]
    eligo.run("resume", paused)
    assert cluster.wait(paused)["state"] == "succeeded"


def test_jobs_share_a_worker_and_a_pause_frees_their_slots(eligo, cluster):
    cluster.worker(threads=2)
    job = eligo.job(rollout={"shards": 2})
    first, second, third = (cluster.submit(job, ENDLESS) for _ in range(3))
    for job_id in (first, second):
        cluster.reach(job_id, lambda job: job["updates"] > 0 and job["slots"] == 1)
    assert "other jobs hold every slot" in cluster.status(third)["waiting_reason"]
    assert "other jobs hold every slot" in eligo.run("jobs").stdout
    assert "2/2" in eligo.run("workers").stdout

    paused = eligo.json("pause", first)
    assert paused["state"] == "paused" and paused["checkpoint_update"] == paused["updates"]
    cluster.reach(third, lambda job: job["updates"] > 0)
    eligo.run("cancel", second)
    cluster.reach(third, lambda job: job["slots"] == 2)


def test_a_job_can_be_deleted_only_once_it_is_over(eligo, cluster):
    cluster.worker()
    job_id = cluster.submit(eligo.job(), ENDLESS)
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    assert "cancel it first" in eligo.run("delete", job_id, expect=2).stderr
    eligo.run("cancel", job_id)
    eligo.run("cancel", job_id)
    assert "is over" in eligo.run("resume", job_id, expect=2).stderr
    assert cluster.wait(job_id, expect=1)["state"] == "cancelled"

    eligo.run("delete", job_id)
    assert not list((cluster.state / "jobs").iterdir())
    assert "there is no job" in eligo.run("status", job_id, expect=2).stderr


def test_a_fault_that_only_a_worker_finds_fails_the_job(eligo, cluster):
    worker = cluster.worker()
    result = eligo.run("submit", eligo.job(env={"builtin": "CartPole"}), "--wait", expect=1)
    assert 'did you mean "CartPole-v1"' in result.stderr
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"
    assert worker.end(SIGTERM) == 0


def test_a_job_too_large_for_every_worker_says_what_to_lower(eligo, cluster):
    cluster.worker("--memory", "1MB")
    job_id = cluster.submit(eligo.job(rollout={"envs_per_shard": 4096}))
    status = cluster.reach(job_id, lambda job: "can run it" in job["waiting_reason"])
    assert "lower rollout.envs_per_shard" in status["waiting_reason"]


def test_one_request_id_is_one_job(eligo, cluster):
    def submit(*flags, **options):
        return eligo.run("submit", eligo.job(), "--request-id", "a'b", *flags, **options)

    job_id = submit().stdout
    cluster.server.end(SIGKILL)
    cluster.serve()
    assert submit().stdout == job_id
    assert "has another spec" in submit("--set", "seed=1", expect=2).stderr
    assert len(eligo.json("jobs")) == 1


def test_pages_hold_each_job_once_while_more_arrive(eligo, cluster):
    expected = [cluster.submit(eligo.job()) for _ in range(5)]
    listed, request = [], {"page_size": 2, "page_token": ""}
    for _ in range(3):
        page = cluster.call("ListJobs", request)
        listed += [job["job_id"] for job in page["jobs"]]
        request["page_token"] = page.get("next_page_token")
        cluster.submit(eligo.job())
    assert listed == expected[::-1] and request["page_token"] is None
    assert len(eligo.json("jobs", "--limit", 3)) == 3


def test_a_watch_goes_on_after_a_sequence_number(eligo, cluster):
    cluster.worker()
    job_id = cluster.submit(eligo.job())
    history = cluster.events(job_id)
    states = [event["state"] for event in history if event["event"] == "status"]
    assert states == ["queued", "running", "succeeded"]
    rest = eligo.run("watch", job_id, "--json", "--after", history[9]["sequence"]).stdout
    assert list(map(json.loads, rest.splitlines())) == history[10:]


def test_a_job_starts_from_an_uploaded_policy(eligo, cluster):
    cluster.worker()
    wide = {"mlp": {"hidden": [800, 800]}}  # Over gRPC's usual limit of 4 MB.
    small = {"rollout": {"envs_per_shard": 2}, "stop": {"steps": 32}}
    eligo.run("train", eligo.job(model=wide, **small), "--out", "old")
    start = (eligo.folder / "old" / "policy.safetensors").read_bytes()
    job = eligo.job(model=wide | {"init_from": "old/policy.safetensors"}, **small)

    result = cluster.wait(cluster.submit(job))
    spec = cluster.call("GetJob", {"job_id": result["job_id"]})["spec"]
    assert spec["model"]["init_from"] == hashlib.sha256(start).hexdigest()
    eligo.run("download", result["job_id"], "--out", "new")
    assert (eligo.folder / "new" / "init.safetensors").read_bytes() == start
    assert eligo.json("train", "new/job.yaml")["parameters_sha256"] == result["parameters_sha256"]


def test_an_upload_that_is_no_policy_fails_its_job(eligo, cluster):
    cluster.worker()
    sha256 = cluster.call("UploadFile", {"data": base64.b64encode(b"\xff" * 64).decode()})["sha256"]
    spec = eligo.json("check", eligo.job())["spec"]
    spec["model"]["init_from"] = sha256
    job_id = cluster.call("SubmitJob", {"spec": spec})["job"]["job_id"]
    assert cluster.wait(job_id, expect=1)["error"].startswith("model.init_from: ")


@pytest.mark.parametrize("name", ["../x", "=1+1", "<b>", 'a"b', "'; DROP TABLE jobs; --"])
def test_a_name_stays_text(eligo, cluster, name):
    cluster.worker()
    job = eligo.job()
    job.write_text(json.dumps(json.loads(job.read_text()) | {"name": name}))
    job_id = cluster.wait(cluster.submit(job))["job_id"]
    assert [job["name"] for job in eligo.json("jobs")] == [name]
    assert [path.name for path in (cluster.state / "jobs").iterdir()] == [job_id]


def test_the_queue_refuses_the_job_past_its_limit(eligo, cluster):
    first = cluster.submit(eligo.job())
    cluster.server.end(SIGTERM)
    with closing(sqlite3.connect(cluster.state / "eligo.db")) as database, database:
        ((status, spec),) = database.execute("SELECT status, spec FROM jobs, specs")
        for number in range(2, 10_001):
            job_id = f"{number:012}"
            row = (number, job_id, status.replace(first.encode(), job_id.encode()))
            database.execute("INSERT INTO jobs (number, id, status) VALUES (?, ?, ?)", row)
            database.execute("INSERT INTO specs VALUES (?, ?)", (number, spec))
    cluster.serve()
    assert "limit of 10,000 unfinished jobs" in eligo.run("submit", eligo.job(), expect=2).stderr
    assert len(eligo.json("jobs")) == 10_000
    eligo.run("cancel", first)
    cluster.submit(eligo.job())


def test_a_second_server_is_refused(eligo, cluster):
    same_folder = eligo.run("server", "--state-dir", "state", "--listen", "127.0.0.1:0", expect=2)
    assert "another eligo server is using the state folder" in same_folder.stderr
    ports = ("--listen", cluster.address, "--metrics-listen", "127.0.0.1:0")
    same_port = eligo.run("server", "--state-dir", "other", *ports, expect=2)
    assert f"cannot listen on {cluster.address}; is the port in use" in same_port.stderr
    assert eligo.json("jobs") == []


def test_an_unreachable_coordinator_is_exit_status_3(eligo, cluster):
    cluster.server.end(SIGTERM)
    for words in (["jobs"], ["submit", eligo.job()], ["wait", "x"], ["download", "x", "--out=o"]):
        assert cluster.address in eligo.run(*words, expect=3).stderr
    assert not (eligo.folder / "o").exists()
    assert "write HOST:PORT" in eligo.run("jobs", "--server", "http://localhost", expect=2).stderr

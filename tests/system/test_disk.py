"""A disk that is full, and files that are removed or damaged under eligo."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest
from cluster import Cluster
from harness import PATIENCE, until
from run_folder import checkpoints, contents

ENDLESS = {"stop.steps": 1e15}


@pytest.fixture
def small_disk(eligo):
    """The command under which a program has 10 MB for the folder `state`."""
    (eligo.folder / "state").mkdir()
    script = "mount -t tmpfs -o size=10m tmpfs state && echo mounted && read -r _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd=eligo.folder, **pipes) as sh:
        assert sh.stdout.readline() == b"mounted\n"
        yield ("nsenter", f"--target={sh.pid}", "--user", "--mount", "--preserve-credentials")


def fill(eligo, small_disk):
    words = [*small_disk, "sh", "-c", 'cat /dev/zero >> "$0"', eligo.folder / "state/filler"]
    assert "No space left" in subprocess.run(words, capture_output=True, text=True).stderr


def test_on_a_full_disk_jobs_can_be_stopped_and_deleted_which_frees_it(eligo, small_disk):
    cluster = Cluster(eligo).serve(under=small_disk)
    cluster.worker(threads=2)
    job = eligo.job("small.yaml", stop={"steps": 128})
    done = [cluster.wait(cluster.submit(job))["job_id"] for _ in range(5)]
    running = [cluster.submit(eligo.job(), ENDLESS) for _ in range(2)]
    queued = cluster.submit(eligo.job(), ENDLESS)
    cluster.reach(running[1], lambda job: job["updates"] > 0)
    fill(eligo, small_disk)
    cluster.server.end(SIGKILL)
    fill(eligo, small_disk)
    cluster.serve(under=small_disk)
    fill(eligo, small_disk)

    # The database's files may have room for a few more.
    submits = (eligo.start("submit", job, "--set=execution.device=cuda") for _ in range(200))
    refused = next(submit for submit in submits if submit.wait(PATIENCE) != 0)
    assert refused.returncode == 3 and re.search("No space left|disk is full", refused.log())
    assert eligo.json("pause", queued)["state"] == "paused"
    for job_id in running:
        assert eligo.json("cancel", job_id)["state"] == "cancelled"
    for job_id in done:
        eligo.run("delete", job_id)
    assert cluster.wait(cluster.submit(job))["state"] == "succeeded"


def test_a_stop_that_could_not_save_says_so(eligo, small_disk):
    cluster = Cluster(eligo).serve(under=small_disk)
    cluster.worker()
    job_id = cluster.submit(eligo.job(model={"mlp": {"hidden": [128, 128]}}), ENDLESS)
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    fill(eligo, small_disk)
    assert cluster.server.end(SIGTERM) == 1
    assert job_id in cluster.server.log().partition("not everything was saved")[2]


@pytest.mark.parametrize("removed", ["checkpoints", "checkpoints/*"])
def test_resuming_without_a_checkpoint_does_not_overwrite_the_policy(eligo, removed):
    job, run = eligo.job(), eligo.folder / "run"
    eligo.run("train", job, "--out=run")
    for path in list(run.glob(removed)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents(run)
    assert "init_from" in eligo.run("train", job, "--out=run", "--resume", expect=2).stderr
    assert contents(run) == before


@pytest.mark.parametrize("attempt", range(3))
def test_a_run_whose_folder_is_removed_fails_and_leaves_its_successor_alone(eligo, attempt):
    """The first is nearly always stopped in the middle of a checkpoint."""
    run = eligo.folder / "runs/job-1"
    job = eligo.job(name="job", seed=attempt)
    first = eligo.start("train", job, "--set=stop.steps=1e15", "--set=checkpoint.every_updates=1")
    until(lambda: len(checkpoints(run)) > 1, "checkpoints")
    first.send_signal(SIGSTOP)
    os.waitid(os.P_PID, first.pid, os.WSTOPPED)  # Until each of its threads has stopped.
    shutil.rmtree(run.parent)
    eligo.run("train", job, "--set=seed=7")
    second = contents(run)
    first.send_signal(SIGCONT)
    assert first.wait(PATIENCE) == 1
    assert "was removed or moved" in first.log()
    assert contents(run) == second


@pytest.mark.parametrize("what", ["folder", "database"])
def test_a_server_whose_state_is_removed_takes_no_job(eligo, cluster, what):
    shutil.rmtree(cluster.state) if what == "folder" else (cluster.state / "eligo.db").unlink()
    assert "was removed or moved" in eligo.run("submit", eligo.job(), expect=2).stderr


def test_a_download_fails_if_its_job_is_deleted_meanwhile(eligo, cluster):
    cluster.worker()
    job = eligo.job(model={"mlp": {"hidden": [1000, 1000]}}, stop={"steps": 1})
    job_id = cluster.wait(cluster.submit(job))["job_id"]
    words = ["grpcurl", "-plaintext", "-d", f'{{"job_id": "{job_id}"}}', cluster.address]
    words.append("eligo.v1.JobService/DownloadRun")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as download:
        assert download.stdout.read(1)
        eligo.run("delete", job_id)
        assert b"was deleted during the download" in download.communicate()[1]
        assert download.returncode != 0


@pytest.mark.parametrize("name", ["policy.safetensors", "best.safetensors"])
@pytest.mark.parametrize("kept", [None, 0, 100, -1])
def test_a_download_fails_if_a_policy_is_cut_or_gone(eligo, cluster, name, kept):
    cluster.worker()
    job_id = cluster.wait(cluster.submit(eligo.job()))["job_id"]
    path = cluster.state / "jobs" / job_id / name
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    assert name in eligo.run("download", job_id, "--out=run", expect=2).stderr
    assert contents(eligo.folder / "run") == {}


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE jobs SET status = x'ffffff' WHERE number = 1",
        "UPDATE jobs SET status = x'' WHERE number = 1",
        "UPDATE specs SET spec = x'ffffff' WHERE job = 1",
        "DELETE FROM specs WHERE job = 1",
    ],
)
def test_a_damaged_job_is_named_and_can_be_deleted_and_the_rest_work(eligo, cluster, damage):
    damaged, whole = (cluster.submit(eligo.job()) for _ in range(2))
    cluster.server.end(SIGTERM)
    with closing(sqlite3.connect(cluster.state / "eligo.db")) as database, database:
        database.execute(damage)
    cluster.serve().worker()
    assert cluster.wait(whole)["state"] == "succeeded"
    assert [job["state"] for job in eligo.json("jobs")] == ["succeeded", "failed"]
    assert f"of job {damaged} is damaged" in cluster.status(damaged)["error"]
    eligo.run("delete", damaged)
    assert [job["job_id"] for job in eligo.json("jobs")] == [whole]


@pytest.mark.parametrize("emptied", [True, False])
def test_a_lost_database_beside_jobs_files_is_refused(eligo, cluster, emptied):
    cluster.worker()
    cluster.wait(cluster.submit(eligo.job()))
    cluster.server.end(SIGTERM)
    database = cluster.state / "eligo.db"
    database.write_bytes(b"") if emptied else database.unlink()
    before = contents(cluster.state)
    error = eligo.run("server", "--state-dir=state", "--listen=127.0.0.1:0", expect=2).stderr
    assert "eligo.db is missing or empty" in error
    assert contents(cluster.state) == before

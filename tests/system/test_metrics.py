"""The values that a real server and its workers show to Prometheus."""

import re
import socket
import time
from signal import SIGKILL, SIGTERM
from urllib.parse import urlsplit

import pytest
from cluster import Cluster
from harness import ROOT, until
from monitoring import Scrape, metrics_url, run_tool

METERED = ("--metrics-listen", "127.0.0.1:0")
ENDLESS = {"stop.steps": 1e15}
PHASES = ("environment", "forward", "backward", "aggregation", "waiting", "other")


def test_metrics_agree_with_the_jobs_status_and_history(eligo, cluster):
    worker = cluster.worker(*METERED, threads=2)
    job_id = cluster.submit(eligo.job(rollout={"shards": 2}))
    job = cluster.wait(job_id)
    point = cluster.events(job_id, "progress")[-1]
    server = Scrape(cluster.server)
    expected = {
        "eligo_env_steps_total": job["steps"],
        "eligo_updates_total": job["updates"],
        "eligo_episodes_total": job["episodes"],
        "eligo_update_duration_seconds_count": job["updates"],
        "eligo_update_duration_seconds_sum": job["train_seconds"],
        "eligo_episode_return_mean": job["mean_return"],
        "eligo_episode_length_mean": point["mean_episode_length"],
        "eligo_td_error_mean": point["td_error"],
        "eligo_policy_entropy_mean": point["entropy"],
        "eligo_gradient_norm": point["gradient_norm"],
        "eligo_trace_norm": point["trace_norm"],
        "eligo_gradient_staleness_sum": 0,
        "eligo_recoveries_total": 0,
        "eligo_job_progress_ratio": 1,
        "eligo_job_running": 0,
        "eligo_job_diverged": 0,
    }
    assert {name: server.one(name, job_id=job_id) for name in expected} == pytest.approx(expected)
    assert 0 < server.one("eligo_aggregation_seconds_total") < job["train_seconds"] * 2
    assert (server.one("eligo_workers"), server.one("eligo_slots", state="idle")) == (1, 2)
    parameter_bytes = 4 * 2 * 64 * 64  # The two hidden layers' weights alone.
    sent = server.one("eligo_tensor_bytes_total", direction="sent")
    received = server.one("eligo_tensor_bytes_total", direction="received")
    # The worker applies the updates, so Adam's moments travel too, but not for each update.
    assert 3 * parameter_bytes < sent < received

    own = Scrape(worker)
    assert (own.one("eligo_worker_connected"), own.one("eligo_worker_slots")) == (1, 2)
    for phase in PHASES:
        assert own.one("eligo_worker_phase_seconds_total", job_id=job_id, phase=phase) > 0


def test_promtool_passes_every_metric_and_the_docs_have_it(eligo, cluster):
    worker = cluster.worker(*METERED)
    name = 'a"b\\c} <ü>'
    job_id = cluster.submit(eligo.job(name=name, ppo={}, evaluation={"every_steps": 1}), ENDLESS)
    until(lambda: Scrape(cluster.server).all("eligo_evaluation_return"))
    pages = Scrape(cluster.server), Scrape(worker)
    assert pages[0].one("eligo_job_info", job_id=job_id, name='a\\"b\\\\c} <ü>') == 1
    served = set()
    for page in pages:
        run_tool("promtool", "check", "metrics", input=page.text)
        served |= set(re.findall(r"^# TYPE (eligo_\w+)", page.text, re.MULTILINE))
    documented = set(re.findall(r"`(eligo_\w+)", (ROOT / "docs/metrics.md").read_text()))
    assert served == {name for name in documented if "_gpu_" not in name}


def test_a_slow_environments_time_is_the_environments(eligo, cluster, python):
    (eligo.folder / "slow.py").write_text(
        "import time, gymnasium\n"
        "def make():\n"
        "    nap = lambda reward: time.sleep(0.02) or reward\n"
        "    return gymnasium.wrappers.TransformReward(gymnasium.make('CartPole-v1'), nap)\n"
    )
    worker = cluster.worker(*METERED, "--allow-env", "factory:slow:make")
    job = eligo.job(env={"factory": "slow:make"}, rollout={"envs_per_shard": 1}, stop={"steps": 48})
    status = cluster.wait(cluster.submit(job))
    seconds = Scrape(worker).one("eligo_worker_phase_seconds_total", phase="environment")
    assert 48 * 0.02 <= seconds <= status["train_seconds"]


def test_time_counts_while_a_step_lasts(eligo, cluster, python):
    (eligo.folder / "stuck.py").write_text(
        "import time, probes\n"
        "class Stuck(probes.Plain):\n"
        "    def act(self, action):\n"
        "        return probes.IN_TRIAL or time.sleep(3600)\n"
    )
    worker = cluster.worker(*METERED, "--allow-env", "factory:stuck:Stuck")
    job_id = cluster.submit(eligo.job(env={"factory": "stuck:Stuck"}))

    def seconds():
        return sum(Scrape(worker).all("eligo_worker_phase_seconds_total", phase="environment"))

    until(seconds)
    start = time.monotonic()
    first, second = seconds(), seconds()
    assert 0 < second - first <= time.monotonic() - start
    eligo.run("cancel", job_id)


def test_counters_keep_the_work_that_a_crash_undid(eligo, cluster):
    worker = cluster.worker()
    job_id = cluster.submit(eligo.job(checkpoint={"every_seconds": 3600}), ENDLESS)
    before = cluster.reach(job_id, lambda job: job["steps"] > 0)
    worker.end(SIGKILL)
    assert cluster.reach(job_id, lambda job: job["recoveries"] == 1)["steps"] == 0
    until(lambda: Scrape(cluster.server).all("eligo_recoveries_total") == [1])
    page = Scrape(cluster.server)
    assert page.one("eligo_env_steps_total") >= before["steps"]
    assert page.one("eligo_workers") == 0


def test_stale_gradients_are_counted(eligo, cluster):
    cluster.worker(threads=4)
    job = eligo.job(rollout={"shards": 4}, execution={"max_staleness": 1})
    status = cluster.wait(cluster.submit(job))
    page = Scrape(cluster.server)
    assert page.one("eligo_dropped_gradients_total") == status["dropped_gradients"] > 0
    assert page.one("eligo_gradient_staleness_bucket", le="1") == status["updates"]
    assert page.one("eligo_updates_total") == status["updates"]


@pytest.mark.parametrize(
    ("fields", "sign"),
    [
        ({"optimizer.learning_rate": 1e39}, "training diverged"),
        ({"optimizer.learning_rate": 1e20}, "the actor's output"),
        ({"optimizer.critic_learning_rate": 1e20}, "the TD error"),
    ],
)
def test_each_kind_of_overflow_is_a_divergence(eligo, cluster, fields, sign):
    cluster.worker()
    job = eligo.job(model={"mlp": {"activation": "relu"}}, normalize={"observations": False})
    job_id = cluster.submit(job, fields)
    assert sign in cluster.wait(job_id, expect=1)["error"]
    assert Scrape(cluster.server).one("eligo_job_diverged", job_id=job_id) == 1


def test_jobs_are_counted_through_deletes_and_restarts(eligo, cluster):
    def counts():
        samples = Scrape(cluster.server).samples
        return {labels["state"]: n for name, labels, n in samples if name == "eligo_jobs" and n}

    ids = [cluster.submit(eligo.job()) for _ in range(4)]
    for command, job_id in zip(("pause", "cancel", "cancel"), ids, strict=False):
        eligo.run(command, job_id)
    until(lambda: counts() == {"queued": 1, "paused": 1, "cancelled": 2})
    eligo.run("delete", ids[1])
    assert counts() == {"queued": 1, "paused": 1, "cancelled": 1}
    cluster.server.end(SIGTERM)
    cluster.serve()
    assert counts() == {"queued": 1, "paused": 1, "cancelled": 1}
    assert "job_id" not in Scrape(cluster.server).text


def test_calls_are_counted_by_how_they_end(eligo, cluster):
    eligo.run("jobs")
    eligo.run("status", "nonesuch", expect=2)
    page = Scrape(cluster.server)
    assert page.one("eligo_rpcs_total", method="ListJobs", code="OK") == 1
    assert page.one("eligo_rpcs_total", method="GetJob", code="NOT_FOUND") == 1
    assert sum(page.all("eligo_rpcs_total")) == 2
    assert page.one("eligo_rpc_duration_seconds_sum", method="ListJobs") > 0
    cluster.worker().end(SIGTERM)
    until(lambda: sum(Scrape(cluster.server).all("eligo_rpcs_total", method="Work")) == 1)


def test_a_worker_shows_that_its_coordinator_is_gone(cluster):
    worker = cluster.worker(*METERED)
    cluster.server.end(SIGTERM)
    until(lambda: Scrape(worker).one("eligo_worker_connected") == 0)
    assert worker.end(SIGTERM) == 0


def test_metrics_can_be_off_and_are_on_a_worker(eligo):
    cluster = Cluster(eligo)
    cluster.metrics_address = "off"
    worker = cluster.serve().worker()
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"
    assert "metrics" not in cluster.server.log() + worker.log()


def test_a_silent_caller_holds_up_neither_a_scrape_nor_the_exit(cluster):
    url = urlsplit(metrics_url(cluster.server))
    with socket.create_connection((url.hostname, url.port)):
        assert Scrape(cluster.server).one("eligo_workers") == 0
        assert cluster.server.end(SIGTERM) == 0


@pytest.mark.parametrize(
    "command", [("server", "--state-dir=other", "--listen"), ("worker", "--server")]
)
def test_a_bad_metrics_address_is_refused(eligo, cluster, command):
    taken = urlsplit(metrics_url(cluster.server)).netloc
    causes = {taken: "is the port in use", "9470": "write HOST:PORT", "a,b:0": "write HOST:PORT"}
    for address, cause in causes.items():
        assert (
            cause
            in eligo.run(*command, "127.0.0.1:0", "--metrics-listen", address, expect=2).stderr
        )

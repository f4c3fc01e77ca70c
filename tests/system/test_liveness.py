"""Slow, idle, absent and deadly peers. Waiting times are scaled down by their flags."""

import socket
import subprocess
import threading
import time
from contextlib import suppress
from signal import SIGCONT, SIGSTOP, SIGTERM

from cluster import Cluster
from harness import PATIENCE, until


def test_a_worker_that_idles_or_takes_long_steps_stays_connected(eligo):
    cluster = Cluster(eligo).serve("--worker-timeout-seconds", 2)
    busy = cluster.trick_worker("--delay=6s", "--keepalive=100ms")
    job_id = cluster.submit(eligo.job(stop={"steps": 1}))
    cluster.reach(job_id, lambda job: job["state"] == "running")
    # It pings sixty times meanwhile. By default, gRPC hangs up after the third.
    idle = cluster.worker("--keepalive-seconds", 0.1)

    assert cluster.wait(job_id)["recoveries"] == 0
    assert [worker["worker_id"] for worker in cluster.workers().values()] == [1, 2]
    assert "too_many_pings" not in busy.log() + idle.log()


def test_a_worker_dials_at_a_steady_pace_however_long_the_coordinator_is_away(eligo, cluster):
    cluster.worker()
    cluster.server.end(SIGTERM)
    # With gRPC's growing back-off, the last of these attempts would come after half an hour.
    with socket.create_server(("127.0.0.1", int(cluster.address.split(":")[1]))) as away:
        away.settimeout(10)
        for _ in range(30):
            away.accept()[0].close()
    cluster.serve()
    assert cluster.wait(cluster.submit(eligo.job()))["state"] == "succeeded"


def test_a_worker_that_has_no_coordinator_still_ends_on_sigterm(cluster):
    waiting, stuck = cluster.worker(), cluster.worker("--keepalive-seconds", 0.1)
    cluster.server.send_signal(SIGSTOP)
    assert stuck.end(SIGTERM) == 0
    cluster.server.kill()
    cluster.logged(waiting, "trying again")
    assert waiting.end(SIGTERM) == 0


def test_a_coordinator_that_stood_still_blames_no_worker(eligo):
    cluster = Cluster(eligo).serve("--worker-timeout-seconds", 2)
    cluster.worker()
    job_id = cluster.submit(eligo.job(stop={"steps": 1e15}))
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    cluster.server.send_signal(SIGSTOP)
    time.sleep(3)
    cluster.server.send_signal(SIGCONT)
    updates = cluster.status(job_id)["updates"]
    assert cluster.reach(job_id, lambda job: job["updates"] > updates + 500)["recoveries"] == 0


def test_a_job_that_kills_every_worker_fails_and_the_queue_moves_on(eligo, cluster):
    deadly = cluster.submit(eligo.job(), {"name": "deadly"})
    behind = cluster.submit(eligo.job())
    for _ in range(5):
        assert cluster.trick_worker("--poison=deadly").wait(PATIENCE) == -9
    cluster.trick_worker("--poison=deadly")
    assert "its workers died 5 times" in cluster.wait(deadly, expect=1)["error"]
    assert cluster.wait(behind)["state"] == "succeeded"


def test_an_asynchronous_job_counts_the_gradients_that_come_too_late(eligo, cluster):
    fast, slow = cluster.worker(), cluster.trick_worker("--delay=200ms")
    job = eligo.job(rollout={"shards": 2}, execution={"max_staleness": 1}, stop={"steps": 1e15})
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["dropped_gradients"] >= 3)
    status = eligo.json("cancel", job_id)
    workers = cluster.workers()
    assert status["steps"] == 128 * (status["updates"] + status["dropped_gradients"])
    assert workers[slow.name]["dropped_gradients"] == status["dropped_gradients"]
    assert workers[fast.name]["applied_gradients"] > workers[slow.name]["applied_gradients"]
    assert not status["bit_exact"]


def test_a_watcher_and_a_download_that_read_nothing_hold_up_no_job(eligo, cluster):
    cluster.worker()
    # Its checkpoint is far more than the buffers between the two ends hold.
    job = eligo.job(model={"mlp": {"hidden": [512, 512]}}, stop={"steps": 1e15})
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["updates"] > 0)
    eligo.run("pause", job_id)
    eligo.run("resume", job_id)
    watcher = eligo.start("watch", job_id, "--json")
    until(watcher.out)
    watcher.send_signal(SIGSTOP)
    words = ["grpcurl", "-plaintext", "-d", f'{{"job_id": "{job_id}"}}', cluster.address]
    words.append("eligo.v1.JobService/DownloadRun")
    with subprocess.Popen(words, stdout=subprocess.PIPE) as download:
        assert download.stdout.read(1)
        updates = cluster.status(job_id)["updates"]
        cluster.reach(job_id, lambda job: job["updates"] > updates + 50)
        assert eligo.json("cancel", job_id)["state"] == "cancelled"
        assert download.poll() is None
        watcher.send_signal(SIGCONT)
        assert watcher.wait(PATIENCE) == 1
        assert watcher.json_lines() == cluster.events(job_id, expect=1)
        assert cluster.server.end(SIGTERM) == 0
        download.kill()


def relay(listener, address, marker, cut):
    """Passes two connections on. The first gets no answer to `marker`, and ends at `cut`."""

    def pump(source, sink, passes):
        with suppress(OSError):
            while data := source.recv(65536):
                if passes(data):
                    sink.sendall(data)

    for first in (True, False):
        asked = threading.Event()

        def upward(data, asked=asked, first=first):
            if first and marker in data:
                asked.set()
            return True

        with listener.accept()[0] as client, socket.create_connection(address) as server:
            down = (server, client, lambda _, asked=asked: not asked.is_set())
            threading.Thread(target=pump, args=down, daemon=True).start()
            up = threading.Thread(target=pump, args=(client, server, upward), daemon=True)
            up.start()
            cut.wait() if first else up.join()
            client.shutdown(socket.SHUT_RDWR)


def test_a_submit_whose_answer_is_lost_makes_one_job(eligo, cluster):
    cut = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener, cluster.address.split(":"), b"CartPole", cut)
        threading.Thread(target=relay, args=arguments, daemon=True).start()
        port = listener.getsockname()[1]
        submit = eligo.start("submit", eligo.job(), "--server", f"127.0.0.1:{port}")
        (job,) = until(lambda: eligo.json("jobs"))
        assert submit.poll() is None
        cut.set()
        assert submit.wait(PATIENCE) == 0
    assert submit.out() == job["job_id"] + "\n"
    assert len(eligo.json("jobs")) == 1

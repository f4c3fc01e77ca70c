"""The Python package, installed with pip, against a real server."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest
from cluster import Cluster
from harness import BIN, EXAMPLES, PATIENCE, until
from manual import block
from python_package import copy_sources, pip_install

SHORT = {"env": {"builtin": "CartPole-v1"}, "stop": {"steps": 4096}}
ENDLESS = {"stop.steps": 10**9, "checkpoint.every_updates": 200}


@pytest.fixture
def client(cluster, package):
    with package.Client(cluster.address) as connected:
        yield connected


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_manuals_examples_of_the_client_run(eligo, cluster, package):
    cluster.worker()
    script = block("docs/python.md", "python", "client.submit(")
    script += block("docs/python.md", "python", "client.watch(")
    (eligo.folder / "examples").symlink_to(EXAMPLES)
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=eligo.folder,
        env=eligo.env
        | {"PYTHONPATH": f"{package.__path__[0]}/..", "ELIGO_PROGRAM": str(BIN / "eligo")},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=PATIENCE,
    )
    score, *curve = result.stdout.split("succeeded ")[1].splitlines()
    assert float(score) >= 475 and float(curve[-1].split()[1]) >= 475


def test_it_sees_what_the_command_line_sees(eligo, cluster, client):
    worker = cluster.worker()
    job = client.wait(client.submit(eligo.job(), {"seed": 3}))
    status = cluster.status(job.job_id)
    assert job.state == "succeeded" and job.error is None
    for field in ("steps", "mean_return", "reached_target", "backend", "parameters_sha256"):
        assert getattr(job, field) == status[field]
    trained = eligo.json("train", eligo.job(), "--set", "seed=3")
    assert job.parameters_sha256 == trained["parameters_sha256"]
    assert [(one.name, one.slots) for one in client.workers()] == [(worker.name, 1)]

    events = list(client.watch(job))
    assert [e.sequence for e in events] == [e["sequence"] for e in cluster.events(job.job_id)]
    assert events[-1].status == job
    assert list(client.watch(job.job_id, after=events[2].sequence)) == events[3:]

    run = client.download(job, eligo.folder / "by/python")
    eligo.run("download", job.job_id, "--out", "by/command")
    assert files(run) == files(eligo.folder / "by/command") and (run / "report.html").exists()
    frame = pandas.DataFrame(client.progress(job))
    assert frame.steps.iloc[-1] == job.steps
    pandas.testing.assert_frame_equal(frame, pandas.read_csv(run / "progress.csv"), atol=1e-6)
    with pytest.raises(FileExistsError, match="not empty"):
        client.download(job, run)
    assert files(run) == files(eligo.folder / "by/command")


def test_values_keep_their_types(client):
    options = {"whole": 8, "real": 8.0, "text": "8", "word": "true", "small": 1e-5}
    name = 'a"b: #é🙂'
    as_dict = {"name": name, "seed": np.int64(7), "env": {"gymnasium": "X-v0", "options": options}}
    overrides = {f"env.options.{key}": value for key, value in options.items()}
    specs = [
        client.spec(client.submit(SHORT | as_dict, {"model.mlp.hidden": np.array([8, 4])})),
        client.spec(
            client.submit(
                SHORT | {"env": {"gymnasium": "X-v0"}, "model": {"mlp": {"hidden": (8, 4)}}},
                overrides | {"name": name, "seed": np.int64(7)},
            )
        ),
    ]
    assert specs[0] == specs[1]
    assert (specs[0]["name"], specs[0]["seed"]) == (name, "7")
    assert len({tuple(specs[0]["env"]["options"][key]) for key in ("whole", "real", "text")}) == 3


def test_init_from_is_uploaded_from_beside_the_job_file(eligo, cluster, client):
    eligo.run("train", eligo.job(), "--out", "old")
    path = eligo.job(model={"init_from": "old/policy.safetensors"})
    cluster.worker()
    job = client.wait(client.submit(path))
    assert job.parameters_sha256 == eligo.json("train", path)["parameters_sha256"]
    with pytest.raises(FileNotFoundError, match="missing"):
        client.submit(path, {"model.init_from": "missing"})


def test_a_bad_job_is_named_and_not_queued(eligo, client, package):
    path = eligo.folder / "typo.yaml"
    path.write_text("env: {builtin: CartPole-v1}\nstop: {step: 5}\n")
    with pytest.raises(package.Error, match='typo.yaml:2: .*did you mean "steps"') as raised:
        client.submit(path)
    assert raised.value.code == "INVALID_ARGUMENT"
    with pytest.raises(package.Error, match="gamma"):
        client.submit(SHORT, {"actor_critic.gamma": 2})
    with pytest.raises(package.Error, match="1 MiB"):
        client.submit(SHORT | {"name": "x" * 2**20})
    with pytest.raises(package.Error, match="overrides to 256"):
        client.submit(SHORT, {f"env.options.o{i}": i for i in range(257)})
    with pytest.raises(TypeError, match="cannot hold"):
        client.submit(SHORT | {"seed": {1}})
    assert list(client.jobs()) == []


def test_jobs_are_listed_past_one_page_and_a_repeat_makes_none(client):
    ids = [client.submit(SHORT, request_id=str(i)).job_id for i in range(105)]
    assert client.submit(SHORT, request_id="4").job_id == ids[4]
    assert [job.job_id for job in client.jobs()] == ids[::-1]


def test_a_job_is_controlled(eligo, cluster, client, package):
    job = client.submit(SHORT, ENDLESS)
    assert job.mean_return is None and client.progress(job) == []
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.2)
    assert client.status(job).state == "queued"
    cluster.worker()
    until(lambda: client.progress(job), "progress")
    assert client.pause(job).state == "paused"
    assert client.resume(job).state in ("queued", "running")
    assert client.cancel(job).state == client.wait(job).state == "cancelled"
    client.delete(job)
    for call in (client.status, client.watch, lambda j: client.download(j, eligo.folder / "run")):
        with pytest.raises(package.Error) as raised:
            call(job)
        assert raised.value.code == "NOT_FOUND"
    assert not (eligo.folder / "run").exists()


def test_a_watch_outlasts_a_crash_of_the_server(cluster, client):
    cluster.worker()
    job = client.submit(SHORT, ENDLESS)
    events = client.watch(job)
    seen = [next(events)]
    until(lambda: client.status(job).checkpoint_update > 0, "a checkpoint")
    cluster.server.end(signal.SIGKILL)
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(list, events)
        cluster.serve()
        try:
            cluster.reach(job.job_id, lambda now: now["state"] == "running" and now["recoveries"])
        finally:
            cluster.eligo.run("cancel", job.job_id)
        seen += rest.result(PATIENCE)
    sequences = [event.sequence for event in seen]
    assert sequences == sorted(set(sequences))
    assert {event.sequence for event in client.watch(job)} <= set(sequences)
    assert any(event.recovery for event in seen) and seen[-1].status.state == "cancelled"


def test_a_server_that_stays_away_is_named(cluster, client, package):
    events = client.watch(client.submit(SHORT), patience=0.2)
    cluster.server.end(signal.SIGTERM)
    with pytest.raises(package.Error, match=cluster.address) as raised:
        list(events)
    assert raised.value.code == "UNAVAILABLE"
    with pytest.raises(ValueError, match="HOST:PORT"):
        package.Client(f"http://{cluster.address}")


def test_a_token_and_tls(eligo, package, monkeypatch):
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        + ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        + ["-keyout", "key.pem", "-out", "cert.pem"],
        cwd=eligo.folder,
        check=True,
    )
    (eligo.folder / "token").write_text("sesame\n")
    (eligo.folder / "worker").write_text("other\n")
    flags = ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tls-ca", "cert.pem"]
    flags += ["--worker-token-file", "worker"]
    monkeypatch.setenv(
        "ELIGO_SERVER", Cluster(eligo).serve("--token-file", "token", *flags).address
    )
    monkeypatch.setenv("ELIGO_TOKEN", "sesame\n")
    trust = {"tls_ca": eligo.folder / "cert.pem"}
    tls = trust | {"tls_cert": eligo.folder / "cert.pem", "tls_key": eligo.folder / "key.pem"}
    with package.Client(**tls) as client:
        assert client.submit(SHORT).state == "queued"
    for options, code in [(tls | {"token": "wrong"}, "UNAUTHENTICATED"), (trust, "UNAVAILABLE")]:
        with package.Client(**options) as client, pytest.raises(package.Error) as raised:
            client.workers()
        assert raised.value.code == code


def test_a_source_distribution_installs_without_the_repository(tmp_path):
    source = copy_sources(tmp_path / "repository")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
    subprocess.run(build, cwd=source, check=True, timeout=PATIENCE)
    pip_install(next(tmp_path.glob("*.tar.gz")), tmp_path / "site")
    assert (tmp_path / "site/eligo/py.typed").exists()
    command = [sys.executable, "-c", "import eligo; print(eligo.__file__)"]
    assert str(tmp_path) in subprocess.check_output(command, cwd=tmp_path / "site", text=True)


def test_a_frozen_server_is_noticed_by_its_unanswered_pings(cluster, package, monkeypatch):
    monkeypatch.setattr("eligo._channel.KEEPALIVE_SECONDS", 1)
    with package.Client(cluster.address) as client:
        job = client.submit(SHORT)
        stream = client._channel.receive("WatchJob", 30, job_id=job.job_id)
        next(stream)
        cluster.server.send_signal(signal.SIGSTOP)
        with pytest.raises(package.Error) as lost:
            list(stream)
    assert lost.value.code == "UNAVAILABLE"  # And not the call's own deadline.

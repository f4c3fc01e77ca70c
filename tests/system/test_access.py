"""Who gets in, and what a caller can do to the server."""

import os
import random
import resource
import signal
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
from certificates import identity, make_certificate
from cluster import Cluster

TOKENS = ("--token-file", "client.token", "--worker-token-file", "worker.token")
JOBS = "eligo.v1.JobService"


@pytest.fixture
def guarded(eligo):
    (eligo.folder / "client.token").write_bytes(b"\xef\xbb\xbfclient-secret\r\n")
    (eligo.folder / "worker.token").write_text("worker-secret")
    return Cluster(eligo).serve(*TOKENS)


def test_a_token_must_match_whole(guarded):
    for token in ("worker-secre", "worker-secrets", "client-secret"):
        flags = ["-plaintext", "-H", f"authorization: Bearer {token}"]
        assert (
            "Unauthenticated" in guarded.grpcurl("eligo.v1.WorkerService/Work", flags=flags).stderr
        )


def test_commands_take_tokens_and_nothing_logs_them(eligo, guarded):
    refusals = [
        eligo.run("jobs", expect=3),
        eligo.run("jobs", "--token-file", "worker.token", expect=3),
        eligo.run("worker", "--token-file", "client.token", expect=3),
    ]
    assert all("access denied" in result.stderr for result in refusals)
    worker = guarded.worker("--token-file", "worker.token")
    eligo.env["ELIGO_TOKEN"] = "client-secret"
    done = eligo.run("submit", eligo.job(), "--wait")

    said = [guarded.server.log(), worker.log(), *(result.stderr for result in [done, *refusals])]
    assert not any("secret" in text for text in said)
    stored = [path.read_bytes() for path in guarded.state.rglob("*") if path.is_file()]
    assert not any(b"secret" in data for data in stored)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "or --insecure"),
        (["--listen", "[::]:0", "--token-file", "a"], "or --insecure"),
        (["--token-file", "a", "--worker-token-file", "a"], "tokens are the same"),
        (["--token-file", "blank"], "must hold a token"),
        (["--token-file", ""], "it is empty"),
        (["--token-file", "missing"], "missing"),
        (["--tls-cert", "a", "--tls-key", "a"], "not in the PEM format"),
        (["--listen", "7470"], "write HOST:PORT"),
        (["--worker-timeout-seconds", "nan"], "is not from 0.1"),
    ],
)
def test_a_server_that_is_set_up_wrongly_does_not_start(eligo, flags, cause):
    (eligo.folder / "a").write_text("secret")
    (eligo.folder / "blank").write_text("\n")
    assert cause in eligo.run("server", "--state-dir", "state", *flags, expect=2).stderr
    assert not (eligo.folder / "state").exists()


def test_insecure_lifts_the_need_for_tokens(eligo):
    # This is loopback too, in a form that eligo does not take for it.
    cluster = Cluster(eligo)
    cluster.address = "[::ffff:127.0.0.1]:0"
    eligo.run("server", "--state-dir", "state", "--listen", cluster.address, expect=2)
    cluster.serve("--insecure")
    assert eligo.json("jobs", "--server", "127.0.0.1:" + cluster.address.split(":")[-1]) == []


def test_tokens_go_beyond_loopback_without_tls_only_on_a_private_network(eligo, package):
    (eligo.folder / "client.token").write_text("client-secret")
    (eligo.folder / "worker.token").write_text("worker-secret")
    cluster = Cluster(eligo)
    cluster.address = "[::ffff:127.0.0.1]:0"
    words = ("server", "--state-dir=state", "--listen", cluster.address, *TOKENS)
    assert "or --private-network" in eligo.run(*words, expect=2).stderr
    cluster.serve(*TOKENS, "--private-network")
    for command, token in (("jobs", "client.token"), ("worker", "worker.token")):
        assert "unencrypted" in eligo.run(command, "--token-file", token, expect=2).stderr
    with pytest.raises(ValueError, match="unencrypted"):
        package.Client(cluster.address, token="client-secret")

    with package.Client(cluster.address, token="client-secret", private_network=True) as client:
        assert client.workers() == []
    cluster.worker("--token-file=worker.token", "--private-network")
    eligo.env["ELIGO_PRIVATE_NETWORK"] = "0"
    eligo.run("jobs", "--token-file=client.token", expect=2)
    eligo.env["ELIGO_PRIVATE_NETWORK"] = "1"
    assert eligo.json("jobs", "--token-file=client.token") == []


@contextmanager
def as_another_user(address):
    """Gives an address whose connections reach that one from sockets of user 65534."""

    def pass_on(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.socket())
                os.fchown(far.fileno(), 65534, -1)
                far.connect(("127.0.0.1", int(address.split(":")[1])))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=pass_on, args=ends, daemon=True).start()

    with ExitStack() as sockets, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"--server=127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket to another user")
def test_a_server_without_tokens_serves_only_its_own_user(eligo, cluster):
    with as_another_user(cluster.address) as server:
        for command in ("jobs", "worker"):
            assert "only the user who started it" in eligo.run(command, server, expect=3).stderr
        assert eligo.json("jobs") == []
        cluster.server.end(signal.SIGTERM)
        cluster.serve("--insecure")
        assert eligo.json("jobs", server) == []


@pytest.mark.parametrize("host", ["localhost", "127.0.3.4", "[::1]"])
def test_its_own_user_is_known_at_any_loopback_address(eligo, host):
    cluster = Cluster(eligo)
    cluster.address = f"{host}:0"
    cluster.serve()
    assert eligo.json("jobs") == []


@pytest.fixture
def certificates(eligo):
    """NAME.pem and NAME.key: two authorities, and a server and a member signed by the first."""
    for name in ("ca", "stranger"):
        make_certificate(eligo.folder, name)
    for name in ("server", "member"):
        make_certificate(eligo.folder, name, "IP:127.0.0.1")


def test_a_job_trains_over_tls(eligo, certificates):
    cluster = Cluster(eligo).serve(*identity("server"))
    cluster.worker("--tls-ca", "ca.pem")
    assert eligo.json("submit", eligo.job(), "--wait", "--tls-ca", "ca.pem")["state"] == "succeeded"
    eligo.run("jobs", expect=3)
    eligo.run("jobs", "--tls-ca", "stranger.pem", expect=3)


def test_a_server_with_an_authority_wants_its_certificates(eligo, certificates):
    Cluster(eligo).serve(*identity("server"), "--tls-ca", "ca.pem")
    assert eligo.json("jobs", "--tls-ca", "ca.pem", *identity("member")) == []
    eligo.run("jobs", "--tls-ca", "ca.pem", expect=3)
    eligo.run("jobs", "--tls-ca", "ca.pem", *identity("stranger"), expect=3)


def test_no_request_names_a_path(eligo, cluster):
    eligo.run("train", eligo.job(), "--out", "run")
    for path in ("..", "../../run", str(eligo.folder / "run"), "\0", ""):
        for method in ("GetJob", "WatchJob", "DownloadRun", "ReadLogs", "DeleteJob", "CancelJob"):
            assert "NotFound" in cluster.grpcurl(f"{JOBS}/{method}", {"job_id": path}).stderr
    spec = eligo.json("check", eligo.job())["spec"]
    for path in ("../../run/policy.safetensors", str(eligo.folder / "run/policy.safetensors")):
        spec["model"]["init_from"] = path
        assert "must be the SHA-256" in cluster.grpcurl(f"{JOBS}/SubmitJob", {"spec": spec}).stderr
    assert (eligo.folder / "run" / "policy.safetensors").exists()


def test_requests_past_the_limits_are_refused(eligo, cluster):
    spec = {"env": {"builtin": "CartPole-v1"}, "stop": {"steps": 1}}
    for method, request, cause in [
        ("SubmitJob", {}, "env"),
        ("SubmitJob", {"spec": spec | {"rollout": {"shards": 2**31 - 1}}}, "rollout.shards"),
        ("SubmitJob", {"spec": spec | {"actor_critic": {"gamma": "NaN"}}}, "gamma"),
        ("SubmitJob", {"spec": spec | {"optimizer": {"kind": 77}}}, "optimizer.kind"),
        ("SubmitJob", {"spec": spec | {"name": "x" * 2**21}}, "InvalidArgument"),
        ("SubmitJob", {"spec": spec | {"name": "x" * 2**24}}, "ResourceExhausted"),
        ("SubmitJob", {"spec": spec, "request_id": "x" * 129}, "128 bytes"),
        ("ListJobs", {"page_size": -1}, "page_size"),
        ("ListJobs", {"page_token": "1 OR 1"}, "page_token"),
    ]:
        assert cause in cluster.grpcurl(f"{JOBS}/{method}", request).stderr
    assert eligo.json("jobs") == []


def limit_open_files(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_the_server_raises_its_limit_of_open_files_and_says_what_that_allows(eligo):
    cluster = Cluster(eligo).serve(**limit_open_files(64, 512))
    assert "512 open files allows about 384 workers and clients" in cluster.server.log()
    with ExitStack() as callers:
        for _ in range(384):
            callers.enter_context(socket.create_connection(cluster.address.split(":")))
        cluster.worker()
        assert eligo.json("submit", eligo.job(), "--wait")["state"] == "succeeded"


def test_a_variable_allows_environments_beside_the_flags(eligo, cluster, python):
    def job(name):
        return eligo.job(env={"gymnasium": name}, stop={"steps": 128})

    eligo.env["ELIGO_ALLOW_ENV"] = " plugin:none  gymnasium:CartPole-v?\n"
    cluster.worker("--allow-env=gymnasium:Acrobot-v1")
    for name in ("CartPole-v1", "Acrobot-v1"):
        assert eligo.json("submit", job(name), "--wait")["state"] == "succeeded"
    refused = cluster.submit(job("Pendulum-v1"))
    cluster.reach(refused, lambda status: "--allow-env" in (status.get("waiting_reason") or ""))

    eligo.run("train", job("CartPole-v1"), "--out=run")
    assert eligo.json("eval", "run/policy.safetensors", "--episodes=1")["episodes"] == 1


def test_a_wrong_pattern_in_the_variable_stops_only_those_that_read_it(eligo):
    eligo.env["ELIGO_ALLOW_ENV"] = "plugin:mine CartPole-v1"
    error = eligo.run("worker", expect=2).stderr
    assert "ELIGO_ALLOW_ENV has the pattern CartPole-v1: it must start with gymnasium:" in error
    assert "ELIGO_ALLOW_ENV holds" in eligo.run("worker", "--help").stdout
    assert eligo.json("envs")


def test_a_peer_that_talks_nonsense_harms_no_job(eligo, cluster):
    cluster.worker()
    job_id = cluster.submit(eligo.job(stop={"steps": 1e15}))
    cluster.reach(job_id, lambda job: job["updates"] > 0)

    def hello(**fields):
        return {"message": {"hello": {"protocol_version": 6, "slots": 1} | fields}}

    def forged(request):
        return {"message": {"request": request, "job_id": job_id, "failure": {"kind": "KIND_JOB"}}}

    heartbeat = {"message": {"heartbeat": {}}}
    for frames, logged in [
        ([heartbeat], "must begin with a hello"),
        ([hello(protocol_version=99)], "speaks protocol 99, and the server speaks protocol 6"),
        ([hello(slots=2**31 - 1)], "1 to 4096 threads"),
        ([hello(), heartbeat | {"chunk": {"sizes": [2**62]}}], "pass the limit"),
        ([hello(), heartbeat | {"chunk": {"sizes": [2**63, 2**63]}}], "pass the limit"),
        ([hello(), heartbeat | {"chunk": {"sizes": [1] * 20_000}}], "attachments"),
        ([hello(), heartbeat | {"chunk": {"sizes": [1], "data": "AAAA"}}], "holds more than"),
        ([hello(), {"chunk": {"data": "AAAA"}}], "belongs to no message"),
        ([hello(), {"message": {"job_id": "../x", "printed": {"text": "AAAA"}}}], "is gone"),
        ([hello(name="a\nb\x1b[2J"), *map(forged, range(5000))], "is gone"),
    ]:
        start = len(cluster.server.log())
        cluster.grpcurl("eligo.v1.WorkerService/Work", *frames)
        cluster.logged(cluster.server, f"(?s)^.{{{start}}}.*{logged}")
    assert "\x1b" not in cluster.server.log() and "a\nb" not in cluster.server.log()
    assert not (cluster.state / "x").exists()

    noise = random.Random(0)
    for start in (b"", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"):
        with socket.create_connection(cluster.address.split(":")) as peer, suppress(OSError):
            peer.sendall(start + noise.randbytes(100_000))

    updates = cluster.status(job_id)["updates"]
    assert cluster.reach(job_id, lambda job: job["updates"] > updates)["recoveries"] == 0


def test_a_new_state_folder_is_closed_to_other_users(cluster):
    assert cluster.state.stat().st_mode & 0o777 == 0o700


@pytest.mark.usefixtures("python")
def test_an_environment_does_not_see_the_token(eligo):
    (eligo.folder / "nosy.py").write_text(
        "import os, probes\n"
        "open('seen', 'w').write(' '.join(os.environ.values()))\n"
        "make = probes.Plain\n"
    )
    eligo.env |= {"ELIGO_TOKEN": "the-token", "OTHER": "another-value"}
    eligo.run("train", eligo.job(env={"factory": "nosy:make"}, stop={"steps": 1}))
    seen = (eligo.folder / "seen").read_text()
    assert "another-value" in seen and "the-token" not in seen


@pytest.mark.usefixtures("python")
def test_no_other_user_may_read_a_file_that_holds_a_secret(eligo, cluster, package):
    (eligo.folder / "keyed.py").write_text("import probes\nmake = lambda api_key: probes.Plain()\n")
    env = {"factory": "keyed:make", "options": {"api_key": "sk-4711"}}
    job = eligo.job(env=env, actor_critic={}, stop={"steps": 1})
    eligo.run("train", job, "--out=out/run", umask=0o022)
    eligo.run("sweep", job, "--seeds=1", "--vary=stop.steps=[512,1024]", "--out=out/sweep")
    cluster.worker("--allow-env=factory:keyed:make")
    job_id = cluster.wait(cluster.submit(job))["job_id"]
    eligo.run("download", job_id, "--out=out/fetched")
    with package.Client(cluster.address) as client:
        client.download(job_id, eligo.folder / "out/python")
    files = [path for path in (eligo.folder / "out").rglob("*") if path.is_file()]
    holders = [path for path in files if b"sk-4711" in path.read_bytes()]
    assert {"job.yaml", "best.yaml", "000000000001.ckpt"} <= {path.name for path in holders}
    assert [path for path in holders if path.stat().st_mode & 0o077] == []
    assert (eligo.folder / "out/run/policy.safetensors").stat().st_mode & 0o777 == 0o644

"""The service behind a real nginx, set up as docs/deploy.md shows."""

import re
import socket

import pytest
from certificates import make_certificate
from cluster import Cluster
from harness import free_port, until
from manual import block
from monitoring import tool

BLOCK = block("docs/deploy.md", "nginx", "grpc_pass")
AROUND = """daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path nginx; fastcgi_temp_path nginx; proxy_temp_path nginx;
  scgi_temp_path nginx; uwsgi_temp_path nginx;
  %s
}"""
TLS = ("--tls-ca", "ca.pem")
HINT = "most likely by a proxy.*client_max_body_size 0.*grpc_read_timeout"
# Its weights and moments are over the 1 MiB that nginx lets a call send by default.
LARGE = {"model": {"mlp": {"hidden": [256, 256]}}, "stop": {"steps": 1024}}


def behind_nginx(eligo, text, *flags):
    """A cluster whose commands and workers go through the proxy."""
    cluster = Cluster(eligo).serve(*flags)
    make_certificate(eligo.folder, "ca")
    make_certificate(eligo.folder, "server", "IP:127.0.0.1")
    port = free_port()
    text = text.replace("listen 443", f"listen 127.0.0.1:{port}")
    text = text.replace("127.0.0.1:7470", cluster.address).replace("/etc/eligo/", "")
    (eligo.folder / "nginx.conf").write_text(AROUND % text)
    nginx = eligo.start("-p.", "-estderr", "-cnginx.conf", program=tool("nginx"))

    def listening():
        assert nginx.poll() is None, nginx.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(listening, "nginx")
    eligo.env["ELIGO_SERVER"] = f"127.0.0.1:{port}"
    return cluster


def large_upload(eligo):
    """A job that starts from a policy of over 1 MiB."""
    layers = {"layers": {"shared": [{"linear": {"size": 600}}, "tanh", {"linear": {"size": 600}}]}}
    short = {"stop": {"steps": 16}, "rollout": {"envs_per_shard": 1}}
    eligo.run("train", eligo.job(model=layers, **short), "--out=start")
    assert (eligo.folder / "start/policy.safetensors").stat().st_size > 2**20
    return eligo.job(model=layers | {"init_from": "start/policy.safetensors"}, **short)


def test_jobs_train_through_the_manuals_block(eligo):
    (eligo.folder / "client").write_text("one")
    (eligo.folder / "worker").write_text("two")
    cluster = behind_nginx(eligo, BLOCK, "--token-file=client", "--worker-token-file=worker")
    cluster.worker(*TLS, "--token-file=worker")
    client = (*TLS, "--token-file=client")

    job = eligo.json("submit", eligo.job(**LARGE), "--wait", *client)
    assert (job["state"], job["recoveries"]) == ("succeeded", 0)
    local = eligo.json("train", eligo.job(**LARGE))
    assert job["parameters_sha256"] == local["parameters_sha256"]
    assert eligo.json("submit", large_upload(eligo), "--wait", *client)["state"] == "succeeded"
    assert "access denied" in eligo.run("jobs", *TLS, expect=3).stderr


@pytest.fixture
def default_size(eligo):
    return behind_nginx(eligo, re.sub(r"client_max_body_size.*", "", BLOCK))


def test_a_worker_names_the_proxy_that_limits_its_size(eligo, default_size):
    worker = default_size.worker(*TLS)
    eligo.run("submit", eligo.job(**LARGE), *TLS)
    Cluster.logged(worker, HINT)


def test_a_client_names_the_proxy_that_refuses_its_upload(eligo, default_size):
    assert re.search(HINT, eligo.run("submit", large_upload(eligo), *TLS, expect=2).stderr)


def test_a_worker_names_the_proxy_that_limits_its_time(eligo):
    text = re.sub(r"grpc_read_timeout \w+", "grpc_read_timeout 1s", BLOCK)
    cluster = behind_nginx(eligo, text, "--worker-timeout-seconds=600")
    Cluster.logged(cluster.worker(*TLS), HINT)


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_worker_blames_no_proxy_for_a_server_that_ends(cluster, end):
    worker = cluster.worker()
    getattr(cluster.server, end)()
    Cluster.logged(worker, "trying again")
    assert "proxy" not in worker.log()

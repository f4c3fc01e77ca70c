"""docker-compose.yml's services, with a real Prometheus and the dashboards' own queries."""

import json
import re
import time
from signal import SIGTERM

from certificates import make_certificate
from harness import EXAMPLES, until
from manual import block
from monitoring import DEPLOY
from stack import Stack, users_config


def panels():
    for path in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            if panel["type"] != "row":
                assert panel["targets"], panel["title"]
                yield panel


def test_a_job_shows_on_every_panel(eligo):
    stack = Stack(eligo)
    # The address that Grafana is given.
    source = (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    url = re.search(r"url: (\S+)", source)[1]

    def values(query):
        """Asked with Grafana's variables, of which promtool reads those for proxies as it does."""
        words = ("promtool", "query", "instant", "-o", "json", url, query)
        answer = json.loads(stack.run_in("grafana", *words))
        return [float(each["value"][1]) for each in answer if each["value"][1] != "NaN"]

    def shown(target):
        query = target["expr"].replace("$__rate_interval", "20s").replace("$__range", "15m")
        return values(query.replace("$job_id", sac_id if "sac/" in query else job_id))

    def patiently(condition, what):
        """Meanwhile it repeats the server's health check, as an engine does."""
        until(lambda: (stack.healthy(server) and condition()) or time.sleep(1), what)

    stack.up("tokens")
    token = stack.volume("client-token") / "token"
    first_token = token.read_text()
    assert re.fullmatch("[0-9a-f]{64}", first_token)
    stack.up("tokens")
    assert token.read_text() == first_token

    stack.up("prometheus")
    stack.services["server"]["command"] = ["--always-spread"]  # This job is too quick to share.
    server = stack.up("server")
    workers = [stack.up("worker") for _ in range(stack.services["worker"]["scale"])]
    patiently(lambda: values("eligo_worker_connected") == [1, 1], "both workers to be found")

    connect = ("--server=server:7470", f"--token-file={token}", "--private-network")
    job = (
        EXAMPLES / "pendulum.yaml",
        "--set=ppo={}",
        "--set=rollout.shards=8",
        "--set=stop={steps: 1e12}",
    )
    job_id = stack.run("eligo", "submit", *job, *connect).strip()
    # As with --scale worker=3.
    workers.append(stack.up("worker"))
    working = (
        f'rate(eligo_worker_phase_seconds_total{{job_id="{job_id}", phase="forward"}}[20s]) > 0'
    )
    patiently(lambda: len(values(working)) == 3, "the job to show on all three workers")
    patiently(lambda: values("rate(eligo_updates_total[20s]) > 0"), "the job's updates")
    assert values("eligo_job_workers") == [3]
    sac = ("--set=sac={}", "--set=model={}", "--set=stop={steps: 1e9}", "--set=rollout={shards: 1}")
    sac_id = stack.run("eligo", "submit", job[0], *sac, *connect).strip()
    patiently(lambda: values('eligo_figure{figure="sac/value"}'), "the figures of SAC")

    empty = [each["expr"] for panel in panels() for each in panel["targets"] if not shown(each)]
    assert empty == ["eligo_worker_gpu_memory_used_bytes", "eligo_worker_gpu_memory_size_bytes"]
    alerts = (DEPLOY / "prometheus/alerts.yml").read_text()
    for metric in set(re.findall(r"eligo_\w+", alerts)):
        assert values(metric), metric
    assert values("up") == [1] * 4
    stack.run("eligo", "cancel", sac_id, *connect)

    # As with --scale worker=2, and then `stop server`.
    assert workers.pop().end(SIGTERM) == 0
    status = json.loads(stack.run("eligo", "status", job_id, "--json", *connect))
    assert (status["state"], status["recoveries"]) == ("running", 0)
    assert server.end(SIGTERM) == 0
    until(lambda: not stack.healthy(workers[0]), "the worker to miss its coordinator")

    # Of a dead cluster, the large numbers show only what its job had reached.
    stats = {panel["title"]: panel["targets"][0] for panel in panels() if panel["type"] == "stat"}
    assert all(target["instant"] and not target["range"] for target in stats.values())
    until(lambda: shown(stats["Steps a second"]) == [0] or time.sleep(1), "the rate to fall")
    assert {title for title, target in stats.items() if shown(target)} == {
        *("Steps a second", "Alerts"),
        *("Job", "Mean return", "Progress", "Recoveries"),
    }


def test_the_manuals_tls_override_trains_the_readmes_job(eligo, python):
    tls = eligo.folder / "tls"
    tls.mkdir()
    make_certificate(tls, "ca")
    # The address stands for localhost in the second container.
    make_certificate(tls, "server", "DNS:server,IP:127.0.1.2")
    override = block("docs/deploy.md", "yaml", "--tls-cert")
    stack = Stack(eligo, users_config(eligo.folder, override=override)["services"])
    for service in ("tokens", "server", "worker"):
        stack.up(service)

    job = eligo.folder / "job.yaml"
    job.write_text(block("README.md", "yaml", "gymnasium: CartPole-v1"))
    words = ("eligo", "submit", str(job), "--set=stop.steps=4096", "--wait", "--json")
    words += (
        "--server=server:7470",
        "--tls-ca=/tls/ca.pem",
        "--token-file=/run/eligo/client/token",
    )
    assert json.loads(stack.run_in("server", *words))["state"] == "succeeded"

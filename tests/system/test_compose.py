"""docker-compose.yml's services, with a real Prometheus and the dashboards' own queries."""

import json
import re
import time
from signal import SIGTERM

from harness import EXAMPLES, until
from monitoring import DEPLOY
from stack import Stack


def panel_queries():
    for path in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            if panel["type"] != "row":
                assert panel["targets"], panel["title"]
                yield from (target["expr"] for target in panel["targets"])


def test_a_job_shows_on_every_panel(eligo):
    stack = Stack(eligo)
    # The address that Grafana is given.
    source = (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    url = re.search(r"url: (\S+)", source)[1]

    def values(query):
        answer = json.loads(stack.run("promtool", "query", "instant", "-o", "json", url, query))
        return [float(each["value"][1]) for each in answer if each["value"][1] != "NaN"]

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
    server = stack.up("server")
    workers = [stack.up("worker") for _ in range(stack.services["worker"]["scale"])]
    patiently(lambda: values("eligo_worker_connected") == [1, 1], "both workers to be found")

    connect = ("--server=server:7470", f"--token-file={token}")
    job = (EXAMPLES / "pendulum.yaml", "--set=rollout.shards=8", "--set=stop={steps: 1e12}")
    job_id = stack.run("eligo", "submit", *job, *connect).strip()
    # As with --scale worker=3.
    workers.append(stack.up("worker"))
    working = (
        f'rate(eligo_worker_phase_seconds_total{{job_id="{job_id}", phase="forward"}}[20s]) > 0'
    )
    patiently(lambda: len(values(working)) == 3, "the job to show on all three workers")
    patiently(lambda: values("rate(eligo_updates_total[20s]) > 0"), "the job's updates")
    assert values("eligo_job_workers") == [3]

    empty = [
        query
        for query in panel_queries()
        if not values(query.replace("$__rate_interval", "20s").replace("$job_id", job_id))
    ]
    assert empty == ["eligo_worker_gpu_memory_used_bytes", "eligo_worker_gpu_memory_size_bytes"]
    alerts = (DEPLOY / "prometheus/alerts.yml").read_text()
    for metric in set(re.findall(r"eligo_\w+", alerts)):
        assert values(metric), metric
    assert values("up") == [1] * 4

    # As with --scale worker=2, and then `stop server`.
    assert workers.pop().end(SIGTERM) == 0
    status = json.loads(stack.run("eligo", "status", job_id, "--json", *connect))
    assert (status["state"], status["recoveries"]) == ("running", 0)
    assert server.end(SIGTERM) == 0
    until(lambda: not stack.healthy(workers[0]), "the worker to miss its coordinator")

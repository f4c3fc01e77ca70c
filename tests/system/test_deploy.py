"""What can be said of deploy/ and docker-compose.yml without starting them."""

import json
import os
import re

import pytest
from harness import ROOT
from monitoring import DEPLOY, run_tool
from stack import compose_config

PROMETHEUS = DEPLOY / "prometheus"


@pytest.fixture(scope="module")
def services():
    return compose_config("--profile", "gpu")["services"]


@pytest.fixture(scope="module")
def pods():
    """The pod of each workload that `kubectl kustomize` gives."""
    text = run_tool("kubectl", "kustomize", DEPLOY / "kubernetes")
    as_json = ("patch", "--local", "--filename=-", "--type=json", "--patch=[]", "--output=json")
    text = run_tool("kubectl", *as_json, input=text, env={"KUBECONFIG": os.devnull})
    objects = json.loads("[" + text.replace("\n}\n{", "\n},{") + "]")
    return {
        (each["kind"], each["metadata"]["name"]): each["spec"]["template"]["spec"]
        for each in objects
        if "template" in each["spec"]
    }


def test_promtool_passes_the_configuration_and_the_alerts(tmp_path):
    assert "rules found" in run_tool("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    run_tool("promtool", "test", "rules", PROMETHEUS / "alerts_test.yml", env={"TMPDIR": tmp_path})


def test_every_alert_fires_in_a_test_and_is_explained():
    alerts = set(re.findall(r"alert: (\w+)", (PROMETHEUS / "alerts.yml").read_text()))
    tests = (PROMETHEUS / "alerts_test.yml").read_text()
    assert set(re.findall(r"alertname: (\w+)\s+exp_alerts:", tests)) == alerts
    assert set(re.findall(r"`(Eligo\w+)`", (ROOT / "docs/operations.md").read_text())) == alerts


def test_services_are_pinned_checked_restarted_and_on_loopback(services):
    for name, service in services.items():
        assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert name == "tokens" or (service["healthcheck"] and service["restart"] != "no")
        for mount in service["volumes"]:
            assert mount["type"] == "volume" or os.path.isdir(mount["source"])


def test_only_the_server_has_the_client_token(services):
    holders = {
        name
        for name, service in services.items()
        if any(mount["source"] == "client-token" for mount in service["volumes"])
    }
    assert holders == {"tokens", "server"}


def test_gpu_workers_are_a_profile_with_what_nccl_needs(services):
    assert "gpu-worker" not in compose_config()["services"]
    assert int(services["gpu-worker"]["shm_size"]) >= 2**30
    assert services["gpu-worker"]["ulimits"]["memlock"] == {"soft": -1, "hard": -1}


def test_pods_have_probes_and_time_to_drain(pods):
    workloads = {("StatefulSet", "server"), ("Deployment", "worker"), ("Deployment", "gpu-worker")}
    assert set(pods) == workloads
    for pod in pods.values():
        (container,) = pod["containers"]
        assert container["readinessProbe"] and container["livenessProbe"]
        assert pod["terminationGracePeriodSeconds"] > 20
        assert pod["securityContext"]["runAsNonRoot"]


def test_containers_use_flags_that_exist(eligo, pods, services):
    commands = [pod["containers"][0]["args"] for pod in pods.values()]
    commands += [services[name]["entrypoint"][1:] for name in ("server", "worker", "gpu-worker")]
    for command, *flags in commands:
        known = set(re.findall(r"--[\w-]+", eligo.run(command, "--help").stdout))
        assert {flag.split("=")[0] for flag in flags} <= known


def test_images_and_the_package_have_the_programs_version(eligo, pods, services):
    version = re.match(r"eligo ([\d.]+)", eligo.run("--version").stdout)[1]
    images = {pod["containers"][0]["image"] for pod in pods.values()}
    images |= {services[name]["image"] for name in ("server", "worker", "gpu-worker")}
    assert images == {f"eligo:{version}", f"eligo:{version}-cuda"}
    assert f"version: {version}\n" in (DEPLOY / "conda/recipe.yaml").read_text()

"""What can be said of deploy/ and docker-compose.yml without starting them."""

import fnmatch
import os
import re
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import gymnasium
import pytest
from certificates import identity, make_certificate
from cluster import Cluster
from harness import ROOT
from manifests import manuals_overlay, pods_of
from manual import block, blocks
from monitoring import DEPLOY, metrics_url, run_tool
from stack import compose_config, users_config

PROMETHEUS = DEPLOY / "prometheus"


@pytest.fixture(scope="module")
def services():
    return compose_config("--profile", "gpu")["services"]


@pytest.fixture(scope="module")
def pods():
    return pods_of(DEPLOY / "kubernetes")


def variables(pod):
    return {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}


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


def test_eligos_services_name_their_platform(services):
    ours = [service for service in services.values() if service["image"].startswith("eligo:")]
    assert [service["platform"] for service in ours] == ["linux/amd64"] * 4


def test_an_init_runs_in_each_of_eligos_containers(services, pods):
    ours = [service for service in services.values() if service["image"].startswith("eligo:")]
    assert [service["init"] for service in ours] == [True] * 4
    # A `command` would replace the image's entry point. test_image.py shows that it reaps.
    assert [name for name, pod in pods.items() if "command" in pod["containers"][0]] == []


def test_grafana_gets_each_provisioning_folder_and_keeps_its_others(services):
    inside = Path("/etc/grafana/provisioning")
    mounts = {Path(each["target"]): Path(each["source"]) for each in services["grafana"]["volumes"]}
    assert [target for target in mounts if inside.is_relative_to(target)] == []
    ours = {inside / path.name: path for path in (DEPLOY / "grafana/provisioning").iterdir()}
    assert {target: mounts[target] for target in mounts if target.parent == inside} == ours


def test_workers_allow_gymnasiums_own_tasks_and_no_import(services, pods):
    patterns = services["worker"]["environment"]["ELIGO_ALLOW_ENV"].split()

    def allowed(name):
        return any(fnmatch.fnmatchcase(f"gymnasium:{name}", pattern) for pattern in patterns)

    families = re.compile(r"gymnasium\.envs\.(classic_control|toy_text|box2d|mujoco)\.")
    own = [
        name for name, spec in gymnasium.registry.items() if families.match(str(spec.entry_point))
    ]
    assert "Hopper-v5" in own and [name for name in own if not allowed(name)] == []
    assert not any(map(allowed, ["os:CartPole-v1", "CartPole-v1:x", "Ant.x:Ant-v5", "Mine-v0"]))

    assert services["gpu-worker"]["environment"]["ELIGO_ALLOW_ENV"].split() == patterns
    for name in ("worker", "gpu-worker"):
        assert variables(pods["Deployment", name])["ELIGO_ALLOW_ENV"].split() == patterns


def test_no_command_of_the_manual_has_settings_that_the_next_would_undo():
    pages = ["README.md", *(ROOT / "docs").glob("*.md")]
    lines = [line for page in pages for text in blocks(page, "sh") for line in text.splitlines()]
    commands = [line for line in lines if "docker compose" in line]
    passing = re.compile(r"--scale|--profile|--env-file|\w=\S+ docker compose| run (?!--rm)")
    assert commands and list(filter(passing.search, commands)) == []


def test_the_manuals_settings_and_overrides_hold_together(tmp_path, services):
    def yaml(holding):
        return block("docs/deploy.md", "yaml", holding)

    def under_services(text):
        return text.split("services:\n")[1]

    dotenv = "".join(blocks("docs/deploy.md", "ini"))
    # In one file, as the manual says to join them.
    override = yaml("--tls-cert")
    override += under_services(yaml("gpu-worker-1")) + "    <<: *tls\n"
    override = override.replace("  worker:\n", under_services(yaml("eligo-mine")))
    mine = users_config(tmp_path, dotenv, override)["services"]

    assert (mine["worker"]["scale"], mine["worker"]["image"]) == (8, "eligo-mine:1")
    assert "--threads=4" in mine["worker"]["entrypoint"]
    shipped = services["worker"]["environment"]["ELIGO_ALLOW_ENV"].split()
    for name in ("worker", "gpu-worker", "gpu-worker-1"):
        worker = mine[name]
        assert (worker["restart"], worker["command"]) == ("unless-stopped", ["--tls-ca=/ca.pem"])
        assert {mount["target"] for mount in worker["volumes"]} == {"/run/eligo/worker", "/ca.pem"}
        assert worker["environment"]["ELIGO_ALLOW_ENV"].split() == [*shipped, "factory:corridor:*"]
    for number, name in enumerate(["gpu-worker", "gpu-worker-1"]):
        (device,) = mine[name]["deploy"]["resources"]["reservations"]["devices"]
        assert device["device_ids"] == [str(number)]
    assert mine["gpu-worker-1"]["networks"]["default"]["aliases"] == ["gpu-worker"]
    assert "build" not in mine["gpu-worker-1"]

    mounts = [mount for service in mine.values() for mount in service["volumes"]]
    assert {mount["bind"].get("selinux") for mount in mounts if mount["type"] == "bind"} == {"z"}


def test_a_checkout_on_windows_has_the_same_bytes(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    for folder in ("deploy", "tools", "tests/system/stored"):
        shutil.copytree(ROOT / folder, source / folder)
    shutil.copy(ROOT / ".gitattributes", source)
    files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    for words in (["init"], ["add", "."], ["checkout-index", "--all", f"--prefix={copy}/"]):
        subprocess.run(["git", "-c", "core.autocrlf=true", *words], cwd=source, check=True)
    assert [
        path for path in files if (copy / path).read_bytes() != (ROOT / path).read_bytes()
    ] == []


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


def test_the_servers_probes_pass_with_tls(eligo, pods):
    make_certificate(eligo.folder, "ca")
    make_certificate(eligo.folder, "server", "IP:127.0.0.1")
    cluster = Cluster(eligo).serve(*identity("server"), "--tls-ca=ca.pem")
    ports = {"grpc": int(cluster.address.split(":")[1])}
    ports["metrics"] = urlsplit(metrics_url(cluster.server)).port
    (container,) = pods["StatefulSet", "server"]["containers"]
    assert {port["name"] for port in container["ports"]} == set(ports)

    for probe in (container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")):
        action = probe.get("tcpSocket") or probe["httpGet"]
        with closing(HTTPConnection("127.0.0.1", ports[action["port"]])) as connection:
            connection.connect()
            if "httpGet" in probe:
                connection.request("GET", action["path"])
                assert connection.getresponse().status == 200


def test_the_gpu_overlay_has_room_for_a_gpus_job_and_finds_gkes_driver(eligo, tmp_path):
    pods = pods_of(manuals_overlay(tmp_path, "kubernetes-gpu"))
    (server,) = pods["StatefulSet", "server"]["containers"]
    memory = int(server["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    job = eligo.json("check", eligo.job(rollout={"envs_per_shard": 131_072}))
    assert 2**31 / 3 < job["checkpoint_bytes"] < memory / 3
    gpu = pods["Deployment", "gpu-worker"]
    assert variables(gpu)["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"
    assert gpu["containers"][0]["image"].startswith("registry.example/eligo:")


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

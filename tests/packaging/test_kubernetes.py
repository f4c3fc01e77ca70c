"""The manifests, in a server-side dry run against a real kube-apiserver that has no nodes."""

import json
import os
import subprocess

import pytest
from certificates import make_certificate
from harness import PATIENCE, Eligo, free_port, until
from manifests import manuals_overlay
from monitoring import DEPLOY, tool

DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
BASES = ["kubernetes", "kubernetes-gpu"]


def start_api_server(eligo):
    """Returns the flags that kubectl reaches it with."""
    make_certificate(eligo.folder, "ca")
    make_certificate(eligo.folder, "server", "IP:127.0.0.1")
    (eligo.folder / "tokens.csv").write_text("secret,admin,admin,system:masters\n")
    store, peers, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    eligo.start(
        "--data-dir=etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
        program=tool("etcd"),
    )
    eligo.start(
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--tls-cert-file=server.pem",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=test",
        "--service-account-key-file=ca.pem",
        "--service-account-signing-key-file=ca.key",
        "--allow-privileged",
        program=tool("kube-apiserver"),
    )
    authority = f"--certificate-authority={eligo.folder}/ca.pem"
    return f"--server=https://127.0.0.1:{port}", authority, "--token=secret"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """For a cluster whose namespace `eligo` warns of all that the `restricted` level forbids."""
    eligo = Eligo(tmp_path_factory.mktemp("cluster"))

    def run(*words, **options):
        return subprocess.run(
            [tool("kubectl"), *connect, *words],
            env={"KUBECONFIG": os.devnull, "HOME": eligo.folder},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            **options,
        )

    def ready():
        for process in eligo.processes:
            assert process.poll() is None, process.log()
        return run("get", "--raw=/readyz").returncode == 0

    try:
        connect = start_api_server(eligo)
        until(ready, "the API server")
        run("create", "namespace", "eligo", check=True)
        run("label", "namespace", "eligo", "pod-security.kubernetes.io/warn=restricted", check=True)
        # A cluster's controllers would make it.
        run("create", "serviceaccount", "default", "--namespace=eligo", check=True)
        yield run
    finally:
        eligo.stop_all()


def check_passes(kubectl, folder):
    result = kubectl(*DRY_RUN, "--kustomize", folder)
    assert (result.returncode, result.stderr) == (0, "")
    for name in ("statefulset.apps/server", "deployment.apps/worker", "deployment.apps/gpu-worker"):
        assert f"{name} " in result.stdout


@pytest.mark.parametrize("base", BASES)
def test_the_manifests_and_the_manuals_overlay_are_restricted(kubectl, base, tmp_path):
    check_passes(kubectl, DEPLOY / base)
    check_passes(kubectl, manuals_overlay(tmp_path, base))


def test_the_gpu_overlay_can_replace_a_running_base(kubectl):
    kubectl("apply", "--kustomize", DEPLOY / "kubernetes", check=True)
    try:
        check_passes(kubectl, DEPLOY / "kubernetes-gpu")
    finally:
        kubectl("delete", "--wait=false", "--kustomize", DEPLOY / "kubernetes", check=True)


def test_a_privileged_pod_fails_the_same_check(kubectl):
    container = {"name": "any", "image": "any", "securityContext": {"privileged": True}}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}}
    pod["metadata"] = {"name": "privileged", "namespace": "eligo"}
    result = kubectl(*DRY_RUN, "--filename=-", input=json.dumps(pod))
    assert result.returncode == 1
    assert 'would violate PodSecurity "restricted:latest": privileged' in result.stderr


def test_the_manifests_fail_it_without_their_confinement(kubectl, tmp_path):
    overlay = manuals_overlay(tmp_path, "kubernetes-gpu")
    path = tmp_path / "deploy/kubernetes/confined.yaml"
    path.write_text(path.read_text().replace("runAsNonRoot: true", "runAsNonRoot: false"))
    result = kubectl(*DRY_RUN, "--kustomize", overlay)
    assert result.returncode == 1 and "runAsNonRoot != true" in result.stderr

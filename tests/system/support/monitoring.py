"""Reads metrics, and finds the programs that deploy/ is checked with."""

import functools
import re
import subprocess
import urllib.request

from cluster import Cluster
from harness import PATIENCE, ROOT

DEPLOY = ROOT / "deploy"


@functools.cache
def tool(name):
    """Installs it if need be. Prometheus and nginx are the PATH's or else Debian's."""
    if name.startswith("prom"):
        find = 'command -v "$0" || echo "$(debian_package prometheus)/usr/bin/$0"'
    elif name == "nginx":
        find = 'command -v "$0" || echo "$(debian_package nginx)/usr/sbin/$0"'
    elif name in ("etcd", "kube-apiserver"):
        find = 'echo "$(environment kubernetes)/bin/$0"'
    else:
        find = 'echo "$(environment deploy)/bin/$0"'
    words = ["bash", "-c", f"source tools/toolchain.sh; source tools/debian.sh; {find}", name]
    return subprocess.check_output(words, cwd=ROOT, text=True).strip()


def run_tool(name, *words, **options):
    """What the program printed. It must succeed."""
    result = subprocess.run(
        [tool(name), *words], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def metrics_url(process):
    return Cluster.logged(process, r"metrics are at (\S+)\n")[1]


class Scrape:
    """One answer of a server's or a worker's /metrics."""

    def __init__(self, process):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(metrics_url(process), timeout=PATIENCE) as response:
            self.text = response.read().decode()
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(.*) (\S+)$", self.text, re.MULTILINE)
        ]

    def all(self, metric, /, **labels):
        return [
            value
            for name, have, value in self.samples
            if name == metric and labels.items() <= have.items()
        ]

    def one(self, metric, /, **labels):
        (value,) = self.all(metric, **labels)
        return value

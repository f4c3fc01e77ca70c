"""Runs the services of docker-compose.yml as local processes, without a Docker engine.

They share a network namespace that has only loopback, and a name server for the services' names.
Their commands and environments are those of `docker compose config`, with two changes: a mount's
path becomes that of a folder here, and 0.0.0.0 or localhost becomes the container's own address.
Each also has the variables that Compose adds for a user with an HTTP proxy, which never answers.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cluster import Cluster
from harness import BIN, PATIENCE, ROOT, until
from monitoring import DEPLOY, run_tool, tool

PROXY = {
    spelling: "http://127.0.0.1:3128"
    for name in ("http_proxy", "https_proxy")
    for spelling in (name, name.upper())
}


def compose_config(*flags):
    words = ("--file", ROOT / "docker-compose.yml", "--env-file", os.devnull, *flags)
    return json.loads(run_tool("docker-compose", *words, "config", "--format=json", env={}))


def users_config(folder, dotenv="", override="services: {}"):
    """The configuration of a checkout in that folder, with a user's two files."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(dotenv)
    (folder / "docker-compose.override.yml").write_text(override)
    return json.loads(run_tool("docker-compose", "config", "--format=json", cwd=folder, env={}))


def program(name):
    """What stands for an image's program. deploy/docker/build.sh gives the scripts these names."""
    if name.startswith("eligo-"):
        return DEPLOY / "docker" / f"{name.removeprefix('eligo-')}.sh"
    return BIN / name if name == "eligo" else tool(name)


def replace(places, words):
    pattern = "(" + "|".join(map(re.escape, places)) + ")(?=$|[/:])"
    return [re.sub(pattern, lambda match: str(places[match[0]]), word) for word in words]


class Stack:
    NAMESPACES = ("user", "net", "mount")

    def __init__(self, eligo, services=None):
        self.eligo = eligo
        self.services = services or compose_config()["services"]
        self.addresses = {}
        self._publish()
        script = Path(__file__).with_name("stack_network.py")
        spaces = [f"--{name}" for name in self.NAMESPACES]
        as_root = ["--map-root-user"] if "user" in self.NAMESPACES else []
        words = (*spaces, *as_root, sys.executable, script, eligo.folder)
        network = eligo.start("unshare", *words, program="/usr/bin/env")
        Cluster.logged(network, "ready")
        self.inside = ["nsenter", f"--target={network.pid}", *spaces, "--preserve-credentials"]

    def _publish(self):
        part = self.eligo.folder / "names.part"
        part.write_text(json.dumps(self.addresses))
        part.rename(part.with_suffix(".json"))

    def volume(self, name):
        path = self.eligo.folder / "volumes" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def variables(self, name):
        variables = PROXY | self.services[name].get("environment", {})
        return [f"{key}={value}" for key, value in variables.items()]

    def _launcher(self, name, words):
        """The command that runs these words as a container of the service would."""
        places = {
            mount["target"]: mount["source"]
            if mount["type"] == "bind"
            else self.volume(mount["source"])
            for mount in self.services[name]["volumes"]
        }
        return ["env", *self.variables(name), program(words[0]), *replace(places, words[1:])]

    def _command(self, name, address, words):
        words = replace({"0.0.0.0": address, "localhost": address}, words)
        return [*self.inside, *self._launcher(name, words)]

    def up(self, name):
        """Starts one more container of a service, and waits until it is healthy or has ended."""
        service = self.services[name]
        assert set(service.get("depends_on", [])) <= set(self.addresses)
        address = f"127.0.1.{1 + sum(map(len, self.addresses.values()))}"
        self.addresses.setdefault(name, []).append(address)
        self._publish()
        # Prometheus's image has the program as its entry point.
        words = (service.get("entrypoint") or [name]) + (service.get("command") or [])
        process = self.eligo.start(*self._command(name, address, words), program="/usr/bin/env")
        process.service, process.address = name, address
        if "healthcheck" in service:
            until(lambda: self.healthy(process), f"{name} to be healthy")
        else:
            assert process.wait(PATIENCE) == 0, process.log()
        return process

    def healthy(self, process):
        assert process.poll() is None, process.log()
        _, *words = self.services[process.service]["healthcheck"]["test"]
        command = self._command(process.service, process.address, words)
        return subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode == 0

    def run(self, name, *words):
        """The output of a program on the stack's network."""
        command = [*self.inside, program(name), *words]
        return subprocess.check_output(command, env=self.eligo.env, text=True, timeout=PATIENCE)

    def run_in(self, name, *words):
        """The same with a service's variables and mounts, as by `docker compose run`."""
        command = [*self.inside, *self._launcher(name, words)]
        return subprocess.check_output(command, env=self.eligo.env, text=True, timeout=PATIENCE)

"""`cmake --install`. tests/packaging has the image, the conda package and a fresh clone."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT, SANITIZED
from installed import check_trains

TOOLCHAIN = Path((BIN.parent / ".configured").read_text().strip().removeprefix(f"{ROOT} "))
CMAKE = TOOLCHAIN / "bin/cmake"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved since."""
    base = tmp_path_factory.mktemp("install")
    subprocess.run([CMAKE, "--install", BIN.parent, "--prefix", base / "first"], check=True)
    return (base / "first").rename(base / "moved here")


def build(source, folder, *prefixes):
    tools = TOOLCHAIN / "bin"
    options = [
        f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}",
        f"-DCMAKE_CXX_COMPILER={tools}/x86_64-conda-linux-gnu-g++",
        f"-DCMAKE_MAKE_PROGRAM={tools}/ninja",
        "-DCMAKE_CXX_FLAGS=-DNDEBUG",
    ]
    subprocess.run([CMAKE, "-S", source, "-B", folder, "-GNinja", *options], check=True)
    subprocess.run([CMAKE, "--build", folder], check=True)


def test_a_moved_tree_trains(prefix, tmp_path):
    check_trains([prefix / "bin/eligo"], prefix, tmp_path)


def test_the_tree_does_not_lead_back_to_the_checkout(prefix):
    for path in prefix.glob("lib/cmake/eligo/*"):
        assert str(ROOT) not in path.read_text() and str(TOOLCHAIN) not in path.read_text()
    readelf = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-readelf"
    for path in (prefix / "bin/eligo", *prefix.glob("lib/eligo/*")):
        dynamic = subprocess.check_output([readelf, "--dynamic", path], text=True)
        assert "$ORIGIN" in dynamic and str(ROOT) not in dynamic
        assert "" not in re.search(r"path: \[(.*)\]", dynamic)[1].split(":")


def test_the_headers_are_those_that_are_promised(prefix):
    base = prefix / "include/eligo"
    generated = {f"v1/{name}.pb.h" for name in ("job", "model", "rule", "status")}
    headers = {str(path.relative_to(base)) for path in base.rglob("*.h")}
    assert headers == {"client.h", "endpoint.h", "plugin.h"} | generated


@pytest.mark.skipif(SANITIZED, reason="the example is built without sanitizers")
def test_the_example_client_builds_and_runs_a_job(prefix, eligo, cluster):
    build(prefix / "share/eligo/examples/client", eligo.folder / "build", prefix, TOOLCHAIN)
    cluster.worker()
    words = [eligo.folder / "build/submit", cluster.address, eligo.folder / "run"]
    assert subprocess.check_output(words, text=True).startswith("20480 steps")
    assert eligo.json("eval", "run/policy.safetensors", "--episodes", 2)["episodes"] == 2


def test_a_plugin_needs_no_other_package(prefix, eligo):
    example = prefix / "share/eligo/examples/plugin"
    (eligo.folder / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.16)
        project(catch CXX)
        set(CMAKE_DISABLE_FIND_PACKAGE_Protobuf ON)
        find_package(eligo 0.1 REQUIRED COMPONENTS plugin)
        add_library(catch MODULE "{example}/catch.cc")
        target_link_libraries(catch PRIVATE eligo::plugin)"""
    )
    build(eligo.folder, eligo.folder / "build", prefix)
    job = (example / "catch.yaml", "--set", "stop={steps: 1024}", "--plugin-dir", "build")
    assert eligo.json("train", *job)["steps"] == 1024


def test_every_command_has_an_example_of_its_own_flags(eligo):
    commands = re.findall(r"^  ([a-z]+)  ", eligo.run("--help").stdout, re.MULTILINE)
    assert {"train", "server", "download"} <= set(commands)
    for command in commands:
        usage, example = eligo.run(command, "--help").stdout.split(f"Example: eligo {command} ")
        assert set(re.findall(r"--[\w-]+", example)) <= set(re.findall(r"--[\w-]+", usage))

"""The scripts in tools/ that install and build, and what they lock."""

import fnmatch
import hashlib
import os
import re
import shutil
import subprocess

import pytest
from harness import BIN, ROOT

LOCKS = sorted(path.stem for path in ROOT.glob("tools/locks/*.txt"))
MODULE = BIN.parent / "lib/eligo/libeligo_torch.so"


def lock(name):
    lines = (ROOT / f"tools/locks/{name}.txt").read_text().splitlines()
    return {line.split("=")[0]: line for line in lines if not line.startswith("#")}


def pins(name):
    path = ROOT / ("environment.yml" if name == "build" else f"tools/environments/{name}.yml")
    return re.findall(r"^  - (\S+)", path.read_text().split("dependencies:")[1], re.MULTILINE)


def shell(script, **variables):
    words = ["bash", "-c", f"source tools/toolchain.sh && {script}"]
    env = os.environ | variables
    return subprocess.run(words, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("path", [BIN / "eligo", MODULE], ids=lambda path: path.name)
def test_the_program_needs_glibc_2_34_at_most(path):
    readelf = "x86_64-conda-linux-gnu-readelf"
    needs = subprocess.check_output([readelf, "--version-info", path], text=True)
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs))) <= 34


def test_the_toolchain_gives_that_glibc_on_any_system():
    assert lock("build")["sysroot_linux-64"].startswith("sysroot_linux-64=2.34=")


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_is_exact_names_no_host_and_meets_its_pins(name):
    locked = lock(name)
    for line in locked.values():
        assert re.fullmatch(r"[\w.-]+=[\w.!]+=[\w.]+", line)
    for pin in pins(name):
        package, version, build = (*pin.split("="), "*", "*")[:3]
        _, have_version, have_build = locked[package].split("=")
        assert fnmatch.fnmatch(f"{have_version}.", f"{version}.*"), f"{pin}: run tools/lock"
        assert fnmatch.fnmatch(have_build, build), f"{pin}: run tools/lock"


@pytest.mark.parametrize(("torch", "image"), [("torch", "image"), ("cuda", "image-cuda")])
def test_libtorch_only_adds_to_the_toolchain_and_the_image_has_the_same_builds(torch, image):
    assert "libtorch" not in lock("build")
    assert lock("build").items() < lock(torch).items()
    shared = lock(torch).keys() & lock(image).keys()
    assert {"libtorch", "libgrpc", "libprotobuf", "libabseil", "libstdcxx"} <= shared
    assert {lock(torch)[name] for name in shared} == {lock(image)[name] for name in shared}


def test_the_wheel_has_the_toolchains_builds_but_for_a_sqlite_without_icu():
    wheel, build = lock("wheel"), lock("build")
    assert "icu" not in wheel
    assert [name for name in wheel if wheel[name] != build[name]] == ["libsqlite"]
    assert wheel["libsqlite"].split("=")[1] == build["libsqlite"].split("=")[1]


def test_the_recipe_has_the_pins_of_the_toolchain():
    toolchain = {tuple(pin.split("=")[:2]) for pin in pins("build") + pins("torch")}
    recipe = re.findall(r"- ([\w-]+) ([\d.]*\d)", (ROOT / "deploy/conda/recipe.yaml").read_text())
    assert recipe and set(recipe) <= toolchain


@pytest.mark.parametrize("system", ["Darwin arm64", "Darwin x86_64", "Linux aarch64"])
def test_another_system_is_told_what_is_needed_before_anything_is_fetched(tmp_path, system):
    (tmp_path / "uname").write_text(f"#!/bin/sh\necho {system}\n")
    (tmp_path / "uname").chmod(0o755)
    cache = tmp_path / "cache"
    result = shell("environment lint", PATH=f"{tmp_path}:/usr/bin:/bin", ELIGO_CACHE=str(cache))
    assert result.returncode == 2
    assert f"this is {system}, and eligo needs Linux on x86-64" in result.stderr
    assert not cache.exists()


@pytest.mark.parametrize("served", [b"published", b"tampered"])
def test_micromamba_is_kept_only_if_it_matches_its_checksum(tmp_path, served):
    (tmp_path / "release").write_bytes(served)
    (tmp_path / "release.sha256").write_text(hashlib.sha256(b"published").hexdigest())
    url, cache = (tmp_path / "release").as_uri(), tmp_path / "cache"
    result = shell('fetch_micromamba "$cache/mm"', ELIGO_MICROMAMBA_URL=url, ELIGO_CACHE=str(cache))
    if served == b"published":
        assert result.returncode == 0 and os.access(cache / "mm", os.X_OK)
    else:
        assert result.returncode != 0 and "does not match its .sha256" in result.stderr
        assert list(cache.iterdir()) == []


@pytest.fixture
def train_without_module(eligo):
    """Trains with a copy of the program that has no torch module, and a builder of this script."""
    program = eligo.folder / "bin/eligo"
    program.parent.mkdir()
    shutil.copy(BIN / "eligo", program)
    builder = eligo.folder / "a builder"
    eligo.env["ELIGO_TORCH_BUILDER"] = str(builder)

    def train(backend, script):
        builder.write_text(f"#!/bin/sh\necho >>calls\n{script}\n")
        builder.chmod(0o755)
        job = eligo.job(execution={"backend": backend}, rollout={"shards": 2})
        process = eligo.start("train", job, "--json", "--threads=2", program=program)
        return process.wait(), process

    return train


def test_the_torch_module_is_built_once_when_a_job_first_needs_it(eligo, train_without_module):
    script = f"mkdir -p lib/eligo && cp '{MODULE}' lib/eligo"
    assert train_without_module("auto", script)[0] == 0
    assert not (eligo.folder / "calls").exists()
    for _ in range(2):
        status, process = train_without_module("torch", script)
        assert (status, process.json_lines()[0]["backend"]) == (0, "torch")
        assert (eligo.folder / "calls").read_text() == "\n"


def test_a_failed_build_of_the_torch_module_is_named(train_without_module):
    status, process = train_without_module("torch", "exit 1")
    assert status != 0
    assert "a builder did not build it" in process.log()

"""Plugins, built outside eligo's build as their authors would build them."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT, SUPPORT, until

PROBE = SUPPORT / "probe_plugin.c"


def tool(name):
    """A program that eligo's own build uses."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    return re.search(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)[1]


def compile_probe(library, *flags):
    strict = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    words = [*strict, "-shared", "-fPIC", f"-I{ROOT}/include", *flags, PROBE, "-o", library]
    subprocess.run([tool("CMAKE_CXX_COMPILER"), *words], check=True)


@pytest.fixture
def plugins(eligo):
    """The flags that find the plugin `probe`."""
    compile_probe(eligo.folder / "libprobe.so")
    return ("--plugin-dir", ".")


def probe_job(eligo, options=None, **fields):
    return eligo.job(env={"plugin": "probe", "options": options or {}}, **fields)


def test_the_docs_example_works_from_an_empty_folder(eligo):
    page = (ROOT / "docs/plugins.md").read_text()
    script = re.search(r"## Your own plugin\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    folders = [BIN, Path(tool("CMAKE_COMMAND")).parent, os.environ["PATH"]]
    env = eligo.env | {
        "ELIGO": str(ROOT),
        "PATH": ":".join(map(str, folders)),
        "CXX": tool("CMAKE_CXX_COMPILER"),
        "CMAKE_GENERATOR": "Ninja",
    }
    result = subprocess.run(
        [shutil.which("bash"), "-ec", script],
        cwd=eligo.folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^(\w+) +(yes|NO) ", result.stdout, re.MULTILINE) == [
        (check, "yes") for check in ("runs", "ends", "repeats", "independent", "restores")
    ]
    assert float(re.search(r"mean return (\S+) ± ", result.stdout)[1]) >= 0.95


def test_learns_real_actions_within_their_bounds_and_time_limit(eligo, plugins):
    job = probe_job(eligo, actor_critic={"gamma": 0.5}, stop={"steps": 100_000})
    eligo.json("train", job, *plugins, "--out", "run")
    played = eligo.json("eval", "run/policy.safetensors", *plugins, "--allow-env", "plugin:probe")
    assert played["mean_episode_length"] == 37
    assert played["mean_return"] > -2  # The best constant action gets -37/4.


def test_the_job_overrides_the_time_limit(eligo, plugins):
    job = eligo.job(env={"plugin": "probe", "max_episode_steps": 4})
    assert eligo.json("train", job, *plugins)["episodes"] == 4096 / 4


def test_options_arrive_as_typed_and_printing_is_harmless(eligo, plugins):
    job = probe_job(eligo, {"z": [8, 8.5, "8"], "a": {"on": True, "no": None}})
    result = eligo.run("check", job, *plugins, "--json")
    assert result.stdout.startswith("{") and result.stdout.count("\n") == 1
    assert result.stderr.splitlines()[0] == (
        "(a 6 0 0 '' (no 0 0 0 '' )(on 1 1 0 '' ))"
        "(z 5 0 0 '' ( 2 8 8 '' )( 3 0 8.5 '' )( 4 0 0 '8' ))"
    )


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ("no_shape", "must have an observation_shape"),
        ("no_actions", "either a choice_count or a real_count"),
        ("empty_bounds", r"a finite number from low\[0\] to high\[0\]"),
        ("error", r'environment 0 of "probe", step 3 of .* seed \d+: the wheels fell off'),
        ("unwritten", r'environment 0 of "probe", step 3: observation\[1\] is nan'),
    ],
)
def test_check_names_a_fault(eligo, plugins, fault, pattern):
    job = probe_job(eligo, {"fault": fault})
    assert re.search(pattern, eligo.run("check", job, *plugins, expect=2).stderr)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-DVERSION=2", "has version 2 of the plugin interface, and this eligo has 1"),
        ("-Deligo_plugin=another_name", "has no eligo_plugin()"),
        ("-Dcalloc=undefined_function", "cannot be loaded"),
    ],
)
def test_a_library_that_does_not_fit_is_refused(eligo, flag, words):
    compile_probe(eligo.folder / "libprobe.so", flag)
    assert words in eligo.run("train", probe_job(eligo), "--plugin-dir", ".", expect=2).stderr


def test_a_plugin_comes_only_from_a_plugin_folder(eligo, plugins):
    message = eligo.run("train", probe_job(eligo), expect=2).stderr
    assert "there is no libprobe.so; give its folder in --plugin-dir" in message
    (eligo.folder / "lib").mkdir()
    job = eligo.job(env={"plugin": "/../libprobe"})
    assert "a name, not a path" in eligo.run("train", job, *plugins, expect=2).stderr


def test_a_worker_loads_only_what_is_allowed(eligo, plugins, cluster):
    worker = cluster.worker(*plugins, "--allow-env", "plugin:other")
    job = cluster.submit(probe_job(eligo))
    cluster.reach(job, lambda status: "'plugin:probe'" in status.get("waiting_reason", ""))
    assert "libprobe" not in Path(f"/proc/{worker.pid}/maps").read_text()
    cluster.worker(*plugins, "--allow-env", "plugin:pro*")
    assert cluster.wait(job)["state"] == "succeeded"


def test_a_worker_with_an_outdated_library_gets_no_job(eligo, plugins, cluster):
    flags = (*plugins, "--allow-env", "plugin:*")
    cluster.worker(*flags)
    assert cluster.wait(cluster.submit(probe_job(eligo)))["state"] == "succeeded"
    eligo.run("train", probe_job(eligo), *plugins, "--out=run")
    compile_probe(eligo.folder / "new.so", "-O1")
    (eligo.folder / "new.so").replace(eligo.folder / "libprobe.so")
    job = cluster.submit(probe_job(eligo))
    cluster.reach(job, lambda status: "has changed since" in status.get("waiting_reason", ""))
    cluster.worker(*flags)
    assert cluster.wait(job)["state"] == "succeeded"
    resumed = eligo.json("train", probe_job(eligo), *plugins, "--out=run", "--resume")
    assert "code changed" in resumed["inexact_reason"]


def test_a_crash_changes_no_bit(eligo, plugins, cluster):
    rollout, checkpoint = {"shards": 2, "envs_per_shard": 3}, {"every_updates": 100}
    job_file = probe_job(eligo, rollout=rollout, checkpoint=checkpoint, stop={"steps": 48 * 3000})
    flags = (*plugins, "--allow-env", "plugin:*")
    worker = cluster.worker(*flags)
    job = cluster.submit(job_file)
    until(lambda: any(int(path.stem) > 0 for path in cluster.state.rglob("*.ckpt")), "a checkpoint")
    worker.end(signal.SIGKILL)
    cluster.worker(*flags)
    status = cluster.wait(job)
    assert status["recoveries"] == 1 and status["bit_exact"]
    undisturbed = eligo.json("train", job_file, *plugins, "--threads", 1)
    assert status["parameters_sha256"] == undisturbed["parameters_sha256"]

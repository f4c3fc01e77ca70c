"""deploy/Dockerfile, built on stand-ins for its bases. It needs root, buildah and mmdebstrap."""

import json
import os
import re
import shutil
import subprocess

import pytest
from harness import PATIENCE, ROOT, Eligo
from image import Images, ImageStack
from installed import check_trains
from manual import block
from noticed import check_notices, owners
from stack import compose_config

IMAGE = compose_config()["services"]["server"]["image"]
CLIENT = ("--server=server:7470", "--token-file=/run/eligo/client/token", "--json")

# An environment that leaves an orphan, and fails unless something reaps it.
LITTER = """
import os, subprocess, time, gymnasium

def make():
    orphan = int(subprocess.check_output("sleep 0.05 >/dev/null & echo $!", shell=True))
    for _ in range(300):
        if not os.path.exists(f"/proc/{orphan}"):
            return gymnasium.make("CartPole-v1")
        time.sleep(0.01)
    raise RuntimeError("the orphan is a zombie")
"""


def from_toolchain(command):
    words = ["bash", "-c", f"source tools/toolchain.sh && {command}"]
    return subprocess.check_output(words, cwd=ROOT, text=True).strip()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    images = Images(tmp_path_factory.mktemp("images"))
    build = compose_config()["services"]["server"]["build"]
    dockerfile = ROOT / build["dockerfile"]
    for base in re.findall(r"^FROM (\S+)", dockerfile.read_text(), re.MULTILINE):
        images.stand_in(base, from_toolchain("conda_client"))
    # With this machine's cache and paths, only what has not been compiled here is compiled there.
    cache = from_toolchain('mkdir -p "$cache" && echo "$cache"')
    same = {"ELIGO_CACHE": cache, "ELIGO_WERROR": os.environ.get("ELIGO_WERROR", 0), "SOURCE": ROOT}
    flags = [f"--volume={cache}:{cache}", *(f"--build-arg={key}={same[key]}" for key in same)]
    images.build(IMAGE, dockerfile, build["context"], *flags)
    yield images
    shutil.rmtree(images.folder)


@pytest.fixture
def stack(images, tmp_path):
    """Compose's tokens, server and one worker."""
    eligo = Eligo(tmp_path)
    try:
        stack = ImageStack(eligo, images)
        for service in ("tokens", "server", "worker"):
            stack.up(service)
        yield stack
    finally:
        eligo.stop_all()
        for process in eligo.processes:
            print(f"--- {process.log_path.name}\n{process.log()[-4000:]}")


def test_composes_server_and_worker_train_gymnasiums_tasks(stack):
    def train(*words):
        words = ("eligo", "submit", *words, "--wait", *CLIENT)
        return json.loads(stack.run_in("server", *words))

    readmes = block("README.md", "yaml", "gymnasium: CartPole-v1")
    (stack.volume("state") / "job.yaml").write_text(readmes)
    job = train("/var/lib/eligo/job.yaml")
    assert (job["state"], job["reached_target"]) == ("succeeded", True)
    policy = stack.volume("state") / "jobs" / job["job_id"] / "policy.safetensors"
    assert policy.stat().st_uid == 10001

    for name in ("lunar_lander", "hopper"):
        job = train(
            f"/opt/eligo/share/eligo/examples/gymnasium/{name}.yaml", "--set=stop.steps=4096"
        )
        assert job["state"] == "succeeded" and job["episodes"] > 0


def test_the_image_trains_by_itself(images, tmp_path):
    command = [*images.enter(IMAGE), *images.entrypoint(IMAGE)]
    check_trains(command, "/opt/eligo", tmp_path)


def test_every_package_in_it_has_its_notice(images, tmp_path):
    words = ("tar", "--create", "--directory=/opt/eligo", "conda-meta", "share/eligo/notices")
    archive = subprocess.check_output([*images.enter(IMAGE), *words], timeout=PATIENCE)
    subprocess.run(["tar", "--extract"], input=archive, cwd=tmp_path, check=True)
    packages = set(owners(tmp_path).values())
    assert {"libtorch", "mkl", "python"} < packages
    check_notices(tmp_path / "share/eligo/notices", packages)


def test_as_pid_1_its_entry_point_reaps_what_an_environment_leaves(images):
    def train(*program):
        script = 'cd /home/eligo && echo "$0" >litter.py && exec "$@"'
        words = [*images.enter_as_pid_1(IMAGE), "sh", "-c", script, LITTER, *program, "train"]
        words += ["/opt/eligo/share/eligo/examples/cartpole.yaml", "--set=rollout.envs_per_shard=1"]
        words += ["--set=env={factory: 'litter:make'}", "--set=stop.steps=1"]
        return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)

    reaped = train(*images.entrypoint(IMAGE))
    assert reaped.returncode == 0, reaped.stderr
    assert "the orphan is a zombie" in train("eligo").stderr


def test_its_user_cannot_change_the_program_and_has_no_compiler(images):
    def find(*words, user=()):
        command = [*images.enter(IMAGE, *user), "find", *words]
        return subprocess.check_output(command, text=True, timeout=PATIENCE).splitlines()

    assert find("/opt/eligo", "/home/eligo", "-writable", "-prune") == ["/home/eligo"]
    names = find("/opt", "/usr", "-xtype", "f", "-printf", r"%f\n", user=["--user=0"])
    compiler = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|cc1plus|clang|nvcc|ld|protoc)(-[\d.]+)?")
    assert "eligo" in names and list(filter(compiler.fullmatch, names)) == []

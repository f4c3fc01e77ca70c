"""The Dockerfile's scripts, in a minimal Debian root. It needs root, and Debian's mmdebstrap."""

import re
import shutil
import subprocess

import pytest
from harness import ROOT
from installed import check_trains

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
# What an engine would add. The mounts end with the namespace, which has no network.
ENTER = """mount --no-mtab -t proc proc "$0/proc"
for name in null urandom; do
  touch "$0/dev/$name" && mount --no-mtab --bind /dev/$name "$0/dev/$name"
done
exec chroot --userspec="$1" "$0" env --chdir="$2" "${@:3}" """


def instruction(name):
    """The argument of the last one in the Dockerfile."""
    return re.findall(rf"^{name} ?(.*)$", DOCKERFILE, re.MULTILINE)[-1]


def enter(root, user=None, folder=None):
    """What a command in the container begins with. By default, it runs as the image says."""
    where = (root, user or instruction("USER"), folder or instruction("WORKDIR"))
    variables = re.findall(r"^ENV (.*)$", DOCKERFILE, re.MULTILINE)
    return ["unshare", "--mount", "--net", "bash", "-ec", ENTER, *where, *variables]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    base = tmp_path_factory.mktemp("image")
    root = base / "root"
    assert instruction("FROM").startswith("debian:12")
    bootstrap = ["mmdebstrap", "--quiet", "--variant=essential", "--include=passwd", "bookworm"]
    subprocess.run(["unshare", "--mount", *bootstrap, root], check=True)

    script, prefix = re.search(r"/source/(\S+) (\S+)$", DOCKERFILE, re.MULTILINE).groups()
    # Some of the libraries keep the path that they were installed under.
    stage = 'mkdir -p "$0/opt" && mount --no-mtab --bind "$0/opt" /opt && exec "$@"'
    assert prefix.startswith("/opt/")
    subprocess.run(
        ["unshare", "--mount", "bash", "-c", stage, root, ROOT / script, prefix], check=True
    )
    subprocess.run([*enter(root, "0:0", "/"), instruction("RUN")], check=True)
    yield root
    shutil.rmtree(root)


def test_the_image_trains(root, tmp_path):
    check_trains([*enter(root), "eligo"], "/opt/eligo", tmp_path, python="python3")
    assert (root / "home/eligo/runs/cartpole-1/policy.safetensors").stat().st_uid == 10001


def test_its_user_can_fill_the_volumes_but_not_change_the_program(root):
    script = """eligo-make-tokens /run/eligo/{client,worker,grafana}/token
    touch /var/lib/eligo/state
    command -v eligo-worker-ready
    test ! -w /opt/eligo/bin/eligo"""
    subprocess.run([*enter(root), "bash", "-ec", script], check=True)
    assert len({path.read_text() for path in root.glob("run/eligo/*/token")}) == 3


def test_it_has_no_compiler(root):
    compiler = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|cc1plus|clang|nvcc|ld|protoc)(-[\d.]+)?")
    files = [path for path in root.rglob("*") if compiler.fullmatch(path.name) and path.is_file()]
    assert files == []

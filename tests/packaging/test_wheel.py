"""The wheel, as users get it. It needs root and mmdebstrap, and fetches Python's packages."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from cluster import Cluster
from harness import ROOT, Eligo
from image import CONFINED
from manual import block
from noticed import check_notices, owners, toolchain
from scripts import COIN

SCRIPT = f"""{COIN}
MyEnvironment, observation = Coin, 1
{block("README.md", "python", "eligo.train")}
answer(action, run.job.mean_return, run.evaluate(3).mean_return)
"""


def check_script(*words, **options):
    action, mean_return, score = json.loads(subprocess.check_output(words, **options))
    assert (action, score) == (1, 10) and mean_return > 9


def conda_python(prefix, *packages):
    words = 'source tools/toolchain.sh && MAMBA_ROOT_PREFIX=$cache/mamba "$(conda_client)" "$@"'
    flags = ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    command = ["bash", "-c", words, "-", *flags, f"--prefix={prefix}", "pip", *packages]
    subprocess.run(command, cwd=ROOT, check=True)
    return prefix / "bin/python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    subprocess.run([*pip, f"--wheel-dir={folder}", ROOT], check=True)
    (path,) = folder.iterdir()
    return path


def test_it_is_small_and_leaves_libtorch_and_icu_out(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_34_x86_64.whl")
    assert wheel.stat().st_size < 60e6
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if "torch" in name or "icu" in name] == []


def test_every_library_in_it_has_its_notice(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    # auditwheel puts a hash into the name of each library that it adds.
    names = [re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in tmp_path.rglob("*.so*")]
    owner = owners(toolchain())
    packages = {owner[f"lib/{name}"] for name in names}
    assert {"libgrpc", "libstdcxx"} < packages
    check_notices(tmp_path / "eligo/notices", packages)


def test_its_program_keeps_a_queue_with_its_own_sqlite(wheel, tmp_path):
    subprocess.run([sys.executable, "-m", "zipfile", "--extract", wheel, tmp_path], check=True)
    program = tmp_path / "eligo/bin/eligo"
    program.chmod(0o755)
    (sqlite,) = re.findall(
        r"\S+/libsqlite3\S+", subprocess.check_output(["ldd", program], text=True)
    )
    assert sqlite.startswith(str(tmp_path))
    eligo = Eligo(tmp_path)
    try:
        flags = ("--state-dir=state", "--listen=127.0.0.1:0", "--metrics-listen=off")
        server = eligo.start("server", *flags, program=program)
        address = Cluster.logged(server, r"listening on (\S+)\n")[1]

        def ask(*words):
            return subprocess.check_output([program, *words, f"--server={address}"], text=True)

        job_id = ask("submit", ROOT / "examples/cartpole.yaml").strip()
        assert json.loads(ask("status", job_id, "--json"))["state"] == "queued"
    finally:
        eligo.stop_all()


def test_it_trains_in_a_debian_that_has_only_python(wheel, tmp_path):
    root = tmp_path / "root"
    packages = "--include=python3,libstdc++6"  # NumPy needs that library. It is too old for eligo.
    debian = ["mmdebstrap", "--quiet", "--variant=essential", packages, "bookworm", root]
    subprocess.run([*CONFINED, *debian], check=True)
    # Debian's own Python installs it, by a pip from outside.
    subprocess.run(["chroot", root, "python3", "-m", "venv", "--without-pip", "/venv"], check=True)
    target = ["--python-version=3.11", "--only-binary=:all:", "--quiet", "--no-compile"]
    site = root / "venv/lib/python3.11/site-packages"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *target, f"--target={site}", wheel], check=True
    )
    (root / "script.py").write_text(SCRIPT)
    inside = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
    check_script(
        *CONFINED,
        "sh",
        "-c",
        inside,
        root,
        "/venv/bin/python",
        "/script.py",
        env={"PATH": "/usr/sbin:/usr/bin"},
    )
    shutil.rmtree(root)


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_it_trains_beside_torch_and_grpc(wheel, tmp_path, version):
    python = conda_python(tmp_path / "python", f"python={version}", "pytorch-cpu")
    subprocess.run([python, "-m", "pip", "install", "--quiet", wheel], check=True)
    (tmp_path / "script.py").write_text(f"import torch, grpc\n{SCRIPT}")
    check_script(python, "script.py", cwd=tmp_path)

    job = ["train", ROOT / "examples/cartpole.yaml", "--json", "--set=env={gymnasium: CartPole-v1}"]
    command = [python.with_name("eligo"), *job]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["reached_target"]
    double = [*command, "--set=execution.precision=float64"]
    refusal = subprocess.run(double, cwd=tmp_path, capture_output=True, text=True)
    assert refusal.returncode == 2 and "the conda package" in refusal.stderr
    shutil.rmtree(tmp_path / "python")


def test_pip_builds_it_from_a_git_url(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip = [tmp_path / "venv/bin/pip", "install", "--quiet", "--no-cache-dir"]
    subprocess.run([*pip, f"git+{ROOT.as_uri()}"], check=True)
    (tmp_path / "script.py").write_text(SCRIPT)
    check_script(tmp_path / "venv/bin/python", "script.py", cwd=tmp_path)
    (program,) = tmp_path.glob("venv/lib/*/site-packages/eligo/bin/eligo")
    libraries = subprocess.check_output(["ldd", program], text=True)
    assert "/venv/" in libraries and "eligo/build-" not in libraries

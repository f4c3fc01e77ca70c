"""tools/gpu-check as on a borrowed machine: PyTorch's own wheel, GCC 13 and no network."""

import subprocess
from pathlib import Path

from harness import ROOT

NO_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def test_it_packs_builds_offline_and_trains_on_the_cpu(clone, tmp_path):
    pack, results = tmp_path / "libraries.tar.xz", tmp_path / "results"
    subprocess.run([clone / "tools/gpu-check", "--pack", pack], check=True)
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=clone, text=True).split("\0")
    tree_bytes = sum((clone / file).lstat().st_size for file in files if file)
    print(f"the pack has {pack.stat().st_size:,} bytes, and the tree {tree_bytes:,}")
    assert pack.stat().st_size + tree_bytes < 64 << 20

    install = ["bash", "-c", "source tools/toolchain.sh && environment offline-machine"]
    machine = Path(subprocess.check_output(install, cwd=ROOT, text=True).strip())
    check = [clone / "tools/gpu-check", "--offline", pack, "--out", results, "cpu", "smoke"]
    env = {"PATH": f"{machine}/bin:/usr/sbin:/usr/bin", "HOME": tmp_path}
    code = subprocess.run([*NO_NETWORK, *check], env=env).returncode

    assert "The CXX compiler identification is GNU 13." in (results / "build.txt").read_text()
    cpu, smoke = (results / "summary.txt").read_text().splitlines()
    assert cpu.startswith("cpu passed")
    assert smoke.startswith({0: "smoke passed", 3: "eligo: stopping before smoke"}[code])

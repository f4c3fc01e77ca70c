"""The conda package, built from a clone that is then removed, in an environment of its own."""

import shutil
import subprocess

from harness import ROOT
from installed import check_trains

CREATE = """source tools/toolchain.sh
MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$(conda_client)" create --yes "$@" """


def test_eligo_from_the_package_trains(clone, tmp_path):
    channel, prefix = tmp_path / "channel", tmp_path / "prefix"
    subprocess.run([clone / "tools/package", channel], check=True)
    shutil.rmtree(clone)
    channels = ("--override-channels", "--channel", channel.as_uri(), "--channel", "conda-forge")
    words = ("--prefix", prefix, *channels, "eligo", "python=3.12", "gymnasium=1.2")
    subprocess.run(["bash", "-c", CREATE, "create", *words], cwd=ROOT, check=True)
    shutil.rmtree(channel)
    check_trains([prefix / "bin/eligo"], prefix, tmp_path, python=prefix / "bin/python")

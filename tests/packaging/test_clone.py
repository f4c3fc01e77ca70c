"""tools/install, from a clone that is then removed."""

import shutil
import subprocess

from installed import check_trains


def test_eligo_from_a_clone_trains_without_it(clone, tmp_path):
    subprocess.run([clone / "tools/install", "prefix"], cwd=tmp_path, check=True)
    shutil.rmtree(clone)
    check_trains([tmp_path / "prefix/bin/eligo"], tmp_path / "prefix", tmp_path)

"""The README's first command, in a fresh clone with an empty cache."""

import json
import os
import subprocess


def test_libtorch_comes_only_when_a_job_needs_it(clone, tmp_path):
    cache = tmp_path / "cache"

    def train(*flags):
        words = ["tools/eligo", "train", "examples/cartpole.yaml", "--json", *flags]
        env = os.environ | {"ELIGO_CACHE": str(cache), "ELIGO_CUDA": "0"}
        return json.loads(subprocess.check_output(words, cwd=clone, env=env))

    assert train()["reached_target"]
    assert list(cache.glob("*/lib/libtorch*")) == []
    job = train("--set=execution.backend=torch")
    assert (job["backend"], job["reached_target"]) == ("torch", True)

"""What every installed eligo must do, however it got there."""

import json
import os
import subprocess
import sys

from harness import PATIENCE, settings


def check_trains(command, prefix, folder, python=sys.executable):
    """`command` starts eligo, which gets no environment but a PATH, a Python and the preset's."""
    preset = {name: value for name, value in os.environ.items() if name == "ASAN_OPTIONS"}

    def train(fields):
        result = subprocess.run(
            [*command, "train", f"{prefix}/share/eligo/examples/cartpole.yaml", "--json"]
            + settings(fields),
            cwd=folder,
            env={"PATH": "/usr/sbin:/usr/bin:/bin", "ELIGO_PYTHON": python, **preset},
            capture_output=True,
            timeout=PATIENCE,
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    simd = train({})
    assert (simd["backend"], simd["reached_target"]) == ("simd", True)
    torch = train({"execution.backend": "torch", "stop.mean_return": 100})
    assert (torch["backend"], torch["reached_target"]) == ("torch", True)
    assert train({"env": "{gymnasium: CartPole-v1}", "stop.mean_return": 100})["reached_target"]

"""Times `eligo.train` until its first point, beside importing the environment in a new Python."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from results import spread, table

IMPORTS = {
    "Gymnasium and NumPy": "import own_environments",
    "Also pandas and Matplotlib": "import own_environments, pandas, matplotlib.pyplot",
}
ENVIRONMENT = """
{}

class Pump(own_environments.Pump):
    pass
"""
# The first point follows a whole rollout, and all 160 of its updates.
SCRIPT = """
import time
import eligo, environment

def first(progress):
    print(time.perf_counter() - start)
    return False

start = time.perf_counter()
eligo.train(environment.Pump, steps=10_000_000, callback=first, quiet=True, fork={})
"""


def python(code: str, folder: str) -> tuple[str, float]:
    start = time.perf_counter()
    words = [sys.executable, "-c", code]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - start


def measure(name: str, rounds: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "environment.py").write_text(ENVIRONMENT.format(IMPORTS[name]))
        times = [
            (
                python("import environment", folder)[1],
                float(python(SCRIPT.format(True), folder)[0]),
                float(python(SCRIPT.format(False), folder)[0]),
            )
            for _ in range(rounds + 1)
        ]
    importing, forked, unforked = map(list, zip(*times[1:], strict=True))  # The first warms up.
    return {
        "The environment imports": name,
        "Importing": spread(importing),
        "To the first point": spread(forked),
        "Share of 1.5 imports + 0.3 s": f"{median(forked) / (1.5 * median(importing) + 0.3):.0%}",
        "With `fork=False`": spread(unforked),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/start", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="default: 7")
    rounds = parser.parse_args().rounds
    print(table([measure(name, rounds) for name in IMPORTS]))


if __name__ == "__main__":
    main()

"""Counts the instructions of a server and a worker over one job, with metrics and without."""

import re
import sys
import tempfile
from pathlib import Path
from signal import SIGTERM
from typing import Any

from cluster import Cluster
from harness import BIN, EXAMPLES, Eligo, settings
from monitoring import Scrape

LIMIT = 0.02
# The smaller an update, the more its metrics weigh.
JOBS = {
    "The default model and rollout": {"model": "{}", "rollout": "{}", "stop": "{steps: 32768}"},
    "examples/cartpole.yaml": {"stop": "{steps: 262144}"},
    "The same, one step an update": {
        "rollout": "{envs_per_shard: 1, steps: 1}",
        "stop": "{steps: 4000}",
    },
}


def count(eligo: Any, fields: dict[str, str], address: str) -> int:
    def start(*words: str) -> Any:
        valgrind = ("valgrind", "--tool=cachegrind", "--cache-sim=no")
        flag = f"--metrics-listen={address}"
        return eligo.start(*valgrind, BIN / "eligo", *words, flag, program="/usr/bin/env")

    server = start("server", "--state-dir=state", "--listen=127.0.0.1:0")
    eligo.env["ELIGO_SERVER"] = Cluster.logged(server, r"listening on (\S+)\n")[1]
    worker = start("worker", "--threads=1")
    # Valgrind stretches time, so the job is kept from checkpointing by the clock.
    job = (EXAMPLES / "cartpole.yaml", *settings(fields | {"checkpoint.every_seconds": "3600"}))
    eligo.run("submit", *job, "--wait")
    total = 0
    for process in (worker, server):
        if address != "off":
            Scrape(process)
        process.end(SIGTERM)
        total += int(re.findall(r"I +refs: +([\d,]+)", process.log())[0].replace(",", ""))
    return total


def measure(fields: dict[str, str], address: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        eligo = Eligo(Path(folder))
        try:
            return count(eligo, fields, address)
        finally:
            eligo.stop_all()


def main() -> int:
    print("| Job | Without | With | Added |\n|---|---|---|---|")
    # Starting and stopping are taken off, so that they do not make the share look smaller. What
    # metrics add to them stays in.
    start = measure({"stop": "{steps: 1}"}, "off")
    worst = 0.0
    for name, fields in JOBS.items():
        off, on = (measure(fields, address) - start for address in ("off", "127.0.0.1:0"))
        print(f"| {name} | {off:,} | {on:,} | {on / off - 1:.2%} |", flush=True)
        worst = max(worst, on / off - 1)
    return worst >= LIMIT


if __name__ == "__main__":
    sys.exit(main())

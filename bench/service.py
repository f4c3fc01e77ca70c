"""Measures a real server on loopback, and prints the service's tables of docs/performance.md."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from signal import SIGKILL, SIGSTOP
from statistics import median
from typing import Any

from cluster import Cluster
from harness import BIN, Eligo, until

ENDLESS = {"stop.steps": 1e15}


@contextmanager
def serving() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        eligo = Eligo(Path(folder))
        try:
            yield Cluster(eligo).serve()
        finally:
            eligo.stop_all()


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def cpu_seconds(process: Any) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def solve_unevenly(seed: int, max_staleness: int) -> tuple[dict[str, Any], float]:
    """Returns the job's last status, and the share of the slow worker's gradients that counted."""
    with serving() as cluster:
        cluster.worker()
        slow = cluster.trick_worker("--slowdown=5")
        # Wide enough that a rollout, which is what gets slower, takes far longer than a message.
        job = cluster.eligo.job(
            seed=seed,
            env={"builtin": "Acrobot-v1"},
            model={"mlp": {"hidden": [256, 256]}},
            rollout={"shards": 2},
            stop={"steps": 500_000, "mean_return": -100},
            execution={"max_staleness": max_staleness},
        )
        status = cluster.wait(cluster.submit(job))
        worker = cluster.workers()[slow.name]
        applied = worker["applied_gradients"]
        return status, applied / (applied + worker["dropped_gradients"])


def uneven() -> None:
    modes = {"synchronous": 0, "`max_staleness: 8`": 8}
    runs = [[solve_unevenly(seed, mode) for mode in modes.values()] for seed in range(1, 10)]
    heading(
        "Acrobot on two workers, one of them 5 times slower",
        *("Mode", "Solved", "Median seconds", "Range", "Median steps", "Slow gradients applied"),
    )
    for name, results in zip(modes, zip(*runs, strict=True), strict=True):
        jobs = [job for job, _ in results]
        seconds = [job["train_seconds"] if job["reached_target"] else float("inf") for job in jobs]
        row(
            name,
            f"{sum(job['reached_target'] for job in jobs)} of {len(jobs)}",
            f"{median(seconds):.2f}",
            f"{min(seconds):.2f} to {max(seconds):.2f}",
            f"{median(job['steps'] for job in jobs):,}",
            f"{median(share for _, share in results):.0%}",
        )


def workers() -> None:
    heading(
        "Synthetic workers, each with one shard and a gradient of 37 kB",
        *("Workers", "Time an update", "Server's CPU time", "The same, a worker"),
        *("Server's peak memory", "Above idle, a worker"),
    )
    for count in (8, 64, 256):
        with serving() as cluster:
            idle = cluster.server.memory("VmHWM") / 1e6
            cluster.trick_worker(f"--count={count}", "--toy=4600")
            until(lambda cluster=cluster, count=count: len(cluster.workers()) == count)
            rollout = {"shards": count, "envs_per_shard": 1, "steps": 1}
            job_id = cluster.submit(cluster.eligo.job(rollout=rollout), ENDLESS)
            first = cluster.reach(job_id, lambda job: job["updates"] > 5)
            busy = -cpu_seconds(cluster.server)
            time.sleep(8)
            last = cluster.status(job_id)
            busy += cpu_seconds(cluster.server)
            assert (last["workers"], last["recoveries"]) == (count, 0), last
            updates = last["updates"] - first["updates"]
            peak = cluster.server.memory("VmHWM") / 1e6
            row(
                count,
                f"{1e3 * (last['train_seconds'] - first['train_seconds']) / updates:.2f} ms",
                f"{1e3 * busy / updates:.2f} ms",
                f"{1e6 * busy / updates / count:.0f} µs",
                f"{peak:.0f} MB",
                f"{(peak - idle) / count:.2f} MB",
            )


def jobs() -> None:
    stores = {
        "10 finished": ["--fill=10", "--cancel=true"],
        "10,000 finished": ["--fill=10000", "--cancel=true"],
        "10 queued": ["--fill=10"],
        "9,999 queued": ["--fill=9999"],  # One more must fit.
    }
    with ExitStack() as stack:
        clusters = [stack.enter_context(serving()) for _ in stores]
        for cluster, flags in zip(clusters, stores.values(), strict=True):
            subprocess.run([BIN / "job_calls", *flags, cluster.address], check=True)
        lines = subprocess.check_output([BIN / "job_calls", *(each.address for each in clusters)])
        heading("Stored jobs", "Jobs", "Submit", "Status", "List 10", "Server's memory")
        for name, cluster, line in zip(stores, clusters, lines.splitlines(), strict=True):
            times = (f"{json.loads(line)[call]:.0f} µs" for call in ("submit", "status", "list"))
            row(name, *times, f"{cluster.server.memory() / 1e6:.0f} MB")


def seconds_to_resume(signal: int) -> float:
    with serving() as cluster:
        doomed, _ = cluster.worker(), cluster.worker()
        job = cluster.eligo.job(rollout={"shards": 4}, checkpoint={"every_seconds": 0.5})
        job_id = cluster.submit(job, ENDLESS)
        cluster.reach(job_id, lambda job: job["checkpoint_update"] > 0 and job["workers"] == 2)
        start = time.monotonic()
        doomed.send_signal(signal)
        cluster.reach(job_id, lambda job: job["recoveries"] == 1)
        restored = int(cluster.logged(cluster.server, r"back at update (\d+)")[1])
        cluster.reach(job_id, lambda job: job["updates"] > restored)
        return time.monotonic() - start


def recovery() -> None:
    heading("From a fault to the next update", "A worker is", "Median seconds", "Longest")
    for fault, signal, rounds in (("killed", SIGKILL, 5), ("frozen", SIGSTOP, 3)):
        seconds = [seconds_to_resume(signal) for _ in range(rounds)]
        row(fault, f"{median(seconds):.2f}", f"{max(seconds):.2f}")


def steps_per_second(cluster: Any, *job_ids: str) -> list[float]:
    def look() -> list[tuple[int, float]]:
        return [(cluster.status(job_id)["steps"], time.monotonic()) for job_id in job_ids]

    first = look()
    time.sleep(3)
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(first, look(), strict=True)]


def beside_a_large_job(*priority: str) -> list[str]:
    """The small job's worker has the first core, and the large job's has the others."""
    own, *others = sorted(os.sched_getaffinity(0))
    with serving() as cluster:
        job = cluster.eligo.job()
        near = cluster.worker(under=("taskset", "-c", str(own)))
        small = cluster.submit(job, ENDLESS)
        cluster.reach(small, lambda job: job["updates"] > 0)
        cluster.worker(under=(*priority, "taskset", "-c", ",".join(map(str, others))))
        fields = {"model.mlp.hidden": [3000, 3000], "rollout.envs_per_shard": 1, "rollout.steps": 1}
        large = cluster.submit(job, ENDLESS | fields | {"actor_critic.traces": "truncated"})
        shares, updates = [], []
        for _ in range(7):
            before = cluster.status(large)["updates"]
            cluster.reach(large, lambda job, before=before: job["updates"] > before + 1)
            beside, large_speed = steps_per_second(cluster, small, large)
            cluster.eligo.run("pause", large)
            shares.append(beside / steps_per_second(cluster, small)[0])
            updates.append(large_speed)
            cluster.eligo.run("resume", large)
        assert cluster.workers()[near.name]["job_ids"] == [small]
    return [
        f"{median(shares):.0%}",
        f"{min(shares):.0%} to {max(shares):.0%}",
        f"{median(updates):.1f}",
    ]


def neighbours() -> None:
    heading(
        "A small job beside one of 18 million parameters",
        *("The large job's worker", "Share of its speed alone", "Range", "Large updates a second"),
    )
    row("Competes with the server", *beside_a_large_job())
    row("Gives way to it", *beside_a_large_job("chrt", "--idle", "0"))


def main() -> None:
    suites = {suite.__name__: suite for suite in (uneven, workers, jobs, recovery, neighbours)}
    parser = argparse.ArgumentParser(prog="bench/service", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=suites, help="default: all")
    for name in parser.parse_args().suites or suites:
        suites[name]()


if __name__ == "__main__":
    main()

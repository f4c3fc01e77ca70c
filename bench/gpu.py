"""Times training on a GPU, beside one CPU thread or beside a peer on that GPU (docs/gpu.md)."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from programs import ROOT, python_of, run_aside

Job = dict[str, Any]

PEERS = ROOT / "bench/peers"
WARM_ROWS = 1  # Of progress.csv, which gets one a second. They hold the recording of the graphs.
TIMED_ROWS = 3
EPOCHS = MINIBATCHES = 4
CARTPOLE: Job = {"env": {"builtin": "CartPole-v1"}, "model": {"mlp": {"hidden": [64, 64]}}}
TRACES: Job = {"actor_critic": {}}
# As the peers have it, with nothing that they lack.
PPO: Job = {
    "ppo": {"epochs": EPOCHS, "minibatches": MINIBATCHES, "recompute_advantages": False},
    "optimizer": {"learning_rate": 2.5e-4},
}
MEMORY = {
    "shared": [{"min_gru": {"size": 64}}],
    "actor": [{"linear": {"size": 64}}, "tanh"],
    "critic": [{"linear": {"size": 64}}, "tanh"],
}
NATURE = [
    *({"conv2d": {"channels": 32, "kernel": 8, "stride": 4}}, "relu"),
    *({"conv2d": {"channels": 64, "kernel": 4, "stride": 2}}, "relu"),
    *({"conv2d": {"channels": 64, "kernel": 3}}, "relu"),
    *("flatten", {"linear": {"size": 512}}, "relu"),
]
# Each job on CartPole, and its numbers of environments on the GPU.
CASES: dict[str, tuple[Job, list[int]]] = {
    "Carried traces": (TRACES, [1024, 16_384, 131_072]),
    "Carried traces with min_gru": (TRACES | {"model": {"layers": MEMORY}}, [16_384]),
    "PPO": (PPO, [16_384]),
    "PPO with min_gru": (PPO | {"model": {"layers": MEMORY}}, [16_384]),
}


def rows_of(progress: Path) -> list[list[str]]:
    lines = progress.read_text().split("\n")[1:-1] if progress.exists() else []
    return [line.split(",") for line in lines]


def eligo_rate(
    eligo: Path,
    job: Job,
    device: str,
    envs: int,
    steps: int,
    threads: int = 1,
    env: dict[str, str] | None = None,
) -> float:
    """Steps a second, with a shard for each thread.

    An endless job, killed, saves nothing and seldom measures its traces.
    """
    job = job | {
        "rollout": {"shards": threads, "envs_per_shard": envs // threads, "steps": steps},
        "stop": {"steps": 10**15},
        "checkpoint": {"every_seconds": 3600},
    }
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        Path(folder, "job.json").write_text(json.dumps(job))
        words = [str(eligo), "train", "job.json", "--out=run", f"--device={device}"]
        words.append(f"--threads={threads}")
        progress = Path(folder, "run/progress.csv")
        with subprocess.Popen(
            words, cwd=folder, stdout=log, stderr=log, env=os.environ | (env or {})
        ) as process:
            try:
                while len(rows := rows_of(progress)) <= WARM_ROWS + TIMED_ROWS:
                    if process.poll() is not None:
                        log.seek(0)
                        sys.exit(log.read())
                    time.sleep(0.1)
            finally:
                process.kill()
    first, last = rows[WARM_ROWS], rows[-1]
    return (int(last[1]) - int(first[1])) / (float(last[2]) - float(first[2]))


def peer_python(options: argparse.Namespace, environment: str) -> Path:
    name = environment if options.device == "cpu" else f"{environment}-cuda"
    python: Path | None = options.python or python_of(name)
    return python or sys.exit(f"tools/environments/{name}.yml did not install")


def peer_rate(python: Path, script: str, words: list[str], **sizes: int) -> float:
    sizes |= {"epochs": EPOCHS, "minibatches": MINIBATCHES}
    flags = [f"--{name}={size}" for name, size in sizes.items()]
    report = run_aside(python, "-B", PEERS / script, *words, *flags).report
    print(report["about"], file=sys.stderr)
    return float(report["steps_per_second"])


def compare(job: str, entrants: dict[str, Callable[[], float]], rounds: int) -> None:
    """They run in turns. A ratio is the median of those within each round, to the first entrant."""
    rates = [[rate() for rate in entrants.values()] for _ in range(rounds)]
    for index, name in enumerate(entrants):
        rate = statistics.median(each[index] for each in rates)
        ratio = statistics.median(each[index] / each[0] for each in rates)
        print(f"| {job} | {name} | {rate:,.0f} | {ratio:.2f} |", flush=True)


def beside_one_thread(options: argparse.Namespace) -> None:
    for name, (fields, sizes) in CASES.items():
        rate = partial(eligo_rate, options.eligo, CARTPOLE | fields, steps=32)
        entrants: dict[str, Callable[[], float]] = {"one thread, 16 × 32": partial(rate, "cpu", 16)}
        for envs in [options.envs] if options.envs else sizes:
            entrants[f"{options.device}, {envs:,} × 32"] = partial(rate, options.device, envs)
        compare(name, entrants, options.rounds)


def beside_rejax(options: argparse.Namespace) -> None:
    envs, python = options.envs or 16_384, peer_python(options, "rejax")
    job = CARTPOLE | PPO | {"normalize": {"observations": False, "rewards": False}}
    sizes = {"envs": envs, "rollout": 32, "steps": 100 * envs * 32}
    words = [f"--device={options.device}"]
    entrants: dict[str, Callable[[], float]] = {
        "rejax": partial(peer_rate, python, "rejax_baseline.py", words, **sizes),
        "eligo": partial(eligo_rate, options.eligo, job, options.device, envs, 32),
    }
    compare(f"PPO on CartPole, {envs:,} × 32, on {options.device}", entrants, options.rounds)


def beside_stable_baselines(options: argparse.Namespace) -> None:
    envs, python = options.envs or 32, peer_python(options, "bench")
    # eligo standardises the frames, where the peer divides them by 255.
    job = PPO | {"env": {"factory": "frames:Frames"}, "model": {"layers": {"shared": NATURE}}}
    sizes = {"envs": envs, "rollout": 128, "steps": 8 * envs * 128}
    words = ["throughput", "factory", "frames:Frames", "--algorithm=PPO"]
    words.append(f"--device={options.device}")
    env = {"ELIGO_PYTHON": str(python), "PYTHONPATH": str(PEERS), "PYTHONDONTWRITEBYTECODE": "1"}
    rate = partial(eligo_rate, options.eligo, job, options.device, envs, 128, env=env)
    entrants: dict[str, Callable[[], float]] = {
        "Stable-Baselines3": partial(peer_rate, python, "sb3_baseline.py", words, **sizes),
        "eligo": partial(rate, threads=1),
        "eligo, four shards and threads": partial(rate, threads=4),
    }
    name = f"PPO with the Nature network, {envs:,} × 128, on {options.device}"
    compare(name, entrants, options.rounds)


SUITES = {"thread": beside_one_thread, "rejax": beside_rejax, "sb3": beside_stable_baselines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eligo", type=Path, help="the program, built for GPUs")
    parser.add_argument("suite", choices=SUITES, nargs="?", default="thread")
    parser.add_argument("--device", default="cuda:0", help="default: cuda:0")
    parser.add_argument("--envs", type=int, help="in place of each job's own number")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--python", type=Path, help="one that has the peer; default: install one")
    options = parser.parse_args()
    options.eligo = options.eligo.resolve()
    print("| Job | Entrant | Steps a second | Ratio |\n|---|---|---|---|")
    SUITES[options.suite](options)


if __name__ == "__main__":
    main()

"""Times eligo beside its peers on one thread, and prints the tables of docs/performance.md.

Each round runs every entrant of a suite once, so that all of them meet the same machine. A ratio is
the median of the rounds' ratios. bench/run starts this with the Python that has the peers.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ELIGO = ROOT / "build" / "bin" / "eligo"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Sample:
    rate: float  # Steps a second.
    peak_megabytes: float | None


@dataclass(frozen=True)
class Ratio:
    numerator: str
    denominator: str
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Suite:
    title: str
    entrants: dict[str, Callable[[], Sample]]
    ratios: list[Ratio]


def run(*command: str | Path) -> tuple[dict[str, Any], float]:
    """Returns the JSON object that the command prints, and its peak resident memory in MB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=out, stderr=log, env=os.environ | ONE_THREAD)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if child.returncode != 0:
            sys.exit(f"{log.read()}{' '.join(map(str, command))} exited with {child.returncode}")
        return json.load(out), usage.ru_maxrss * 1024 / 1e6


def eligo(example: str, backend: str, steps: int, settings: dict[str, object]) -> Sample:
    """Trains an example for this many steps, however well it does."""
    fixed = {"execution.backend": backend, "stop.steps": steps, "stop.mean_return": 1e9}
    overrides = [f"--set={key}={value}" for key, value in (settings | fixed).items()]
    job = ROOT / "examples" / f"{example}.yaml"
    with tempfile.TemporaryDirectory() as folder:
        options = ["--threads=1", "--json", f"--out={folder}/run", *overrides]
        result, megabytes = run(ELIGO, "train", job, *options)
    if result["backend"] != backend or result["steps"] < steps:
        sys.exit(f"{job} was to train for {steps} steps on {backend}, and reported {result}")
    return Sample(result["steps_per_second"], megabytes)


def stable_baselines(envs: int, rollout: int, steps: int) -> Sample:
    options = [f"--envs={envs}", f"--rollout={rollout}", f"--steps={steps}"]
    result, megabytes = run(sys.executable, ROOT / "bench/sb3_baseline.py", "throughput", *options)
    return Sample(result["steps_per_second"], megabytes)


def cartpole_flops(width: int) -> int:
    """What one step needs of the actor and the critic: per weight, a multiply and an add for the
    forward pass, the gradient and the trace, and past the first layer for the backward pass."""
    return sum(
        2 * inputs * outputs * (4 if layer > 0 else 3)
        for head in (2, 1)
        for layer, (inputs, outputs) in enumerate(pairwise([4, width, width, head]))
    )


def sgemm(flops_per_step: int) -> Sample:
    """The steps a second if a step were nothing but its arithmetic, done at OpenBLAS's best."""
    result, _ = run(sys.executable, ROOT / "bench/sgemm.py")
    return Sample(result["flops_per_second"] / flops_per_step, None)


def batch(envs: int, rollout: int, traces: str = "carried") -> dict[str, object]:
    return {
        "rollout.shards": 1,
        "rollout.envs_per_shard": envs,
        "rollout.steps": rollout,
        "actor_critic.traces": traces,
    }


def mlp(width: int) -> dict[str, object]:
    return {"model.mlp.hidden": [width, width], "model.mlp.activation": "tanh"}


SUITES = {
    "cartpole": Suite(
        "CartPole, 16 environments × 16 steps, 64×64 tanh, carried traces",
        {
            "simd": partial(eligo, "cartpole", "simd", 1_500_000, batch(16, 16) | mlp(64)),
            "sgemm": partial(sgemm, cartpole_flops(64)),
            "torch": partial(eligo, "cartpole", "torch", 200_000, batch(16, 16) | mlp(64)),
            "Stable-Baselines3": partial(stable_baselines, 16, 16, 30_000),
        },
        [
            Ratio("simd", "Stable-Baselines3", at_least=30),
            Ratio("torch", "Stable-Baselines3", at_least=3),
            Ratio("simd", "sgemm", at_least=0.6),
        ],
    ),
    "wide": Suite(
        "CartPole, 64 environments × 32 steps, 256×256 tanh, carried traces",
        {
            "simd": partial(eligo, "cartpole", "simd", 130_000, batch(64, 32) | mlp(256)),
            "sgemm": partial(sgemm, cartpole_flops(256)),
        },
        [Ratio("simd", "sgemm", at_least=0.7)],
    ),
    "image": Suite(
        "examples/maze.yaml, 16 environments × 16 steps",
        {
            "simd": partial(eligo, "maze", "simd", 200_000, batch(16, 16)),
            "simd, truncated": partial(eligo, "maze", "simd", 200_000, batch(16, 16, "truncated")),
            "torch": partial(eligo, "maze", "torch", 40_000, batch(16, 16)),
            "torch, truncated": partial(eligo, "maze", "torch", 40_000, batch(16, 16, "truncated")),
        },
        [
            Ratio("simd", "torch", at_least=1.5),
            Ratio("simd, truncated", "simd", at_most=2),
            Ratio("torch, truncated", "torch", at_most=2),
        ],
    ),
}


def measure(name: str, rounds: int) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {entrant: [] for entrant in SUITES[name].entrants}
    for number in range(1, rounds + 1):
        print(f"{name}: round {number} of {rounds}", file=sys.stderr)
        for entrant, take in SUITES[name].entrants.items():
            samples[entrant].append(take())
    return samples


def spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} | {min(values):{style}} to {max(values):{style}}"


def verdict(ratio: Ratio, value: float) -> str:
    if ratio.at_least is not None:
        return f"at least {ratio.at_least}: {'met' if value >= ratio.at_least else 'missed'}"
    assert ratio.at_most is not None
    return f"at most {ratio.at_most}: {'met' if value <= ratio.at_most else 'missed'}"


def report(suite: Suite, samples: dict[str, list[Sample]]) -> None:
    print(f"\n### {suite.title}\n\n| | Steps a second | Range | Peak memory |\n|---|---|---|---|")
    for entrant, taken in samples.items():
        peaks = [sample.peak_megabytes for sample in taken if sample.peak_megabytes is not None]
        memory = f"{max(peaks):.0f} MB" if peaks else ""
        print(f"| {entrant} | {spread([sample.rate for sample in taken], ',.0f')} | {memory} |")
    print("\n| Ratio of speeds | Median | Range | Target |\n|---|---|---|---|")
    for ratio in suite.ratios:
        pairs = zip(samples[ratio.numerator], samples[ratio.denominator], strict=True)
        values = [above.rate / below.rate for above, below in pairs]
        name = f"{ratio.numerator} / {ratio.denominator}"
        print(f"| {name} | {spread(values, '.2f')} | {verdict(ratio, statistics.median(values))} |")


def describe_machine() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    processor = {key.strip(): value.strip() for key, _, value in lines}
    blas, _ = run(sys.executable, ROOT / "bench/sgemm.py")
    return {
        "Processor": f"{processor.get('model name', platform.machine())}, {os.cpu_count()} threads",
        "System": platform.platform(),
        "eligo": subprocess.check_output([ELIGO, "--version"], text=True).strip(),
        "Stable-Baselines3": metadata.version("stable_baselines3"),
        "PyTorch": metadata.version("torch"),
        "Gymnasium": metadata.version("gymnasium"),
        "sgemm": f"{blas['version']}, {blas['flops_per_second'] / 1e9:.0f} GFLOP/s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write every sample to this file")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    machine = describe_machine()
    print("\n".join(f"- {key}: {value}" for key, value in machine.items()))
    results = {}
    for name in arguments.suites or SUITES:
        results[name] = measure(name, arguments.rounds)
        report(SUITES[name], results[name])
    if arguments.json:
        everything = {"machine": machine, "suites": results}
        arguments.json.write_text(json.dumps(everything, default=asdict, indent=1) + "\n")


if __name__ == "__main__":
    main()

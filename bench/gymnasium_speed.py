"""Times training through the bridge beside Gymnasium's SyncVectorEnv, which learns nothing.

Both step 64 copies of CartPole-v1, in turns, on the same single CPU. The ratio is the median
of the rounds' ratios. Neither time includes making the environments.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from programs import ELIGO, run

ENVS = 64
STEPS = 4096 * ENVS


def train() -> float:
    """With the trace rule, and its defaults for all else."""
    spec = {
        "env": {"gymnasium": "CartPole-v1"},
        "actor_critic": {},
        "rollout": {"envs_per_shard": ENVS},
        "stop": {"steps": STEPS},
    }
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.json")
        job.write_text(json.dumps(spec))
        result = run(ELIGO, "train", job, "--threads=1", "--json", f"--out={folder}/run").report
    return float(result["steps_per_second"])


def step(balance: bool) -> float:
    """With random actions, drawn beforehand, or with a rule whose episodes hardly ever end."""
    envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * ENVS)
    drawn = np.random.default_rng(0).integers(2, size=(STEPS // ENVS, ENVS))
    observations, _ = envs.reset(seed=0)
    start = time.perf_counter()
    for actions in drawn:
        if balance:
            actions = (observations[:, 2] + observations[:, 3] > 0).astype(np.int64)
        observations = envs.step(actions)[0]
    return STEPS / (time.perf_counter() - start)


def spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} | {min(values):{style}} to {max(values):{style}}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/gymnasium speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    count = parser.parse_args().rounds
    if count < 1:
        parser.error("--rounds must be at least 1")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    rounds = [(train(), step(balance=False), step(balance=True)) for _ in range(count)]
    trained, random, balanced = map(list, zip(*rounds, strict=True))
    print(f"Gymnasium {gymnasium.__version__}, {count} rounds of {STEPS:,} steps\n")
    print("| | Steps a second | Range | eligo's share | Range |\n|---|---|---|---|---|")
    print(f"| `eligo train` | {spread(trained, ',.0f')} | | |")
    shares = []
    for name, rates in (("random actions", random), ("long episodes", balanced)):
        ratios = [ours / theirs for ours, theirs in zip(trained, rates, strict=True)]
        print(f"| `SyncVectorEnv`, {name} | {spread(rates, ',.0f')} | {spread(ratios, '.0%')} |")
        shares.append(statistics.median(ratios))
    print(f"\nAt least 80%: {'met' if min(shares) >= 0.8 else 'missed'}")


if __name__ == "__main__":
    main()

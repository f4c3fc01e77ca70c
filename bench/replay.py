"""What SAC's replay takes of memory, of the disk and of each checkpoint's time, as it grows."""

import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from options import Options
from programs import train
from results import Result, Target, spread
from rounds import held_to
from workloads import Job, job_file

ROLLOUT = 2048  # Each has one update.
SMALL, LARGE = 100_000, 1_000_000
RAW_BYTES = 3 * 4 + 4 + 4 + 1  # Pendulum's observation, action, reward and ending.
JOB: Job = {
    "env": {"builtin": "Pendulum-v1"},
    "sac": {"updates_per_step": 1 / ROLLOUT},
    "rollout": {"shards": 4, "envs_per_shard": 16, "steps": 32},
}


def peak_bytes(steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        fields = {"stop.steps": steps, "sac.replay_steps": steps}
        return 1e6 * train(job_file(JOB, folder), fields).peak_megabytes


def checkpoint_each_rollout() -> tuple[int, list[float]]:
    """The bytes of all pieces, and the seconds from each to the next."""
    with tempfile.TemporaryDirectory() as folder:
        fields = {"stop.steps": LARGE, "checkpoint.every_updates": 1}
        train(job_file(JOB, folder), fields, f"--out={folder}/run")
        pieces = [path.stat() for path in Path(folder, "run/checkpoints").glob("*.replay")]
    written = sorted(piece.st_mtime for piece in pieces)
    gaps = [later - earlier for earlier, later in pairwise(written)]
    return sum(piece.st_size for piece in pieces), gaps


def replay(options: Options) -> Result:
    def milliseconds_before(steps: int, gaps: list[float]) -> float:
        return 1000 * fmean(gaps[: steps // ROLLOUT][-40:])

    rounds = []
    with held_to(1):
        for _ in range(options.rounds):
            disk, gaps = checkpoint_each_rollout()
            early, late = (milliseconds_before(steps, gaps) for steps in (SMALL, LARGE))
            # Both are large enough to fill the few megabytes that a checkpoint passes through.
            growth = (peak_bytes(4 * LARGE) - peak_bytes(LARGE)) / (3 * LARGE)
            rounds.append([growth / RAW_BYTES, disk / LARGE / RAW_BYTES, early, late, late / early])
    figures = {
        "Memory for each further step, over the raw size": Target(at_most=1.2),
        "Disk, over the raw size": Target(at_most=1.2),
        f"Milliseconds for a rollout and its checkpoint, at {SMALL:,} steps": Target(),
        f"The same at {LARGE:,}": Target(),
        "The second over the first": Target(),
    }
    result = Result("SAC's replay of Pendulum", None, "")
    for (name, target), values in zip(figures.items(), zip(*rounds, strict=True), strict=True):
        verdict = target.verdict(median(values))
        result.targets.append({"": name, "Figure": spread(list(values)), "Target": verdict})
    return result


SUITES = {"replay": replay}

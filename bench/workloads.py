"""The jobs that the suites time for a fixed number of steps, however well they learn."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from options import Options
from programs import Fields, example, train
from rounds import Sample, sample_of

Env = tuple[str, str]  # Its kind and its name, as a job has them.
Job = dict[str, Any]

# The default sizes of a job of millions of steps, for one that is timed over fewer.
LONG_PPO: Job = {
    "ppo": {"epochs": 10, "minibatches": 16},
    "rollout": {"shards": 4, "envs_per_shard": 4, "steps": 256},
}


def work(
    steps: int,
    envs: int,
    rollout: int,
    shards: int = 1,
    backend: str = "simd",
    traces: str = "carried",
) -> dict[str, object]:
    return {
        "stop.steps": steps,
        "stop.mean_return": 1e9,
        "rollout.shards": shards,
        "rollout.envs_per_shard": envs,
        "rollout.steps": rollout,
        "execution.backend": backend,
        "actor_critic.traces": traces,
    }


def mlp(width: int) -> dict[str, object]:
    return {"model.mlp.hidden": [width, width], "model.mlp.activation": "tanh"}


def checked(status: Fields, fields: Fields) -> None:
    if (status["state"], status["backend"]) != ("succeeded", fields["execution.backend"]):
        sys.exit(f"a job with {fields} reported {status}")


def eligo(name: str, fields: Fields, threads: int = 1) -> Callable[[Options], Sample]:
    """The entrant that trains an example with these fields."""

    def take(_: Options) -> Sample:
        finished = train(example(name), fields, threads=threads)
        checked(finished.report, fields)
        return sample_of(finished)

    return take


def same_ppo(env: Env, steps: int) -> Job:
    """As the peers have it: 16 × 128, 10 epochs of 16 minibatches, and nothing that they lack."""
    return {
        "env": dict([env]),
        "model": {"mlp": {"hidden": [64, 64], "activation": "tanh"}, "log_std": 0},
        "ppo": {"epochs": 10, "minibatches": 16, "recompute_advantages": False, "held_noise": 0},
        "normalize": {"observations": False, "rewards": False, "actions": False},
        "rollout": {"shards": 1, "envs_per_shard": 16, "steps": 128},
        "stop": {"steps": steps},
    }


def job_file(job: Job, folder: str) -> Path:
    path = Path(folder, "job.json")
    path.write_text(json.dumps(job))
    return path


def eligo_on(job: Job, threads: int = 1) -> Callable[[Options], Sample]:
    """The entrant that trains this job."""

    def take(_: Options) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            return sample_of(train(job_file(job, folder), {}, threads=threads))

    return take

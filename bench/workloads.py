"""The jobs that the suites time for a fixed number of steps, however well they learn."""

import sys
from collections.abc import Callable

from options import Options
from programs import Fields, example, train
from rounds import Sample, sample_of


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

"""What the tests share of the Gymnasium environments in probes.py and habits.py."""

import json

import pytest

SMALL = {"rollout": {"envs_per_shard": 2, "steps": 8}, "stop": {"steps": 160}}

either_algorithm = pytest.mark.parametrize(
    "algorithm",
    [{"actor_critic": {}}, {"ppo": {"minibatches": 4, "epochs": 4}}],
    ids=["actor_critic", "ppo"],
)


def probe(name, **options):
    """The `env` of a job."""
    return {"factory": f"probes:{name}", "options": options}


def habit(name, **options):
    return {"factory": f"habits:{name}", "options": options}


def train(eligo, env, expect=0, **fields):
    """Trains into the folder `run`, briefly unless told otherwise."""
    job = eligo.job(env=env, **SMALL | fields)
    return eligo.json("train", job, "--out", "run", "--threads", 1, expect=expect)


def refusal(eligo, env):
    """What `train` says of a job that it does not begin."""
    message = eligo.run("train", eligo.job(env=env), expect=2).stderr
    assert not (eligo.folder / "runs").exists()
    return message


def evaluate(eligo, *flags):
    return eligo.json("eval", "run/policy.safetensors", "--allow-env", "*", *flags)


def notes(eligo, name):
    """Takes the whole lines that the probes have written to a file."""
    path = eligo.folder / name
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]

"""Images, sets and a critic's own parts, in job files."""

import sys

import numpy as np
import pytest
import yaml
from exported import Exported
from manual import block
from observed import Crowd, Dots, Market, share_right

pytestmark = pytest.mark.usefixtures("python")

SMALL = {"shards": 1, "envs_per_shard": 4, "steps": 16}
# Prints a command's peak memory. A child of this process would start with this one's.
PEAK = (
    sys.executable,
    "-c",
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)",
)
STILL = {"learning_rate": 0}  # So that the actions do not collapse into one.


def train(eligo, name, steps, env=None, **fields):
    """Returns the policy's path. The algorithm is PPO unless another is given."""
    env = {"factory": f"observed:{name}"} | (env or {})
    fields |= {} if {"sac", "actor_critic", "ppo"} & set(fields) else {"ppo": {}}
    job = eligo.folder / "job.yaml"
    job.write_text(yaml.safe_dump({"env": env, "stop": {"steps": steps}} | fields))
    out = eligo.folder / f"run{len(list(eligo.folder.glob('run*')))}"
    eligo.run("train", job, "--out", out, "--threads=1")
    return out / "policy.safetensors"


@pytest.mark.parametrize("channels_last", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_task_is_learned_from_pixels_with_no_settings(eligo, package, channels_last):
    options = {"channels_last": channels_last}
    policy = package.Policy(train(eligo, "Dots", 2_000, {"options": options}))
    assert policy.tensors["image0.0.weight"].shape == (16, 3, 4, 4)
    assert share_right(policy, Dots(**options)) > 0.95  # Guessing gets 0.25.


@pytest.mark.parametrize("algorithm", ["actor_critic", "sac"])
def test_the_other_algorithms_convolve_an_image_with_its_history(eligo, package, algorithm):
    env = {"history": 2, "options": {"channels_last": algorithm == "sac"}}
    fields = {algorithm: {"updates_per_step": 0.05} if algorithm == "sac" else {}}
    policy = package.Policy(train(eligo, "Dots", 128, env, rollout=SMALL, **fields))
    assert policy.tensors["image0.0.weight"].shape == (16, 6, 4, 4)


def test_a_rollout_keeps_pixels_as_bytes(eligo):
    def peak(steps):
        job = eligo.job(
            env={"factory": "observed:Dots", "options": {"side": 100}},
            model={"mlp": {"hidden": []}},
            ppo={"epochs": 1, "minibatches": steps // 16},
            rollout=SMALL | {"steps": steps},
            normalize={"observations": False},
            stop={"steps": 1},
        )
        return int(eligo.run("train", job, "--threads=1", under=PEAK).stdout.splitlines()[-1])

    added_pixels = 4 * (512 - 256) * 100 * 100 * 3
    ratio = (peak(512) - peak(256)) / added_pixels
    assert 0.8 < ratio < 1.3


def test_a_critic_that_sees_a_hidden_parameter_helps(eligo, package):
    def score(env):
        paths = [train(eligo, "Market", 3_000, env, seed=seed) for seed in range(2)]
        return [share_right(package.Policy(path), Market()) for path in paths]

    seeing, blind = score({"critic_only": ["trend"]}), score({"options": {"shows_trend": False}})
    assert min(seeing) > max(blind) + 0.2


@pytest.mark.parametrize("algorithm", ["ppo", "actor_critic", "sac"])
def test_no_policy_asks_for_the_critics_own_parts(eligo, package, algorithm):
    env = {"critic_only": ["trend"]}
    path = train(eligo, "Market", 128, env, rollout=SMALL, optimizer=STILL, **{algorithm: {}})
    policy = package.Policy(path)
    signal = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    up, down = ({"signal": signal, "trend": np.full((50, 1), x, np.float32)} for x in (1, -1))
    actions = policy({"signal": signal})
    assert len(set(actions)) > 1
    assert (policy(up) == actions).all() and (policy(down) == actions).all()
    assert (policy.value(up) != policy.value(down)).any()
    with pytest.raises(ValueError, match="trend"):
        policy.value({"signal": signal})
    assert (Exported(eligo, path)(signal) == actions).all()
    by_parts = Exported(eligo, path, "--parts")
    assert [name for name, _, _ in by_parts.inputs] == ["observation.signal"]


@pytest.mark.parametrize(
    ("parts", "model", "error"),
    [
        (["trnd"], {}, '"trnd"'),
        (["trend", "signal"], {}, "leaves the actor nothing to see"),
        (["trend"], {"graph": {"actor": "observation", "critic": "observation"}}, "to the actor"),
    ],
)
def test_a_part_that_cannot_be_the_critics_own_is_refused(eligo, parts, model, error):
    job = eligo.job(env={"factory": "observed:Market", "critic_only": parts}, model=model)
    assert error in eligo.run("check", job, expect=2).stderr


def test_the_manuals_attention_learns_and_ignores_absent_rows(eligo, package):
    fields = yaml.safe_load(block("docs/models.md", "yaml", "softmax"))
    path, other = (
        train(eligo, "Crowd", 3_000, {"options": {"junk": j}}, **fields) for j in (1, 1e4)
    )
    policy = package.Policy(path)
    assert share_right(policy, Crowd(1e6)) > 0.85
    # The flags come first. They are left as they are, and the present rows share their statistics.
    mean, variance = (policy.tensors[f"normalizer.observations.{x}"] for x in ("mean", "variance"))
    assert (variance[:6] == -1).all() and (variance[6:].reshape(6, 5) == variance[6:11]).all()
    np.testing.assert_allclose([mean[6:], variance[6:]], 100, rtol=0.1)
    for name, tensor in package.Policy(other).tensors.items():
        np.testing.assert_array_equal(tensor, policy.tensors[name])

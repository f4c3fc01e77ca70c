"""`eligo.train(Env, model=module)`, from the module to the deployed policy."""

import json
import re
import sys
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from extractors import EXTRACTORS
from gymnasium import spaces
from harness import BIN, SUPPORT
from manual import blocks
from networks import DeepSets, Function, SharedAndFrozen, Transformer, elu
from observed import Crowd, Market, Sampled, reals, share_right
from torch import nn

SMALL = {"rollout": {"shards": 2, "envs_per_shard": 2, "steps": 16}, "quiet": True}
ALGORITHMS = {
    "ppo": {"epochs": 2, "minibatches": 2},
    "actor_critic": {},
    "sac": {"warm_up_steps": 64, "batch_size": 16, "updates_per_step": 0.125},
}


slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture
def train(eligo, package, monkeypatch):
    """`eligo.train`, in this process, of a job of a few updates."""
    monkeypatch.chdir(eligo.folder)
    monkeypatch.setenv("ELIGO_PROGRAM", str(BIN / "eligo"))
    torch.manual_seed(0)
    return partial(package.train, steps=256, **SMALL)


@pytest.fixture
def server(cluster, tmp_path):
    """The address of one whose worker cannot import PyTorch."""
    (tmp_path / "torch.py").write_text("raise ImportError('this worker has no PyTorch')")
    cluster.eligo.env |= {"ELIGO_PYTHON": sys.executable, "PYTHONPATH": f"{tmp_path}:{SUPPORT}"}
    cluster.worker("--allow-env", "factory:observed:*")
    return cluster.address


def crowd(**options):
    return {"env": {"factory": "observed:Crowd", "options": options}}


def batch_of(env, count=20):
    env.reset(seed=1)
    samples = [env.ask(env.np_random)[0] for _ in range(count)]
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def logits(module, policy, observation):
    module.load_state_dict(policy.state_dict())
    features = module(policy.module_input(observation)).detach().flatten(1).numpy()
    return features @ policy.tensors["actor.output.weight"].T + policy.tensors["actor.output.bias"]


def hash_of(run):
    return run.job.parameters_sha256


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_module_trains_to_the_same_bits_here_and_without_pytorch(train, server, algorithm):
    module, settings = Transformer(width=8), {algorithm: ALGORITHMS[algorithm]}
    first = {key: tensor.clone() for key, tensor in module.state_dict().items()}
    here = train(crowd(), model=module, **settings)
    assert hash_of(train(crowd(), model=module, server=server, **settings)) == hash_of(here)
    trained = here.policy.state_dict()
    for key, tensor in module.state_dict().items():
        assert torch.equal(tensor, first[key])
        assert 0 < (trained[key] - tensor).abs().max() < 0.2, key
    observation = batch_of(Crowd())
    np.testing.assert_array_equal(
        logits(module, here.policy, observation).argmax(1), here.policy(observation)
    )


@pytest.mark.parametrize("algorithm", ["ppo", slow("actor_critic"), slow("sac")])
def test_an_absent_row_changes_no_bit_of_training_and_no_action(train, algorithm):
    module = Transformer(width=8) if algorithm == "ppo" else DeepSets()
    settings = {"model": module, algorithm: ALGORITHMS[algorithm]}
    run, other = (train(crowd(junk=junk, amounts=True), **settings) for junk in (1, -1e4))
    assert hash_of(run) == hash_of(other)
    quiet, loud = batch_of(Crowd(1)), batch_of(Crowd(1e6))
    actions = run.policy(quiet)
    assert len(np.unique(actions)) == len(actions)
    np.testing.assert_array_equal(run.policy(loud), actions)
    session = onnxruntime.InferenceSession(run.export("policy.onnx", parts=True))
    exported = [
        session.run(None, {f"observation.{key}": np.float32(x) for key, x in each.items()})[0]
        for each in (quiet, loud)
    ]
    np.testing.assert_array_equal(*exported)
    np.testing.assert_allclose(exported[0], actions, atol=1e-5)


@pytest.mark.parametrize("algorithm", [slow("ppo"), slow("actor_critic"), "sac"])
def test_what_is_frozen_or_unused_comes_back_as_it_was(train, algorithm):
    module = SharedAndFrozen()
    run = train(partial(Sampled, reals(7)), model=module, **{algorithm: ALGORITHMS[algorithm]})
    trained, first = run.policy.state_dict(), module.state_dict()
    moved = {key for key in first if not torch.equal(trained[key], first[key].float())}
    layers = [
        f"{layer}.{part}" for layer in ("twice", "alias", "norm") for part in ("weight", "bias")
    ]
    assert moved == {*layers, "tied.weight", "tied.bias", "half_frozen.bias"}


@pytest.mark.parametrize("where", ["here", slow("on a server")])
def test_a_run_resumes_with_a_module_that_has_other_weights(train, request, where):
    settings = {"actor_critic": {}, "steps": 512, "out": "cut"}
    settings |= {} if where == "here" else {"server": request.getfixturevalue("server")}
    module = DeepSets()
    cut = train(crowd(pause=1e-3), model=module, callback=lambda _: False, **settings)
    assert cut.job.steps < 512
    resumed = train(crowd(pause=1e-3), model=DeepSets(), resume=True, **settings)
    assert hash_of(resumed) == hash_of(train(crowd(), model=module, steps=512, actor_critic={}))


def test_a_module_serves_a_job_file_evaluations_and_a_warm_start(train, eligo, python):
    job = eligo.job(**crowd(), model={"mlp": {}, "log_std": -1}, evaluation={"episodes": 2})
    run = train(job, model=DeepSets())
    assert run.evaluations and run.evaluate(3).mean_episode_length == 8
    assert run.best_policy.state_dict().keys() == DeepSets().state_dict().keys()
    # The run's own job file has the graph and names the first weights.
    assert eligo.json("check", run.path / "job.yaml")["spec"]["model"]["weights"]
    model = {"torch": DeepSets(), "init_from": run.path / "policy.safetensors"}
    warm = train(job, model=model, optimizer={"learning_rate": 0})
    assert hash_of(warm) == hash_of(run)


@pytest.mark.slow
def test_a_sweep_takes_a_module_and_keeps_its_runs(train, package):
    settings = {"vary": {"ppo.epochs": [1, 2]}, "seeds": 1, "steps": 128, "out": "sweep"} | SMALL
    module = DeepSets()
    first, again = (package.sweep(crowd(), model=module, **settings) for _ in range(2))
    assert len({hash_of(result.runs[0]) for result in first}) == 2
    assert [result.runs[0].path for result in first] == [result.runs[0].path for result in again]


def test_a_module_sees_the_history_one_hots_and_raw_integers(train):
    space = spaces.Dict(
        {"kind": spaces.Box(0, 8, (2,), np.int64), "mode": spaces.Discrete(3), "x": reals(4)}
    )

    def forward(m, o):
        return m.linear(torch.cat([m.kinds(o["kind"].long()).flatten(2), o["mode"], o["x"]], 2))

    module = Function(forward, kinds=nn.Embedding(9, 2), linear=nn.Linear(11, 5))
    policy = train(partial(Sampled, space), model=module, env={"history": 3}).policy
    space.seed(0)
    for _ in range(12):
        observation = space.sample()
        seen = policy.module_input(observation)
        assert seen["kind"][0, -1].tolist() == observation["kind"].tolist()
        assert seen["mode"][0, -1].tolist() == np.eye(3)[observation["mode"]].tolist()
        assert logits(module, policy, observation).argmax() == policy(observation)


def test_a_mask_may_be_a_column_of_the_rows(train):
    def forward(m, x):
        return m.each(x[..., 1:]).masked_fill(x[..., :1] == 1, 0).sum(1)

    run = train(partial(Sampled, reals(4, 3)), model=Function(forward, each=elu(2)))
    assert re.search(r"column: 0,?\s+absent: 1", (run.path / "job.yaml").read_text())
    flags, first, second = run.policy.tensors["normalizer.observations.variance"].reshape(4, 3).T
    assert set(flags) == {-1} and len({*first, *second}) == 2


def test_a_module_may_give_the_critic_its_own_parts_but_not_the_actor(train, package):
    def apart(m, o):
        return m.actor(o["signal"]), m.critic(torch.cat([o["signal"], o["trend"]], 1))

    env = {"critic_only": ["trend"]}
    module = Function(apart, actor=elu(4), critic=elu(5))
    assert train(Market, model=module, env=env).policy({"signal": [0, 1, 0, 0]}) in range(4)
    module.function = lambda m, o: apart(m, o)[::-1]
    with pytest.raises(package.Error, match='brings the part "trend" to the actor'):
        train(Market, model=module, env=env)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, (*_, refusal) in EXTRACTORS.items() if not refusal]
)
def test_another_librarys_extractor_trains(train, name):
    make, space, _ = EXTRACTORS[name]
    run = train(partial(Sampled, space), model=make(), ppo=ALGORITHMS["ppo"])
    assert run.job.state == "succeeded"


def test_a_refusal_comes_before_any_run(train, package, eligo):
    with pytest.raises(
        package.Error, match="cannot train this Sequential: dropout in the submodule"
    ):
        train(eligo.job(), model=nn.Sequential(nn.Linear(4, 4), nn.Dropout()))
    assert not (eligo.folder / "runs").exists()


def test_the_manuals_page_runs(scripts):
    text = "\n".join(blocks("docs/pytorch.md", "python"))
    last = "print([score.mean_return, int(action), int(by_hand), int(served)])"
    printed = scripts.run(scripts.write(text + last, before="")).stdout
    score, *actions = json.loads(printed.splitlines()[-1])
    assert score > 0.85 and len(set(actions)) == 1  # Guessing scores 0.5.


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("make", [DeepSets, Transformer])
def test_a_module_learns_with_no_settings(train, package, algorithm, make):
    steps = {"ppo": 10_000, "actor_critic": 60_000, "sac": 3_000}[algorithm]
    run = package.train(Crowd, model=make(), steps=steps, quiet=True, **{algorithm: {}})
    assert share_right(run.policy, Crowd()) > 0.85

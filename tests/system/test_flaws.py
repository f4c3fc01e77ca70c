"""What would train wrongly is refused before it begins, and what only looks like it is not."""

import re

import pytest
from cluster import Cluster
from run_folder import progress
from simulators import SMALL, evaluate, habit, train

pytestmark = pytest.mark.usefixtures("python")

JOB = SMALL | {"actor_critic": {}}
STORED = {"normalize": {"version": 1}}  # As the jobs of earlier releases have it.
WRAPPERS = ["NormalizeObservation", "NormalizeReward"]


def flawed(name, kind="factory", **options):
    return {kind: f"flawed:{name}", "options": options}


def said(eligo, env, expect, **fields):
    """What `train` says. A job that it refuses leaves no run."""
    stderr = eligo.run("train", eligo.job(env=env, **JOB | fields), expect=expect).stderr
    assert (eligo.folder / "runs").exists() == (expect == 0)
    return stderr


@pytest.mark.parametrize(
    ("place", "wrapper"),
    list(zip(["alone", "around", "SyncVectorEnv", "AsyncVectorEnv"], WRAPPERS * 2, strict=True)),
)
def test_a_wrapper_with_running_statistics_is_refused(eligo, wrapper, place):
    env = flawed("normalized_batch", "vector", wrapper=wrapper, place=place)
    env = flawed("normalized", wrapper=wrapper) if place == "alone" else env
    assert re.search(f"wrapped in {wrapper}.*remove it, since normalize", said(eligo, env, 2))


def test_a_wrapper_with_frozen_statistics_trains_and_is_not_scored_with_running_ones(eligo):
    options = {"wrapper": "NormalizeReward", "frozen": True}
    said(eligo, flawed("normalized_batch", "vector", place="AsyncVectorEnv", **options), 0)
    train(eligo, flawed("normalized", **options), **JOB)
    words = ("eval", "run/policy.safetensors", "--allow-env=*", "--set=env.options.frozen=false")
    assert "NormalizeReward" in eligo.run(*words, expect=2).stderr


def test_a_stored_run_with_a_flaw_resumes_and_is_scored(eligo):
    train(eligo, flawed("normalized", wrapper=WRAPPERS[0]), **JOB, **STORED)
    job = eligo.job(env=flawed("normalized", wrapper=WRAPPERS[0]), stop={"steps": 320})
    assert eligo.json("train", job, "--out=run", "--resume")["steps"] == 320
    scored = eligo.run("eval", "run/policy.safetensors", "--allow-env=*", "--episodes=1")
    assert "NormalizeObservation" in scored.stderr


def test_check_a_sweep_and_a_service_refuse_a_flaw_too(eligo, cluster):
    job = eligo.job(env=flawed("normalized", wrapper=WRAPPERS[1]), **JOB)
    for words in (["check"], ["sweep", "--seeds=1"]):
        assert WRAPPERS[1] in eligo.run(*words, job, expect=2).stderr
    cluster.worker("--allow-env=*")
    assert WRAPPERS[1] in cluster.wait(cluster.submit(job), expect=1)["error"]


@pytest.mark.parametrize(
    "env", [pytest.param(habit("SharedWorld"), marks=pytest.mark.slow), flawed("SharedCue")]
)
def test_copies_that_share_state_are_refused(eligo, env):
    assert re.search("share state.*rollout.envs_per_shard: 1", said(eligo, env, 2))


@pytest.mark.parametrize(
    ("env", "note"),
    [
        (habit("Dice"), "a random generator that they share"),
        (flawed("Noisy", source="normal"), "a random generator that they share"),
        (flawed("Noisy", source="module"), "depends on the earlier ones"),
        (flawed("SharedDays"), "depends on the earlier ones"),
    ],
)
def test_copies_may_share_a_generator_or_a_list_of_episodes(eligo, env, note):
    assert note in said(eligo, env, 0)


def test_an_environment_with_a_fixed_seed_is_scored_on_different_episodes(eligo):
    train(eligo, flawed("OwnSeed"), **JOB)
    evaluate(eligo, "--episodes=20", "--episodes-csv=scores.csv")
    assert len({row["return"] for row in progress(eligo.folder, "scores.csv")}) == 20


@pytest.mark.parametrize(("mask", "expect"), [([1, 1, 0], 2), ([2, 1, 0], 0), ([0, 0, 0], 0)])
def test_a_mask_that_forces_switches_on_and_never_leaves_a_choice_is_refused(eligo, mask, expect):
    message = said(eligo, flawed("Switches", mask=mask), expect)
    assert ("action_masks() has only 0 and 1" in message) == bool(expect)


@pytest.mark.parametrize(
    ("env", "cure"),
    [
        (flawed("Reading", offset=1e9, scale=1), "subtract its offset"),
        (flawed("readings", "vector", offset=1.7e9, scale=600), "subtract its offset"),
        (flawed("Reading", offset=17 * 10**17, scale=10**7, dtype="int64"), "subtract its offset"),
        (flawed("Reading", offset=1, scale=1e-9, moves=False), "subtract its offset"),
        (flawed("Reading", offset=0, scale=1e-50), "scale it up"),
        (flawed("Reading", offset=0, scale=1e50), "scale it down"),
    ],
)
def test_a_feature_that_float32_cannot_hold_is_refused(eligo, env, cure):
    assert re.search(
        rf"observation\['levels'\]\[1\] is from .*float32.*{cure}", said(eligo, env, 2)
    )


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({"offset": 1e9 + 1, "scale": 0}, {}),
        ({"offset": 1.7e9, "scale": 1e6}, {}),
        ({"offset": 10**7, "scale": 3, "dtype": "int64"}, {}),
        ({"offset": 0, "scale": 1e-20}, {}),
        ({"offset": 1, "scale": 1e-9}, {}),
        ({"offset": 1e9, "scale": 1}, STORED),
    ],
    ids=["constant", "wide", "exact", "small", "tremor", "stored"],
)
def test_other_features_of_64_bits_train(eligo, options, fields):
    message = said(eligo, flawed("Reading", **options), 0, **fields)
    assert ("float32" in message) == bool(fields)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("hidden", ["task.py", "pay.py", "shop/pay.py"])
def test_a_file_beside_the_job_must_not_be_hidden_by_a_different_one(eligo, hidden):
    make = "import habits, pay\ndef make():\n    return habits.Ledger(pay.PAY)\n"
    files = {"task.py": make, "pay.py": "PAY = 1\n"}
    if "/" in hidden:
        make = make.replace(", pay", "\nfrom shop import pay")
        files = {"shop/__init__.py": make, hidden: "PAY = 1\n"}
    for name, text in files.items():
        write(eligo.folder / "own" / name, text)
        if name == hidden or "/" in name:
            write(eligo.folder / name, text)
    env = {"factory": "shop:make" if "/" in hidden else "task:make"}
    job = eligo.job("own/job.yaml", env=env, **JOB)
    assert eligo.json("train", job)["mean_return"] == 10
    write(eligo.folder / hidden, files[hidden] + "PAY = -1\n")
    assert f"which hides {eligo.folder}/own/{hidden};" in eligo.run("train", job, expect=2).stderr


def set_price(eligo, price):
    write(eligo.folder / f"{price}.txt", str(price))
    eligo.env["PRICES"] = f"{price}.txt"


def test_a_worker_with_other_data_is_named_and_does_not_get_the_job(eligo):
    cluster = Cluster(eligo).serve()
    set_price(eligo, 1)
    cluster.worker("--allow-env=*")
    fields = {"rollout": {"shards": 2, "envs_per_shard": 1, "steps": 8}, "stop": {"steps": 10**9}}
    job = cluster.submit(eligo.job(env=flawed("Priced"), **JOB | fields))
    cluster.reach(job, lambda status: status["steps"] > 0)
    set_price(eligo, 2)
    odd = cluster.worker("--allow-env=*")
    cluster.logged(cluster.server, f"worker {odd.name} cannot run it: .*other episodes")
    steps = cluster.status(job)["steps"]
    status = cluster.reach(job, lambda status: status["steps"] > steps + 100)
    assert status["bit_exact"] and status["mean_return"] == 10 and status["workers"] == 1


def test_a_run_resumes_with_other_data_and_says_so(eligo):
    set_price(eligo, 1)
    train(eligo, flawed("Priced"), **JOB)
    set_price(eligo, 2)
    resumed = eligo.json("train", "job.yaml", "--out=run", "--resume", "--set=stop.steps=320")
    assert resumed["steps"] == 320 and "other episodes" in resumed["inexact_reason"]

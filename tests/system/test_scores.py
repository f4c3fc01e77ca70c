"""What eligo reports of environments as people write them can be trusted."""

import json
import os
import re
import shutil

import onnx
import pytest
from cluster import Cluster
from harness import SUPPORT
from run_folder import progress
from simulators import SMALL, either_algorithm, evaluate, habit, refusal, train

pytestmark = pytest.mark.usefixtures("python")

ALONE = {"rollout": {"envs_per_shard": 1, "steps": 32}}
PLAY = ("eval", "run/policy.safetensors", "--allow-env=*")


@either_algorithm
def test_a_few_lucky_episodes_do_not_make_the_best(eligo, algorithm):
    fields = {"rollout": {"shards": 1, "envs_per_shard": 64, "steps": 8}, "stop": {"steps": 25e4}}
    env = habit("Errand") | {"max_episode_steps": 200}
    train(eligo, env, **algorithm, **fields, checkpoint={"every_updates": 2, "keep": 1})
    best = eligo.json("eval", "run/best.safetensors", "--allow-env=*", "--sample")
    assert best["mean_return"] > -25


def test_eval_holds_no_more_copies_than_a_shard(eligo):
    fields = {"rollout": {"envs_per_shard": 1, "steps": 16}, "stop": {"steps": 12_000}}
    train(eligo, habit("SharedWorld"), **fields)
    assert evaluate(eligo, "--episodes", 20)["mean_return"] > 20


def test_an_environment_of_one_copy_a_process_is_checked_evaluated_and_played(eligo):
    job = eligo.job(env=habit("Hermit"), **ALONE)
    assert all(finding["passed"] for finding in eligo.json("check", job)["conformance"])
    assert train(eligo, habit("Hermit"), **ALONE, evaluation={"every_steps": 100})["bit_exact"]
    assert evaluate(eligo, "--episodes", 3)["episodes"] == 3


def test_one_copy_plays_every_recorded_day(eligo):
    train(eligo, habit("Days"))
    score = evaluate(eligo, "--envs", 1, "--episodes-csv", "out/days.csv")
    assert score["mean_return"] == pytest.approx(49.5)
    rows = progress(eligo.folder, "out/days.csv")
    assert [float(row["return"]) for row in rows] == pytest.approx(list(range(100)))


@pytest.mark.parametrize(
    "days, stay, mean",
    [(20, 1, 9.5), (7, 1, 3), (100, 70, 0.5)],
    ids=["record", "week", "slow_counter"],
)
def test_one_copy_evaluates_an_environment_that_remembers_and_a_resume_is_inexact(
    eligo, days, stay, mean
):
    env = habit("Days", days=days, stay=stay)
    evaluation = {"episodes": 140, "every_steps": 1000}
    job = eligo.job(env=env, **SMALL, evaluation=evaluation, optimizer={"learning_rate": 1e-3})
    result = eligo.run("train", job, "--out=run", "--json")
    status = json.loads(result.stdout)
    assert "depends on the earlier ones" in result.stderr and status["bit_exact"]
    assert status["evaluation_return"] == evaluate(eligo, "--episodes=140")["mean_return"] == mean
    resumed = eligo.json("train", job, "--out=run", "--resume", "--set=stop.steps=176")
    assert "could not be brought back" in resumed["inexact_reason"]


def test_greedy_episodes_do_not_depend_on_the_number_of_copies(eligo):
    train(eligo, {"gymnasium": "Pendulum-v1", "max_episode_steps": 5})
    first, *others = (evaluate(eligo, "--episodes", 40, "--envs", envs) for envs in (16, 1, 7))
    assert others == [first, first] and first["std_return"] > 0


@either_algorithm
@pytest.mark.parametrize("name", ["Dice", "Opponent"])
def test_runs_that_draw_from_the_global_generators_repeat(eligo, algorithm, name):
    job = eligo.job(env=habit(name), **SMALL, **algorithm, execution={"reproducible": True})
    first, second = (eligo.json("train", job, "--threads", threads) for threads in (1, 2))
    assert first["bit_exact"] and first["parameters_sha256"] == second["parameters_sha256"]


def test_an_environment_that_does_not_repeat_is_never_called_bit_exact(eligo):
    job = eligo.job(env=habit("Entropy"), execution={"reproducible": True})
    assert "execution.reproducible cannot hold" in eligo.run("train", job, expect=2).stderr
    status = train(eligo, habit("Entropy"))
    assert (
        not status["bit_exact"] and "other episodes for the same seeds" in status["inexact_reason"]
    )


def test_an_environment_that_follows_the_order_of_a_set_needs_the_users_own_hash_seed(eligo):
    eligo.env.pop("PYTHONHASHSEED", None)
    assert "it follows the order of a set" in refusal(eligo, habit("Gauges"))
    eligo.env["PYTHONHASHSEED"] = "5"
    assert train(eligo, habit("Gauges"))["bit_exact"]


def write_module(eligo, folder, pay, line_end="\n"):
    path = eligo.folder / folder / "shop.py"
    path.parent.mkdir(exist_ok=True)
    text = f"import habits\ndef make():\n    return habits.Ledger({pay})\n"
    path.write_text(text, newline=line_end)
    eligo.env["PYTHONPATH"] = os.pathsep.join(map(str, (path.parent, SUPPORT)))
    return path


def test_a_worker_with_other_code_is_named_and_does_not_get_the_job(eligo):
    cluster = Cluster(eligo).serve()
    write_module(eligo, "first", 1)
    cluster.worker("--allow-env=*")
    fields = {"rollout": {"shards": 3, "envs_per_shard": 1}, "stop": {"steps": 10**9}}
    job = cluster.submit(eligo.job(env={"factory": "shop:make"}, **fields))
    cluster.reach(job, lambda status: status["steps"] > 0)
    path = write_module(eligo, "second", 2)
    odd = cluster.worker("--allow-env=*")
    cluster.logged(cluster.server, f"worker {odd.name} cannot run it: .*other code.*{path}")
    write_module(eligo, "third", 1, line_end="\r\n")
    cluster.worker("--allow-env=*")
    status = cluster.reach(job, lambda status: status["workers"] == 2 and status["mean_return"])
    assert status["bit_exact"] and status["mean_return"] == 10
    assert cluster.workers()[odd.name]["applied_gradients"] == 0


def test_a_run_goes_on_with_edited_code_and_says_so_and_its_new_rate(eligo):
    write_module(eligo, "code", 1)
    train(eligo, {"factory": "shop:make"})
    write_module(eligo, "code", 20)
    result = eligo.run("train", "job.yaml", "--out=run", "--resume", "--set=stop.steps=320")
    assert "the learning rate was 0, and goes on from 0.001\n" in result.stderr
    assert "no: the environment's code changed" in result.stdout


def test_eval_cuts_off_and_counts_episodes_that_never_end(eligo):
    train(eligo, habit("Idle"), stop={"steps": 1600})
    assert evaluate(eligo, "--episodes", 3, "--max-episode-steps", 50)["mean_episode_length"] == 50
    result = eligo.run(*PLAY, "--episodes=2")
    assert "; 2 cut off" in result.stdout and "--max-episode-steps" in result.stderr
    endless = eligo.start(*PLAY, "--max-episode-steps", 10**12)
    Cluster.logged(endless, r"0 of 100 episodes, [\d,]+ steps")


@either_algorithm
def test_the_return_under_a_clipping_wrapper_is_shown_too(eligo, algorithm):
    status = train(eligo, habit("clipped_ledger"), **algorithm)
    for score in (status, evaluate(eligo, "--episodes", 2)):
        assert (score["mean_return"], score["metrics"]["episode_return"]) == (10, 70)


def test_small_returns_keep_their_digits(eligo):
    job = eligo.job(env=habit("Ledger", pay=1.23e-5), **SMALL)
    assert re.search(r"mean return +0.000123\n", eligo.run("train", job, "--out=run").stdout)
    assert "mean return 0.000123 " in eligo.run(*PLAY, "--episodes=1").stdout


def test_eval_suggests_sampling_where_the_greedy_policy_is_far_worse(eligo):
    train(eligo, habit("Coin"), optimizer={"learning_rate": 0})
    assert "try --sample" in eligo.run(*PLAY).stderr
    assert "--sample" not in eligo.run(*PLAY, "--sample").stderr


def test_eval_changes_the_environment_and_nothing_else(eligo):
    train(eligo, habit("Ledger"))
    changes = ["--set=env.options.pay=3", "--set=env.metrics.cost=max"]
    score = evaluate(eligo, "--episodes", 2, *changes)
    assert (score["mean_return"], score["metrics"]["cost"]) == (30, 10)
    assert "only `env`" in eligo.run(*PLAY, "--set=seed=1", expect=2).stderr
    assert "job.yaml exists" in eligo.run(*PLAY, "--episodes-csv=job.yaml", expect=2).stderr


METRICS = {"cost": "mean", "peak": "max", "a/b <i>": "last", "rare": "sum", "typo": "sum"}
MEANS = {"cost": 5.5, "peak": 0, "a/b <i>": 10, "rare": 2, "is_success": 1}


@either_algorithm
def test_metrics_reach_the_status_the_curve_the_report_and_eval(eligo, algorithm):
    job = eligo.job(env=habit("Ledger") | {"metrics": METRICS}, **SMALL, **algorithm)
    result = eligo.run("train", job, "--out=run")
    assert re.search(r"env/cost +5.50\n", result.stdout)
    assert re.findall("env.metrics names (.*), which no", result.stderr) == ['"typo"']
    assert eligo.json("train", job, "--out=run", "--resume")["metrics"] == MEANS
    assert evaluate(eligo, "--episodes", 3)["metrics"] == MEANS
    last = progress(eligo.folder / "run")[-1]
    assert {key: float(last[f"env/{key}"]) for key in MEANS} == MEANS
    assert '"env/a/b \\u003ci\\u003e":' in (eligo.folder / "run/report.html").read_text()


def test_a_metric_that_is_no_number_is_an_error_only_if_the_job_names_it(eligo):
    env = habit("Ledger", cost="3")
    assert "limit of 64" in refusal(eligo, env | {"metrics": dict.fromkeys(range(65), "sum")})
    assert train(eligo, env)["metrics"] == {}
    shutil.rmtree(eligo.folder / "run")
    error = train(eligo, env | {"metrics": {"cost": "sum"}}, expect=1)["error"]
    assert "env.metrics names 'cost', but info has '3' there" in error


def test_a_float32_export_computes_nothing_in_float64(eligo):
    """OpenCV 4 gets that wrong. tests/packages runs it."""
    eligo.run("train", eligo.job(), "--out=run")
    eligo.run("export", "run/policy.safetensors", "--onnx=policy.onnx")
    types = {each.data_type for each in onnx.load(eligo.folder / "policy.onnx").graph.initializer}
    assert types == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}

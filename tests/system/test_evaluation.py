"""Evaluation during training, and TensorBoard's view of a run."""

import signal

import numpy as np
import pytest
from harness import until
from monitoring import Scrape
from run_folder import checkpoints, metadata, progress
from simulators import SMALL, either_algorithm, habit, probe, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

JOB = {
    "model": {"mlp": {"hidden": [16]}},
    "optimizer": {"learning_rate": 3e-3},
    "rollout": {"shards": 3, "envs_per_shard": 4, "steps": 16},
    "stop": {"steps": 192 * 40},
    "checkpoint": {"every_updates": 112},
}
EVALUATION = {"every_steps": 1000, "episodes": 5}


def evaluations(run):
    return progress(run, "evaluation.csv")


def tensorboard_of(run):
    return EventAccumulator(str(run / "tensorboard"), size_guidance={"scalars": 0}).Reload()


def assert_tensorboard_has_the_curves(run, opened=None):
    events = opened.Reload() if opened else tensorboard_of(run)
    rows = progress(run)
    columns = {name: (rows, name) for name in rows[0] if name != "steps"}
    if (run / "evaluation.csv").exists():
        columns["evaluation/mean_return"] = (evaluations(run), "mean_return")
    for tag, (table, name) in columns.items():
        expected = [(int(row["steps"]), np.float32(row[name])) for row in table if row[name]]
        assert [(each.step, each.value) for each in events.Scalars(tag)] == expected


@either_algorithm
def test_evaluations_change_no_bit_and_choose_the_best(eligo, algorithm):
    plain = eligo.json("train", eligo.job(**JOB, **algorithm))
    status = eligo.json("train", eligo.job(**JOB, **algorithm, evaluation=EVALUATION), "--out=run")
    assert status["parameters_sha256"] == plain["parameters_sha256"]
    assert plain["evaluation_return"] is None

    run = eligo.folder / "run"
    rows = evaluations(run)
    assert [int(row["steps"]) for row in rows] == [1152, 2112, 3072, 4032, 5184, 6144, 7104, 7680]
    best = max(rows, key=lambda row: float(row["mean_return"]))
    assert metadata(run / "best.safetensors")["eligo.steps"] == best["steps"]
    assert status["best_evaluation_return"] == float(best["mean_return"])
    assert status["evaluation_return"] == float(rows[-1]["mean_return"])
    again = eligo.json("eval", run / "best.safetensors", "--episodes=5", "--seed=1000000")
    assert again["mean_return"] == status["best_evaluation_return"]
    assert '"evaluation/mean_return":' in (run / "report.html").read_text()
    assert_tensorboard_has_the_curves(run)


@either_algorithm
def test_they_are_the_same_on_several_workers_and_through_crashes(eligo, cluster, algorithm):
    job_file = eligo.job(**JOB, **algorithm, evaluation=EVALUATION)
    eligo.run("train", job_file, "--out=alone", "--threads=1")
    first, _ = (
        cluster.trick_worker("--delay=" + ("2ms" if "ppo" in algorithm else "30ms")) for _ in "12"
    )
    job = cluster.submit(job_file)
    cluster.reach(job, lambda status: status["steps"] > 2200)
    first.end(signal.SIGKILL)
    cluster.reach(job, lambda status: status["recoveries"] == 1 and status["steps"] > 4100)
    cluster.server.end(signal.SIGKILL)
    cluster.serve().worker(threads=2)
    assert cluster.wait(job)["recoveries"] == 2
    eligo.run("download", job, "--out=served")
    for name in ("evaluation.csv", "best.safetensors"):
        alone, served = ((eligo.folder / run / name).read_bytes() for run in ("alone", "served"))
        assert alone == served
    assert len(cluster.events(job, "evaluation")) == 8
    assert_tensorboard_has_the_curves(eligo.folder / "served")


def test_a_killed_run_resumes_to_the_same_evaluations_and_events(eligo):
    fields = JOB | {"stop": {"steps": 600_000}, "checkpoint": {"every_updates": 1000}}
    job = eligo.job(**fields, evaluation={"episodes": 2})
    eligo.run("train", job, "--out=whole", "--threads=1")
    run = eligo.folder / "run"
    process = eligo.start("train", job, "--out=run", "--threads=1")
    until(lambda: max(checkpoints(run), default=0) > 0, "a checkpoint")
    process.end(signal.SIGKILL)
    # The job file need not repeat what is new.
    assert eligo.json("train", eligo.job(**fields), "--out=run", "--resume")["recoveries"] == 1
    for name in ("evaluation.csv", "best.safetensors"):
        assert (run / name).read_bytes() == (eligo.folder / "whole" / name).read_bytes()
    assert len(evaluations(run)) == 20
    assert_tensorboard_has_the_curves(run)


def test_a_tensorboard_that_is_open_follows_a_run_through_resumes(eligo):
    job, run = eligo.job(**JOB, evaluation=EVALUATION), eligo.folder / "run"
    eligo.run("train", job, "--out=run")
    opened = tensorboard_of(run)
    for ends in ([9000], [10_000, 11_000]):
        for steps in ends:
            eligo.run("train", job, "--out=run", "--resume", f"--set=stop.steps={steps}")
        assert_tensorboard_has_the_curves(run, opened)
    assert_tensorboard_has_the_curves(run)


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("every_steps", [100, 10_000], ids=["midway", "last"])
def test_an_interrupt_saves_at_once_and_the_evaluation_follows_the_resume(eligo, every_steps):
    evaluation = {"every_steps": every_steps, "episodes": 3000, "options": {"dawdles": True}}
    fields = {"env": {"factory": "probes:Slow"}, "stop": {"steps": 256}, "evaluation": evaluation}
    words = ("train", eligo.job(**fields), "--out")
    eligo.run(*words, "whole")
    gate, run = eligo.folder / "gate", eligo.folder / "run"
    gate.touch()  # An evaluation now takes a quarter of an hour.
    process = eligo.start(*words, run)
    until((eligo.folder / "waiting").exists)
    assert process.end(signal.SIGINT) == 130
    assert not evaluations(run) and int(metadata(run / "policy.safetensors")["eligo.steps"]) > 0
    gate.unlink()

    saved = {path: path.read_bytes() for path in run.glob("checkpoints/*")}
    for _ in range(2):  # The second time is as after a crash just behind the evaluation.
        eligo.run(*words, run, "--resume")
        assert evaluations(run) == evaluations(eligo.folder / "whole")
        for path in run.glob("checkpoints/*"):
            path.unlink()
        for path, data in saved.items():
            path.write_bytes(data)


def test_an_evaluation_can_stop_the_job(eligo):
    stop = {"steps": 10**6, "evaluation_return": 60}
    status = eligo.json(
        "train", eligo.job(**JOB | {"stop": stop}, evaluation=EVALUATION), "--out=a"
    )
    returns = [float(row["mean_return"]) for row in evaluations(eligo.folder / "a")]
    assert status["reached_target"] and returns[-1] >= 60 > max(returns[:-1], default=0)

    still = {"optimizer": {"learning_rate": 0}, "normalize": {"observations": False}}
    job = eligo.job(
        **JOB | still | {"stop": {"steps": 10**6, "patience": 3}}, evaluation=EVALUATION
    )
    status = eligo.json("train", job, "--out=b")
    assert status["bit_exact"] and not status["reached_target"]
    assert len(evaluations(eligo.folder / "b")) == 4
    assert int(progress(eligo.folder / "b")[-1]["steps"]) == status["steps"] == 4032


@pytest.mark.usefixtures("python")
def test_evaluation_has_its_own_options_metrics_and_cap(eligo, cluster, package):
    env = habit("Ledger", pay=1, cost="time") | {"metrics": {"cost": "sum"}}
    evaluation = {"every_steps": 100, "options": {"pay": 5}, "max_episode_steps": 4, "episodes": 3}
    cluster.worker("--allow-env=*")
    with package.Client(cluster.address) as client:
        job = client.wait(client.submit(eligo.job(env=env, **SMALL, evaluation=evaluation)))
        events = [event.evaluation for event in client.watch(job) if event.evaluation]
        run = client.download(job, eligo.folder / "run")
    assert (job.mean_return, job.evaluation_return, job.metrics["cost"]) == (10, 20, 55)
    assert [(each.steps, each.cut_episodes, each.metrics) for each in events] == [
        (112, 3, {"cost": 10}),
        (160, 3, {"cost": 10}),
    ]
    assert evaluations(run)[-1]["env/cost"] == "10"
    assert_tensorboard_has_the_curves(run)
    page = Scrape(cluster.server)
    assert page.one("eligo_figure", figure="env/cost") == 55
    assert page.one("eligo_best_evaluation_return", job_id=job.job_id) == 20


@pytest.mark.usefixtures("python")
def test_evaluation_is_refused_where_no_further_copy_can_exist(eligo):
    rollout = {"envs_per_shard": 1}
    job = eligo.job(env=habit("Licensed"), rollout=rollout, evaluation={})
    assert "evaluation needs a further copy" in eligo.run("train", job, expect=2).stderr
    assert train(eligo, habit("Licensed"), rollout=rollout)["bit_exact"]


TRACES = {"actor_critic": {}, "model": {"mlp": {"hidden": [4]}}}


@pytest.mark.usefixtures("python")
def test_the_first_episodes_to_end_meet_no_target(eligo):
    rollout = {"shards": 2, "envs_per_shard": 128, "steps": 16}
    stop = {"steps": 12_288, "mean_return": -50}  # Every policy's return is -100.
    status = train(eligo, probe("Timed", chance=0.01), **TRACES, rollout=rollout, stop=stop)
    assert status["episodes"] >= 100 and status["mean_return"] > -50
    assert not status["reached_target"] and not eligo.json("inspect", "run")["reached_target"]
    eligo.run("report", "run", "--out=again.html")
    assert '"reached":false' in (eligo.folder / "again.html").read_text()

    status = eligo.json("train", "job.yaml", "--out=run", "--resume", "--set=stop.steps=120000")
    assert status["steps"] >= 120_000 and not status["reached_target"]
    assert float(metadata(eligo.folder / "run/best.safetensors")["eligo.mean_return"]) < -70


@pytest.mark.usefixtures("python")
def test_episodes_are_played_whole_if_trainings_are_as_long(eligo):
    fields = {"rollout": {"envs_per_shard": 1, "steps": 500}, "stop": {"steps": 12_000}}
    evaluation = {"every_steps": 12_000, "episodes": 1}
    status = train(eligo, probe("Timed", length=12_000), **TRACES, **fields, evaluation=evaluation)
    assert (status["evaluation_return"], status["evaluation_steps"]) == (-12_000, 12_000)
    alone = (eligo.folder / "run/policy.safetensors").rename(eligo.folder / "alone.safetensors")
    assert eligo.json("eval", alone, "--episodes=1", "--allow-env=*")["mean_return"] == -12_000


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize(
    ("env", "episodes"),
    [
        ({"builtin": "Pendulum-v1"}, [3, 3, 3]),
        (probe("Timed", length=100), [4, 4, 4, 4, 4]),
        (probe("Timed", length=2000), [1]),
        (probe("Timed", chance=0.05), None),
        ({"builtin": "CartPole-v1"}, None),
    ],
)
def test_evaluations_take_at_most_a_fifth_of_the_steps(eligo, env, episodes):
    rollout = {"shards": 2, "envs_per_shard": 4, "steps": 25}
    job = eligo.job(env=env, **TRACES, rollout=rollout, evaluation={}, stop={"steps": 10_000})
    summary = eligo.run("train", job, "--out=run").stdout
    took, rows = eligo.json("inspect", "run")["evaluation_steps"], evaluations(eligo.folder / "run")
    played = sum(round(int(row["episodes"]) * float(row["mean_episode_length"])) for row in rows)
    assert played <= took <= 2000 and f"evaluations took {took:,} steps" in summary
    assert (rows[-1]["steps"], rows[-1]["cut_episodes"]) == ("10000", "0")
    assert [int(row["episodes"]) for row in rows] == (
        episodes or [int(rows[0]["episodes"])] * len(rows)
    )
    flags = ("--allow-env=*", "--seed=1000000", f"--episodes={rows[-1]['episodes']}")
    again = eligo.json("eval", "run/policy.safetensors", *flags)
    assert again["mean_return"] == pytest.approx(float(rows[-1]["mean_return"]))


@pytest.mark.usefixtures("python")
def test_episodes_that_are_longer_than_foreseen_are_fewer_and_still_whole(eligo):
    fields = TRACES | {"stop": {"steps": 4000}, "evaluation": {"options": {"length": 150}}}
    status = train(eligo, probe("Timed", length=10), **fields)
    assert status["evaluation_return"] == -150 and status["evaluation_steps"] <= 800


def test_a_budget_that_holds_no_episode_is_overdrawn_by_one_and_says_so(eligo):
    job = eligo.job(env={"builtin": "Pendulum-v1"}, evaluation={}, stop={"steps": 500})
    assert "evaluations took 200 steps, and" in eligo.run("train", job, "--out=run").stderr
    assert [row["mean_episode_length"] for row in evaluations(eligo.folder / "run")] == ["200"]

"""The same bits on any number of threads, and through interrupts, kills and damage."""

import json
import resource
import shutil
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
from harness import settings, until, with_ppo_sizes
from run_folder import checkpoints, contents, progress

ENVS, STEPS, EPISODE = 3, 7, 50
FOREVER = 10**12


def moving_job(eligo, shards=4, **fields):
    """Every schedule moves, and none depends on stop.steps. Pendulum's episodes are all as long."""
    length = {"steps": 10**6}
    spec = {
        "env": {"builtin": "Pendulum-v1", "max_episode_steps": EPISODE},
        "model": {"mlp": {"hidden": [16]}},
        "actor_critic": {
            "lambda_actor": 0.8,
            "discount_actor": True,
            "entropy_weight": {"start": 0.05, "end": 0.01, "shape": "cosine"} | length,
        },
        "optimizer": {"learning_rate": {"start": 2e-3, "end": 1e-4} | length},
        "rollout": {"shards": shards, "envs_per_shard": ENVS, "steps": STEPS},
        "stop": {"steps": FOREVER},
        "checkpoint": {"every_updates": 23},
    }
    return eligo.job(**spec | fields)


def train(eligo, job, updates, *words, shards=4, out="run", **options):
    stop = settings({"stop.steps": updates * shards * ENVS * STEPS})
    return eligo.json("train", job, "--out", out, *stop, *words, **options)


def cut_short(eligo, job, signal, *words):
    """Trains in "run" until there is a new checkpoint, and then sends the signal."""
    run = eligo.folder / "run"
    before = max(checkpoints(run), default=0)
    process = eligo.start("train", job, "--out", run, "--json", *words)
    until(lambda: max(checkpoints(run), default=0) > before, "a checkpoint")
    assert process.end(signal) == (-SIGKILL if signal == SIGKILL else 130)
    if signal != SIGKILL:
        status = json.loads(process.out())
        assert (status["state"], status["updates"]) == ("paused", checkpoints(run)[-1])
    return checkpoints(run)[-1]


def outcome(status):
    keys = ["state", "steps", "updates", "episodes", "mean_return", "parameters_sha256"]
    assert status["bit_exact"]
    return {key: status[key] for key in keys}


@pytest.mark.parametrize("shards", [4, 7])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_threads_do_not_change_the_bits(eligo, shards, task):
    job = moving_job(eligo, shards, env={"builtin": task})
    runs = [train(eligo, job, 100, "--threads", n, shards=shards, out=n) for n in (1, 2, 3)]
    assert [run["slots"] for run in runs] == [1, 2, 3]
    assert outcome(runs[0]) == outcome(runs[1]) == outcome(runs[2])
    other = train(eligo, job, 100, "--set=seed=1", shards=shards)
    assert other["parameters_sha256"] != runs[0]["parameters_sha256"]


@pytest.mark.parametrize("shards", [4, 7])
@pytest.mark.parametrize("signal", [SIGINT, SIGKILL], ids=lambda signal: signal.name)
def test_a_run_cut_short_in_mid_episode_resumes_to_the_same_bits(eligo, shards, signal):
    job = moving_job(eligo, shards)
    update = cut_short(eligo, job, signal, "--threads=2")
    while update * STEPS % EPISODE == 0:
        update = cut_short(eligo, job, signal, "--threads=2", "--resume")

    resumed = train(eligo, job, update + 40, "--resume", "--threads=3", shards=shards)
    straight = train(eligo, job, update + 40, "--threads=1", shards=shards, out="straight")
    assert resumed["resumed_from_update"] > 0
    assert resumed["resumed_from_update"] * STEPS % EPISODE != 0
    assert resumed["episodes"] == shards * ENVS * (resumed["updates"] * STEPS // EPISODE)
    assert outcome(resumed) == outcome(straight)
    assert (resumed["recoveries"] > 0) == (signal == SIGKILL)
    updates = [int(row["updates"]) for row in progress(eligo.folder / "run")]
    assert updates == sorted(set(updates)) and updates[-1] == update + 40


@pytest.mark.parametrize(
    "fields",
    [
        {
            "env": {"builtin": "CartPole-v1"},
            "optimizer": {"kind": "rmsprop", "learning_rate": 1e-3},
        },
        {"env": {"builtin": "Recall-v0", "history": 5}},
        {"env": {"builtin": "Maze-v0"}, "execution": {"precision": "float64"}},
    ],
    ids=["rmsprop", "history", "masks on torch"],
)
def test_one_mishap_after_another_leaves_the_same_bits(eligo, fields):
    job = moving_job(eligo, **fields)
    cut_short(eligo, job, SIGKILL, "--threads=3")
    update = cut_short(eligo, job, SIGTERM, "--threads=1", "--resume")
    resumed = train(eligo, job, update + 10, "--resume", "--threads=2")
    assert (resumed["resumed_from_update"], resumed["recoveries"]) == (update, 1)
    assert outcome(resumed) == outcome(train(eligo, job, update + 10, out="straight"))


def test_a_finished_run_goes_on_with_its_moments_and_schedules(eligo):
    job = moving_job(eligo)
    first = train(eligo, job, 30)
    assert outcome(train(eligo, job, 30, "--resume")) == outcome(first)
    longer = train(eligo, job, 60, "--resume", "--set=checkpoint.keep=1")
    assert (longer["resumed_from_update"], longer["recoveries"]) == (30, 0)
    assert outcome(longer) == outcome(train(eligo, job, 60, out="straight"))
    assert checkpoints(eligo.folder / "run") == [60]


def test_a_changed_schedule_applies_and_ends_bit_exactness(eligo):
    job = moving_job(eligo)
    first = train(eligo, job, 30)
    still = train(eligo, job, 60, "--resume", "--set=optimizer.learning_rate=0")
    assert (still["updates"], still["parameters_sha256"]) == (60, first["parameters_sha256"])
    assert not still["bit_exact"] and "schedule" in still["inexact_reason"]


@pytest.mark.parametrize(
    "change",
    ["seed=1", "rollout.shards=2", "actor_critic.gamma=0.5", "optimizer.kind=sgd", "env.history=2"],
)
def test_any_other_change_is_refused_and_touches_nothing(eligo, change):
    job = eligo.job()
    eligo.run("train", job)
    before = contents(eligo.folder)
    refusal = eligo.run("train", job, "--resume", "--set", change, expect=2).stderr
    assert change.split("=")[0] in refusal and "only stop, checkpoint and schedules" in refusal
    assert contents(eligo.folder) == before


def test_what_a_resume_leaves_out_stays_except_for_a_target(eligo):
    job = eligo.job(bare=True, stop={"steps": 1e6, "patience": 1})
    start = eligo.json("train", eligo.job("start.yaml", ppo={}), "--out=start")
    tuned = {"ppo.gamma": 0.9, "seed": 3, "optimizer.learning_rate": 0, "evaluation.episodes": 1}
    tuned |= {"evaluation.every_steps": 4096, "model.init_from": "start/policy.safetensors"}
    tuned |= {"rollout": with_ppo_sizes({"ppo": {}})["rollout"]}
    assert eligo.json("train", job, *settings(tuned))["steps"] == 8192
    before = (eligo.folder / "runs/cartpole-1/job.yaml").read_text()

    longer = eligo.json("train", eligo.job(bare=True, stop={"steps": 16384}), "--resume")
    assert (longer["steps"], longer["parameters_sha256"]) == (16384, start["parameters_sha256"])
    after = (eligo.folder / "runs/cartpole-1/job.yaml").read_text()
    assert after == before.replace("{steps: 1000000, patience: 1}", "{steps: 16384}") != before


def test_a_run_that_died_before_its_first_checkpoint_keeps_its_settings_too(eligo):
    first = eligo.json("train", eligo.job(), "--out=first")
    (eligo.folder / "run").mkdir()
    shutil.copy(eligo.folder / "first/job.yaml", eligo.folder / "run")
    bare = eligo.job(bare=True)
    assert outcome(eligo.json("train", bare, "--out=run", "--resume")) == outcome(first)


def test_resume_takes_the_newest_run_of_the_name(eligo):
    job = eligo.job()
    assert "no run runs/cartpole-N" in eligo.run("train", job, "--resume", expect=2).stderr
    assert "holds no run" in eligo.run("train", job, "--resume", "--out=x", expect=2).stderr
    assert list(contents(eligo.folder)) == ["job.yaml"]
    for name in ("cartpole-9", "cartpole-10", "other-11"):
        eligo.run("train", job, "--out", f"runs/{name}")
    assert eligo.json("train", job, "--resume")["run_dir"] == "runs/cartpole-10"


def test_resume_does_not_guess_among_runs_whose_defaults_came_from_other_lengths(eligo):
    job = eligo.job(bare=True, stop={"steps": 256})
    first, second = (eligo.json("train", job, f"--set=seed={seed}")["run_dir"] for seed in (0, 2))
    eligo.run("train", job, "--resume", f"--out={first}", "--set=stop.steps=1024")
    said = eligo.run("train", job, "--resume", "--set=stop.steps=2048", expect=2).stderr
    assert first in said and second in said


def test_resume_prefers_the_run_with_the_same_settings(eligo):
    job = eligo.job()
    flags = [[], ["--set=optimizer.learning_rate=1e-4"], ["--set=seed=1"]]
    runs = [eligo.json("train", job, *own)["run_dir"] for own in flags]
    longer = ("--resume", "--set=stop.steps=5000")
    assert [eligo.json("train", job, *own, *longer)["run_dir"] for own in flags] == runs
    assert "seed: 1 -> 2" in eligo.run("train", job, "--set=seed=2", *longer, expect=2).stderr


def test_a_warm_start_resumes_without_its_source(eligo, cluster, package):
    eligo.run("train", eligo.job(), "--out=source")
    job = eligo.job(
        model={"init_from": "source/policy.safetensors"},
        optimizer={"learning_rate": 1e-3, "critic_first_steps": 1024},
    )
    straight = eligo.json("train", job, "--set=stop.steps=8192", "--out=straight")
    eligo.run("train", job)
    submitted = cluster.submit(job)

    shutil.copy(eligo.folder / "straight/policy.safetensors", eligo.folder / "source")
    assert "leave model.init_from out" in eligo.run("train", job, "--resume", expect=2).stderr
    shutil.rmtree(eligo.folder / "source")
    resumed = eligo.json("train", job, "--resume", "--set=stop.steps=8192")
    assert outcome(resumed) == outcome(straight)
    with package.Client(cluster.address) as client:
        assert client.find(job).job_id == submitted


def test_a_run_in_progress_cannot_be_entered(eligo):
    job = moving_job(eligo)
    eligo.start("train", job, "--out=run", "--threads=1")
    until(lambda: checkpoints(eligo.folder / "run"), "a checkpoint")
    for words in ([], ["--resume"]):
        assert "another eligo" in eligo.run("train", job, "--out=run", *words, expect=2).stderr


def test_a_damaged_checkpoint_gives_way_to_the_one_before(eligo):
    job = moving_job(eligo)
    first = train(eligo, job, 50)
    files = sorted(eligo.folder.glob("run/checkpoints/*"))
    assert [int(file.stem) for file in files] == [23, 46, 50]
    files[2].write_bytes(files[2].read_bytes()[:-100])
    flipped = bytearray(files[1].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    files[1].write_bytes(flipped)

    again = train(eligo, job, 50, "--resume")
    assert again["resumed_from_update"] == 23
    assert outcome(again) == outcome(first)

    for file in files:
        file.write_bytes(b"")
    refusal = eligo.run("train", job, "--out=run", "--resume", expect=2).stderr
    assert "no checkpoint is whole" in refusal


def test_a_checkpoint_that_cannot_be_written_fails_the_job_and_spares_the_last(eligo):
    job = moving_job(eligo)
    train(eligo, job, 30)

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    failed = train(eligo, job, 40, "--resume", expect=1, preexec_fn=small_files)
    assert failed["state"] == "failed" and "checkpoint could not be saved" in failed["error"]
    assert not list(eligo.folder.rglob("*.part"))
    resumed = train(eligo, job, 40, "--resume")
    assert resumed["resumed_from_update"] == 30
    assert outcome(resumed) == outcome(train(eligo, job, 40, out="straight"))

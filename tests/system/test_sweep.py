"""`eligo sweep` and `eligo.sweep`, here and on a service. test_report.py has the page."""

import json
from signal import SIGINT, SIGKILL
from statistics import mean

import pytest
import yaml
from harness import PATIENCE, SUPPORT, until
from run_folder import contents, parameters_sha256, progress

GRID = ("--vary", "actor_critic.gamma=[0.8, 0.99]", "--vary=model.mlp.hidden=[[8], [16, 16]]")
DIVERGES = {"optimizer": {"kind": "sgd", "max_gradient_norm": 0}}
LONG = {"stop": {"steps": 300_000}, "checkpoint": {"every_seconds": 0.05}}
PRICED = """import pathlib, probes
PRICE = float(pathlib.Path(__file__).with_name("price.txt").read_text())
class Own(probes.Plain):
    def act(self, action): return PRICE
# """


def hashes(eligo, sweep):
    """Of each run's policy, in the ranking's order."""
    runs = (run for result in sweep["results"] for run in result["runs"])
    return [parameters_sha256(eligo.folder / run / "policy.safetensors") for run in runs]


def ranking(sweep):
    return [[each[key] for key in ("settings", "score", "interval")] for each in sweep["results"]]


def greedy_return(eligo, run):
    flags = ("--seed=1000000", "--episodes=20")
    return eligo.json("eval", f"{run}/policy.safetensors", *flags)["mean_return"]


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/status.json")}


def test_each_run_has_the_bits_of_its_job_alone_and_the_best_comes_first(eligo):
    job = eligo.job(seed=5, rollout={"shards": 2})
    sweep = eligo.json("sweep", job, *GRID, "--out=s")
    alone = []
    for result in sweep["results"]:
        flags = [f"--set={key}={value}" for key, value in result["settings"].items()]
        runs = [eligo.json("train", job, *flags, f"--set=seed={seed}") for seed in (5, 6, 7)]
        returns = [greedy_return(eligo, run) for run in result["runs"]]
        assert result["scores"] == returns and result["score"] == pytest.approx(mean(returns))
        assert result["interval"] == pytest.approx([min(returns), max(returns)])
        alone += [run["parameters_sha256"] for run in runs]
    assert hashes(eligo, sweep) == alone and len(set(alone)) == 12
    scores = [result["score"] for result in sweep["results"]]
    assert scores == sorted(scores, reverse=True)
    assert {"actor_critic.gamma": 0.8, "model.mlp.hidden": [8]} in [r[0] for r in ranking(sweep)]
    assert eligo.json("train", "s/best.yaml")["parameters_sha256"] == alone[0]


def test_the_score_is_the_last_evaluation_without_the_outer_seeds(eligo):
    sweep = eligo.json("sweep", eligo.job(evaluation={"episodes": 3}), "--seeds=4")
    (result,) = sweep["results"]
    last = [progress(eligo.folder / run, "evaluation.csv")[-1] for run in result["runs"]]
    middle = sorted(float(row["mean_return"]) for row in last)[1:3]
    assert result["settings"] == {} and result["score"] == pytest.approx(mean(middle), 1e-5)


def test_only_a_job_that_declines_evaluation_is_scored_by_its_training_return(eligo):
    (result,) = eligo.json("sweep", eligo.job(evaluation=None), "--seeds=1")["results"]
    assert result["scores"] == [eligo.json("train", "job.yaml")["mean_return"]]


def test_a_sweep_keeps_its_defaults_but_no_setting_that_its_file_has_lost(eligo):
    def swept(job, *flags):
        sweep = eligo.json("sweep", job, "--seeds=1", *flags)
        runs = (eligo.folder / result["runs"][0] / "job.yaml" for result in sweep["results"])
        return sweep["sweep_dir"], [yaml.safe_load(run.read_text()) for run in runs]

    # It stands for a sweep of a release in which 4 steps were the default.
    folder, (first,) = swept(eligo.job(rollout={"steps": 4}, checkpoint={"keep": 1}))
    record = eligo.folder / folder / ".eligo.sweep"
    sweep_id, given, resolved = record.read_text().splitlines()
    given = {key: value for key, value in json.loads(given).items() if key != "rollout"}
    record.write_text("\n".join([sweep_id, json.dumps(given), resolved]))
    before = finished(eligo.folder / folder)

    job = eligo.job(checkpoint={"keep": 1})
    assert swept(job) == (folder, [first]) and finished(eligo.folder / folder) == before
    _, wider = swept(job, "--vary=actor_critic.gamma=[0.5, 0.6]", "--out", folder)
    assert [each["rollout"]["steps"] for each in wider] == [4, 4]
    other, (anew,) = swept(eligo.job())
    assert other != folder and (anew["rollout"]["steps"], anew["checkpoint"]["keep"]) == (8, 3)


def test_a_service_gives_the_same_ranking_through_a_killed_worker_and_server(eligo, cluster):
    job = eligo.job(**LONG)
    here = eligo.json("sweep", job, *GRID, "--seeds=2", "--out=here")
    assert eligo.json("jobs") == []  # ELIGO_SERVER is set, and has no say.
    doomed = cluster.trick_worker("--delay=5ms")
    flags = ("--server", cluster.address, "--tag=mine", "--priority=-1", "--json")
    sweep = eligo.start("sweep", job, *GRID, "--seeds=2", "--out=there", *flags)
    until(lambda: any(each["checkpoint_update"] for each in eligo.json("jobs")), "a checkpoint")
    doomed.end(SIGKILL)
    cluster.worker(threads=2)
    until(lambda: finished(eligo.folder / "there"), "a download")
    cluster.server.end(SIGKILL)
    cluster.serve()
    assert sweep.wait(PATIENCE) == 0
    there = json.loads(sweep.out())
    assert ranking(there) == ranking(here) and hashes(eligo, there) == hashes(eligo, here)
    jobs = eligo.json("jobs", "--tag=mine")
    assert [each["priority"] for each in jobs] == [-1] * 8
    assert any(each["recoveries"] for each in jobs)


@pytest.mark.parametrize("signal", [SIGINT, SIGKILL])
def test_after_an_interrupt_the_same_command_goes_on_and_repeats_no_run(eligo, signal):
    words = ("sweep", eligo.job(**LONG), *GRID, "--seeds=2", "--threads=1")
    first = eligo.start(*words)
    until(lambda: list(eligo.folder.glob("sweeps/*/*/status.json")), "a finished run")
    assert first.end(signal) == (130 if signal == SIGINT else -SIGKILL)
    (folder,) = eligo.folder.glob("sweeps/*")
    before = {path: time for path, time in finished(folder).items() if path.stat().st_size}
    assert len(before) < 8 and not (folder / "best.yaml").exists()
    again = eligo.json(*words)
    assert before.items() <= finished(folder).items() and len(finished(folder)) == 8
    whole = eligo.json(*words[:-1], "--out=whole")
    assert ranking(again) == ranking(whole) and hashes(eligo, again) == hashes(eligo, whole)


def test_on_a_service_it_takes_up_its_jobs_and_replaces_cancelled_ones(eligo, cluster):
    words = ("sweep", eligo.job(), *GRID, "--seeds=1", "--server", cluster.address)
    first = eligo.start(*words)
    cluster.logged(first, "waiting: no worker is connected")
    assert first.end(SIGINT) == 130
    jobs = eligo.json("jobs")
    assert f"eligo cancel --tag {jobs[0]['tags'][0]}" in first.log()
    eligo.run("cancel", jobs[0]["job_id"])
    cluster.worker()
    again = eligo.run(*words, "--priority=-1", "--json")
    assert all(result["score"] for result in json.loads(again.stdout)["results"])
    assert "submitted before keep their priority" in again.stderr
    assert sorted(job["state"] for job in eligo.json("jobs")) == ["cancelled"] + ["succeeded"] * 4


@pytest.mark.parametrize("remote", [False, True])
def test_a_failed_run_is_ranked_last_and_stops_nothing(eligo, cluster, remote):
    flags = ["--server", cluster.address] if remote and cluster.worker() else []
    job = eligo.job(**DIVERGES)
    done = eligo.run("sweep", job, "--vary=optimizer.learning_rate=[1e30, 1e-3]", "--json", *flags)
    good, bad = json.loads(done.stdout)["results"]
    assert good["score"] > 0 and good["errors"] == [None] * 3
    assert bad["settings"] == {"optimizer.learning_rate": 1e30}
    assert bad["score"] is bad["interval"] is None and bad["errors"][0] in done.stderr
    eligo.run("report", *good["runs"], *bad["runs"], "--out=again.html")
    assert '"failed"' in (eligo.folder / "again.html").read_text().partition("application/json")[2]
    words = ("sweep", job, "--set=optimizer.learning_rate=1e30", "--out=s", *flags)
    assert "no combination has a score" in eligo.run(*words, expect=1).stderr
    assert not (eligo.folder / "s/best.yaml").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["actor_critic.gamma=[0.9, 2]"], "--vary actor_critic.gamma=2: "),
        (["actor_critic.gama=[0.9]"], 'did you mean "gamma"'),
        (["actor_critic.gamma=0.9,0.99"], "with the brackets"),
        (["actor_critic.gamma=[]"], "with the brackets"),
        (["actor_critic.gamma=[0.9, 9e-1]"], "are the same job"),
        (["stop.steps=[10,000, 20,000]"], "write thousands as 10000"),
        (["seed=[1, 2]"], "--seeds N"),
        (["rollout.steps=[4]", "rollout=[{shards: 2}]"], "would undo"),
        (["ppo.gamma=[0.9]"], "--vary ppo.gamma=0.9: the job has actor_critic, not ppo"),
        (["actor_critic.gamma=[0.8]", "ppo=[{}]"], "--vary actor_critic.gamma does nothing"),
        (["env.options.hard=[yes, no]"], 'write true, or "yes" for the text'),
        (["evaluation=[null, {episodes: 2}]"], "would not compare"),
        (["env.builtin=[CartPole-v1, CartPol]"], "with env.builtin=CartPol: "),
        (["model.mlp.hidden=[[8], [90000, 90000]]"], "with model.mlp.hidden=[90000, 90000]"),
        ([f"{key}={list(range(1, 61))}" for key in ("rollout.steps", "stop.steps")], "10,800 runs"),
    ],
)
def test_all_are_checked_before_any_starts(eligo, flags, cause):
    words = ("sweep", eligo.job(), *(f"--vary={flag}" for flag in flags))
    assert cause in eligo.run(*words, expect=2).stderr
    assert not (eligo.folder / "sweeps").exists()


def test_it_writes_only_into_a_sweeps_folder_and_values_stay_text(eligo):
    eligo.run("train", eligo.job(), "--out=run")
    before = contents(eligo.folder / "run")
    assert "holds no sweep" in eligo.run("sweep", eligo.job(), "--out=run", expect=2).stderr
    assert contents(eligo.folder / "run") == before
    names = ["../up", "a, b", "1e3"]
    sweep = eligo.json("sweep", eligo.job(), f"--vary=name={json.dumps(names)}", "--out=s")
    assert [result["settings"]["name"] for result in sweep["results"]] == names
    assert len(finished(eligo.folder / "s")) == 9


@pytest.mark.usefixtures("python")
def test_a_wider_sweep_keeps_its_runs_until_the_environment_is_edited(eligo):
    source = "from probes import Plain\nclass Own(Plain):\n  def act(self, action): return {}\n"
    (eligo.folder / "own.py").write_text(source.format(1.0))
    job = eligo.job(env={"factory": "own:Own"}, stop={"steps": 256})

    def scores(values):
        flags = (f"--vary=actor_critic.gamma={values}", "--seeds=1", "--out=s", "--fork")
        return [result["score"] for result in eligo.json("sweep", job, *flags)["results"]]

    assert scores([0.9]) == [5]
    before = finished(eligo.folder / "s")
    assert scores([0.8, 0.9]) == [5, 5] and before.items() < finished(eligo.folder / "s").items()
    (eligo.folder / "own.py").write_text(source.format(20.0))
    assert scores([0.9]) == [100]


@pytest.mark.usefixtures("python")
def test_no_run_starts_on_code_that_was_edited_in_mid_sweep(eligo):
    (eligo.folder / "own.py").write_text(
        "import glob, probes\n"
        "class Own(probes.Plain):\n"
        "  def act(self, action):\n"
        "    if glob.glob('s/*/job.yaml'): open(__file__, 'a').write('# Edited.\\n')\n"
        "    return 1.0\n"
    )
    job = eligo.job(env={"factory": "own:Own"}, stop={"steps": 256})
    (result,) = eligo.json("sweep", job, "--threads=1", "--out=s", expect=1)["results"]
    assert "has other code than when the sweep began" in result["errors"][-1]


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("file", ["own.py", "price.txt"])
def test_a_service_ranks_no_run_of_workers_that_have_other_code_or_data(eligo, cluster, file):
    for place in ("mine", "theirs"):
        (eligo.folder / place).mkdir()
        (eligo.folder / place / "own.py").write_text(PRICED)
        (eligo.folder / place / "price.txt").write_text("1")
    eligo.env["PYTHONPATH"] += f":{eligo.folder / 'theirs'}"
    cluster.worker("--allow-env=*")
    eligo.env["PYTHONPATH"] = str(SUPPORT)
    job = eligo.job("mine/job.yaml", env={"factory": "own:Own"}, stop={"steps": 256})
    words = ("sweep", job, "--seeds=1", "--out=s", "--server", cluster.address)
    theirs = eligo.folder / "theirs" / file
    same = theirs.read_text()
    cause = "has other code" if file == "own.py" else "gives other episodes"

    theirs.write_text(same + "0")
    assert f"on a worker, the environment {cause}" in eligo.run(*words, expect=2).stderr
    assert eligo.json("jobs") == []
    theirs.write_text(same)
    assert eligo.json(*words)["results"][0]["score"] == 5
    theirs.write_text(same + "0")
    assert f"{cause} than it did for the runs in s" in eligo.run(*words, expect=2).stderr
    assert len(eligo.json("jobs")) == 1


DIFFERS_ON_LATER_SEEDS = """import os, pathlib, probes
FIRST, SEEDS = pathlib.Path("first-seed"), []
class Own(probes.Plain):
    def reset(self, *, seed=None, options=None):
        if seed: SEEDS.append(str(seed))  # Every trial begins with 0, whatever the job's seed.
        if seed and not FIRST.exists(): FIRST.write_text(str(seed))
        return super().reset(seed=seed)
    def act(self, action):
        return 1 + bool("THEIRS" in os.environ and SEEDS and SEEDS[0] != FIRST.read_text())
"""


@pytest.mark.usefixtures("python")
def test_a_worker_whose_data_differs_only_on_a_later_seed_is_found(eligo, cluster):
    (eligo.folder / "own.py").write_text(DIFFERS_ON_LATER_SEEDS)
    eligo.env |= {"PYTHONPATH": f"{SUPPORT}:{eligo.folder}", "THEIRS": "1"}
    cluster.worker("--allow-env=*")
    del eligo.env["THEIRS"]
    job = eligo.job(env={"factory": "own:Own"}, stop={"steps": 256})
    (result,) = eligo.json("sweep", job, "--seeds=2", "--server", cluster.address, expect=1)[
        "results"
    ]
    assert result["errors"][0] is None and "other episodes" in result["errors"][1]


@pytest.mark.usefixtures("python")
def test_a_run_whose_worker_changed_in_mid_sweep_is_not_ranked_and_is_redone(eligo, cluster):
    """Only the worker can make this environment. Its price changes once a run has ended."""
    (eligo.folder / "theirs").mkdir()
    (eligo.folder / "theirs/price.txt").write_text("1")
    raises = "if os.path.exists('raise') and glob.glob('s/*/status.json'): PRICE *= 2"
    (eligo.folder / "theirs/own.py").write_text(f"{PRICED}\nimport glob, os\n{raises}\n")
    eligo.env["PYTHONPATH"] += f":{eligo.folder / 'theirs'}"
    job = eligo.job(env={"factory": "own:Own"}, stop={"steps": 256})
    words = ("sweep", job, "--vary=actor_critic.gamma=[0.8, 0.9]", "--seeds=1", "--out=s")
    words += ("--server", cluster.address, "--json")
    theirs, eligo.env["PYTHONPATH"] = eligo.env["PYTHONPATH"], str(SUPPORT)
    sweep = eligo.start(*words)
    until(lambda: len(eligo.json("jobs")) == 2, "both jobs")
    second = eligo.json("jobs")[0]["job_id"]
    eligo.run("pause", second)
    (eligo.folder / "raise").touch()
    eligo.env["PYTHONPATH"] = theirs
    cluster.worker("--allow-env=*")
    eligo.env["PYTHONPATH"] = str(SUPPORT)
    until(lambda: finished(eligo.folder / "s"), "the first run")
    eligo.run("resume", second)
    assert sweep.wait(PATIENCE) == 0
    good, bad = json.loads(sweep.out())["results"]
    assert (good["score"], bad["score"]) == (5, None) and "other episodes" in bad["errors"][0]
    (eligo.folder / "raise").unlink()
    assert [each["score"] for each in json.loads(eligo.run(*words).stdout)["results"]] == [5, 5]


@pytest.mark.parametrize("remote", [False, True])
def test_a_script_sweeps_its_own_class(eligo, cluster, scripts, python, remote):
    if remote:
        cluster.worker("--allow-env=code:*", threads=2)
    script = """
        server = eligo.Client(sys.argv[1]) if sys.argv[1] else None
        ended = []
        results = eligo.sweep(
            Coin, vary={"env.options.length": [2, 20], "ppo.epochs": range(2, 3)}, seeds=2,
            steps=256, server=server, callback=ended.append, out="s", **SMALL)
        best = results[0]
        again = eligo.train("s/best.yaml", quiet=True)
        answer([each.settings for each in results], best.interval[0] <= best.score,
               again.job.parameters_sha256 == best.runs[0].job.parameters_sha256,
               [each["job"].algorithm for each in ended])
    """
    settings = [{"env.options.length": length, "ppo.epochs": 2} for length in (20, 2)]
    expected = [settings, True, True, ["ppo"] * 4]
    assert scripts.answer(script, cluster.address if remote else "") == expected
    assert len(eligo.json("jobs")) == 4 * remote


def test_a_script_gets_errors_and_may_stop_early(scripts):
    script = """
        job = {"env": {"builtin": "CartPole-v1"}, "stop": {"steps": 300_000}}
        said = []
        for vary in ({"ppo.gamma": [2]}, {"ppo.gamma": 0.9}, {"name": "ab"}):
            try:
                eligo.sweep(job, vary=vary)
            except (eligo.Error, TypeError) as error:
                said.append(type(error).__name__)
        (some,) = eligo.sweep(job, seeds=50, threads=1, callback=lambda _: False, quiet=True)
        answer(said, some.score, 0 < sum(score is not None for score in some.scores) < 50)
    """
    assert scripts.answer(script) == [["Error", "TypeError", "TypeError"], None, True]


@pytest.mark.usefixtures("python")
def test_runs_are_not_reused_once_a_data_file_has_changed_the_episodes(eligo):
    (eligo.folder / "shop.py").write_text(
        "import gymnasium, pathlib\n"
        "def make():\n"
        "    price = float(pathlib.Path('price.txt').read_text())\n"
        "    env = gymnasium.make('CartPole-v1')\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda reward: price * reward)\n"
    )
    job = eligo.job(env={"factory": "shop:make"}, stop={"steps": 512})
    words = ("sweep", job, "--seeds=1", "--out=s")
    (eligo.folder / "price.txt").write_text("1")
    first = eligo.json(*words)
    before = contents(eligo.folder / "s")
    (eligo.folder / "price.txt").write_text("2")
    assert "other episodes than it did" in eligo.run(*words, expect=2).stderr
    assert contents(eligo.folder / "s") == before
    (eligo.folder / "price.txt").write_text("1.0")
    assert eligo.json(*words) == first


def test_runs_that_stop_at_a_target_are_ranked_by_their_steps_to_it(eligo):
    job = eligo.job(normalize={"version": 1}, stop={"steps": 60_000, "mean_return": 60})
    words = ("sweep", job, "--vary=optimizer.learning_rate=[0, 3e-4, 1e-3, 3e-3]", "--out=s")
    *reached, missed = eligo.json(*words)["results"]
    assert [result["settings"]["optimizer.learning_rate"] for result in reached] == [
        3e-3,
        1e-3,
        3e-4,
    ]
    for result in reached:
        steps = [int(progress(eligo.folder / run)[-1]["steps"]) for run in result["runs"]]
        assert result["steps_to_target"] == pytest.approx(mean(steps))
    assert missed["steps_to_target"] is None
    assert "STEPS TO TARGET" in eligo.run(*words).stdout

"""`eligo.train` and `Run`, from scripts."""

import json
import signal
import sys

import pytest
from harness import PATIENCE, until
from run_folder import progress


def test_a_scripts_class_trains_with_ppo_and_its_run_opens_again(scripts, eligo):
    algorithm, actions, score, same_job, rows, path = scripts.answer("""
        run = eligo.train(Coin, steps=4096, evaluation={"episodes": 2}, **SMALL)
        again = eligo.Run(run.path)
        keys = ("state", "steps", "mean_return", "evaluation_return", "parameters_sha256", "name")
        assert len(run.evaluations) == 20 and run.best_policy(1) == 1
        answer(
            run.job.algorithm,
            [run.policy(0), again.policy(1)],
            again.evaluate(5, env={"options": {"length": 7}}).mean_return,
            all(getattr(run.job, key) == getattr(again.job, key) for key in keys),
            run.progress,
            run.path,
        )
    """)
    assert (algorithm, actions, score, same_job) == ("ppo", [0, 1], 7, True)
    assert path == str(eligo.folder / "runs/coin-1")
    written = progress(eligo.folder / "runs/coin-1")
    assert rows == [{key: float(row[key]) if row[key] else None for key in row} for row in written]


def test_every_way_to_name_an_environment_gives_the_same_bits(scripts, eligo):
    scripts.write("", "coins.py")
    job = {"env": {"factory": "coins:Coin", "options": {"length": 5}}, "ppo": {"gamma": 0.9}}
    (eligo.folder / "job.yaml").write_text(json.dumps(job))
    (hashes,) = scripts.answer(f"""
        import functools, pathlib
        import coins

        def closure(length):
            return lambda: Coin(length)

        gymnasium.register("Mine-v0", Coin, kwargs={{"length": 5}})
        gymnasium.register("ByName-v0", "__main__:Coin", kwargs={{"length": 5}})
        gymnasium.register("CartPole-v9", "coins:Coin", kwargs={{"length": 5}})
        options = {{"env": {{"options": {{"length": 5}}}}}}
        ways = [
            (Coin, options), (Coin, options | {{"fork": False}}),
            (Coin, options | {{"threads": 1}}),
            (coins.Coin, options), (closure(5), {{}}), (functools.partial(Coin, length=5), {{}}),
            ("Mine-v0", {{}}), ("ByName-v0", {{}}), ("CartPole-v9", {{}}),
            ("job.yaml", {{}}), (pathlib.Path("job.yaml"), {{}}), ({job!r}, {{}}),
        ]
        common = SMALL | {{"steps": 256, "ppo": {{"gamma": 0.8}}}}
        answer([eligo.train(way, **more, **common).job.parameters_sha256 for way, more in ways])
    """)
    sizes = "--set=rollout={shards: 2, envs_per_shard: 2, steps: 32}"
    eligo.env |= scripts.variables
    typed = eligo.json("train", "job.yaml", sizes, "--set=stop.steps=256", "--set=ppo.gamma=0.8")
    assert set(hashes) == {typed["parameters_sha256"]}


def test_gymnasiums_own_ids_and_importable_classes_are_named_and_not_packed(scripts):
    scripts.write("", "coins.py")
    (jobs,) = scripts.answer("""
        import coins
        runs = [eligo.train(way, steps=128, **SMALL) for way in ("CartPole-v1", coins.Coin)]
        runs.append(eligo.train({"env": {"builtin": "CartPole-v1"}}, steps=128, quiet=True))
        answer([(run.path / "job.yaml").read_text() for run in runs])
    """)
    assert "gymnasium: CartPole-v1" in jobs[0] and "coins:Coin" in jobs[1]
    assert not any("code" in job for job in jobs)
    assert all("ppo:" in job for job in jobs)


@pytest.mark.parametrize("job", ["JOB", "'job.json'"])
def test_keywords_merge_with_a_jobs_options_and_keep_its_algorithm(scripts, job):
    options, refusal, algorithms = scripts.answer(f"""
        import yaml
        JOB = {{"env": {{"builtin": "Recall-v0", "options": {{"delay": [3, 4], "noise": 0.5}}}}}}
        JOB |= {{"ppo": {{"epochs": 1}}, "stop": {{"steps": 1}}}}
        json.dump(JOB, open("job.json", "w"))
        train = lambda **keywords: eligo.train({job}, **keywords, **SMALL)
        run = train(env={{"options": {{"noise": 0.25}}}})
        try:
            train(actor_critic={{"gamma": 0.9}})
        except eligo.Error as error:
            refusal = str(error)
        switched = train(actor_critic={{}}), train(actor_critic={{"gamma": 0.9}}, ppo=None)
        answer(yaml.safe_load((run.path / "job.yaml").read_text())["env"]["options"], refusal,
               [each.job.algorithm for each in switched])
    """)
    assert options == {"delay": [3, 4], "noise": 0.25}
    assert "ppo" in refusal and "actor_critic" in refusal
    assert algorithms == ["actor_critic"] * 2


def test_a_callback_gets_every_point_and_evaluation(scripts):
    points, rows, evaluations, written = scripts.answer("""
        seen = []
        evaluation = {"every_steps": 512, "episodes": 2}
        run = eligo.train(Coin, steps=1024, evaluation=evaluation, callback=seen.append, **SMALL)
        answer(
            [(p["steps"], p["mean_return"]) for p in seen if "evaluation_return" not in p],
            [(row["steps"], row["mean_return"]) for row in run.progress],
            [(p["steps"], p["evaluation_return"]) for p in seen if "evaluation_return" in p],
            [(row["steps"], row["mean_return"]) for row in run.evaluations],
        )
    """)
    assert [steps for steps, _ in points] == [*range(128, 1025, 128)]
    assert dict(points) == pytest.approx(dict(rows))
    assert evaluations == written and len(written) == 2


@pytest.mark.parametrize("no", ["False", "numpy.False_"])
def test_a_callback_that_says_no_ends_the_run_with_it_saved(scripts, no):
    calls, state, steps, saved = scripts.answer(f"""
        import numpy
        calls = []
        run = eligo.train(Coin, steps=1e9, callback=lambda p: calls.append(p) or {no}, **SMALL)
        answer(len(calls), run.job.state, run.job.steps, eligo.Run(run.path).job.steps)
    """)
    assert (calls, state) == (1, "paused") and steps == saved == 128


def test_a_slow_callback_ends_the_run_where_it_said_and_changes_no_bit(scripts):
    ends, hashes = scripts.answer("""
        import time

        def train(callback, out, **keywords):
            return eligo.train(
                "CartPole-v1", steps=4096, actor_critic={}, evaluation={"every_steps": 1024},
                rollout={"envs_per_shard": 4, "steps": 16}, callback=callback, out=out, **keywords,
            ).job

        def up_to_512(progress):
            time.sleep(0.02)
            return progress["steps"] < 512

        def up_to_an_evaluation(progress):
            return "evaluation" not in progress or time.sleep(0.2) or False

        jobs = [train(up_to_512, "a"), train(up_to_an_evaluation, "a", resume=True)]
        whole = [train(lambda _: True, "a", resume=True), train(None, "b")]
        answer([(job.state, job.steps) for job in jobs], [job.parameters_sha256 for job in whole])
    """)
    assert ends == [["paused", 512], ["paused", 1024]] and hashes[0] == hashes[1]


def test_ctrl_c_saves_and_a_new_process_resumes_to_the_same_bits(scripts, eligo):
    path = scripts.write("""
        def announce(progress):
            print("going", file=sys.stderr, flush=True)

        run = eligo.train(
            Coin, steps=4096, out=sys.argv[1], resume=len(sys.argv) > 2, callback=announce,
            env={"options": {"pause": 1e-3}}, **SMALL,
        )
        answer(run.job.parameters_sha256, run.job.bit_exact, run.job.recoveries)
    """)
    first = scripts.start(path, "cut")
    until(lambda: "going" in first.log())
    assert first.end(signal.SIGINT) == -signal.SIGINT
    assert "resume=True" in first.log() and first.log().endswith("KeyboardInterrupt\n")
    assert 0 < eligo.json("inspect", "cut")["steps"] < 4096
    whole = json.loads(scripts.run(path, "whole").stdout)
    assert json.loads(scripts.run(path, "cut", "resume").stdout) == [whole[0], True, 0]


def test_a_run_whose_script_is_killed_is_saved_and_ends(scripts, eligo):
    process = scripts.start(
        scripts.write("""
            def die(progress):
                os.kill(os.getpid(), 9)

            slow = {"options": {"pause": 1e-3}}
            eligo.train(Coin, steps=1e6, out="run", callback=die, env=slow, **SMALL)
        """)
    )
    assert process.wait(PATIENCE) == -signal.SIGKILL
    until(lambda: not (eligo.folder / "run/.eligo.lock").exists(), "the program to end")
    assert 0 < eligo.json("inspect", "run")["steps"] < 1e6


def test_a_resume_keeps_the_algorithm_and_the_settings_that_it_leaves_out(scripts):
    algorithm, steps, length, same = scripts.answer("""
        tuned = {"actor_critic": {"gamma": 0.5}, "env": {"options": {"length": 3}}}
        first = eligo.train(Coin, steps=256, **tuned, **SMALL).job
        again = eligo.train(Coin, resume=True, quiet=True).job
        run = eligo.train(Coin, steps=512, resume=True, quiet=True)
        same = again.parameters_sha256 == first.parameters_sha256
        answer(run.job.algorithm, run.job.steps, run.progress[-1]["mean_episode_length"], same)
    """)
    assert (algorithm, steps, length, same) == ("actor_critic", 512, 3, True)


def test_a_resume_finds_its_own_run_among_those_of_other_lambdas(scripts, eligo):
    name, length, refusal = scripts.answer("""
        first, second, third = (lambda: Coin(3)), (lambda: Coin(5)), (lambda: Coin(7))
        eligo.train(first, steps=128, **SMALL)
        eligo.train(second, steps=128, **SMALL)
        eligo.train(first, steps=128, seed=1, **SMALL)
        run = eligo.train(first, steps=256, resume=True, **SMALL)
        try:
            eligo.train(third, steps=256, resume=True, **SMALL)
        except eligo.Error as error:
            answer(run.path.name, run.progress[-1]["mean_episode_length"], str(error))
    """)
    assert (name, length) == ("environment-1", 3)
    assert "runs/environment-2, runs/environment-1" in refusal
    assert len(list(eligo.folder.glob("runs/*/code*.zip"))) == 3


def test_a_secret_among_the_keywords_is_on_no_command_line(scripts):
    scripts.write(
        """
        class Nosy(Coin):
            def __init__(self, api_key):
                super().__init__()
                with open(f"/proc/{os.getppid()}/cmdline") as words, open("seen", "a") as seen:
                    print(api_key, api_key in words.read(), file=seen)
        """,
        "nosy.py",
    )
    (seen,) = scripts.answer("""
        with open("job.yaml", "w") as job:
            job.write("env: {factory: 'nosy:Nosy'}")
        run = eligo.train("job.yaml", steps=128, env={"options": {"api_key": "sk-1"}}, **SMALL)
        run.evaluate(1, env={"options": {"api_key": "sk-2"}})
        answer(sorted(set(open("seen"))))
    """)
    assert seen == ["sk-1 False\n", "sk-2 False\n"]


def test_a_secret_is_in_no_file_to_pass_on_and_still_reaches_the_environment(scripts, eligo):
    length, steps = scripts.answer("""
        def make(api_key, max_tokens):
            assert api_key == "".join(["sk-", "hunter2"])
            return Coin(max_tokens)

        class Failing(Coin):
            def __init__(self, api_key):
                super().__init__()
                self.key = api_key

            def step(self, action):
                raise ValueError(self.key)

        env = {"options": {"api_key": "sk-hunter2", "max_tokens": 4}}
        eligo.train(make, steps=128, out="run", env=env, **SMALL)
        run = eligo.train(make, steps=256, out="run", resume=True, **SMALL)
        try:
            eligo.train(Failing, steps=128, out="bad", env={"options": {"api_key": "sk-hunter2"}})
        except ValueError:
            answer(run.evaluate(2).mean_episode_length, run.job.steps)
    """)
    assert (length, steps) == (4, 256)
    passed_on = [*eligo.folder.glob("*/*.safetensors"), *eligo.folder.glob("*/report.html")]
    assert len(passed_on) == 6 and not any(b"hunter2" in path.read_bytes() for path in passed_on)
    assert "ValueError: (secret, left out)" in (eligo.folder / "bad/report.html").read_text()

    (eligo.folder / "run/job.yaml").unlink()
    eligo.env["ELIGO_PYTHON"] = sys.executable
    eligo.env |= scripts.variables
    lone = ("eval", "run/policy.safetensors", "--allow-env=code:*", "--episodes=1")
    assert "--set env.options.api_key=" in eligo.run(*lone, expect=2).stderr
    assert eligo.json(*lone, "--set=env.options.api_key=sk-hunter2")["mean_episode_length"] == 4


def test_an_evaluation_lays_each_option_over_the_jobs(scripts):
    during, again, changed = scripts.answer("""
        def make(rounds=1, tosses=1):
            return Coin(rounds * tosses)

        evaluation = {"options": {"tosses": 5}, "episodes": 3}
        env = {"options": {"rounds": 3, "tosses": 2}}
        run = eligo.train(make, steps=128, env=env, evaluation=evaluation, **SMALL)
        again = run.evaluate(3, seed=1_000_000)
        answer(
            [run.evaluations[-1][key] for key in ("mean_episode_length", "mean_return")],
            [again.mean_episode_length, again.mean_return],
            run.evaluate(1, env={"options": {"tosses": 7}}).mean_episode_length,
        )
    """)
    assert during == again and during[0] == 3 * 5 and changed == 3 * 7


def test_resuming_with_other_code_says_so_and_keeps_both(scripts, eligo):
    reason, score = scripts.answer("""
        eligo.train(lambda: Coin(10), steps=256, out="run", **SMALL)
        run = eligo.train(lambda: Coin(1), steps=4096, out="run", resume=True, **SMALL)
        answer(run.job.inexact_reason, run.evaluate(3).mean_episode_length)
    """)
    assert "code changed" in reason and score == 1
    assert len(list(eligo.folder.glob("run/code*.zip"))) == 2


@pytest.mark.parametrize("method", ["__init__", "reset", "step"])
@pytest.mark.parametrize("kind", ["KeyError", "FileNotFoundError", "Own"])
def test_an_environments_exception_is_raised_with_its_traceback(scripts, method, kind):
    text, caught = scripts.answer(f"""
        class Own(Exception):
            pass

        def explode():
            raise {kind}("no stock")

        class Broken(Coin):
            def {method}(self, *arguments, **keywords):
                explode()

        try:
            eligo.train(Broken, steps=256, **SMALL)
        except eligo.Error as error:
            answer(str(error), isinstance(error, {kind}))
    """)
    assert f"in {method}\n    explode()" in text and f'raise {kind}("no stock")' in text
    assert caught == (kind != "Own")


def test_what_is_wrong_with_a_call_is_named_and_leaves_nothing(scripts, eligo):
    (messages,) = scripts.answer("""
        import threading
        lock = threading.Lock()

        def message(*arguments, **keywords):
            try:
                eligo.train(*arguments, **keywords)
            except (eligo.Error, TypeError) as error:
                return str(error)

        answer([
            message(Coin, steps=10, ppo={"gama": 0.9}),
            message(Coin),
            message(Coin, steps=10, threads=0),
            message(Coin, steps=10, resume=True),
            message("Nothing-v0", steps=10),
            message("nothing.yaml"),
            message(Coin(), steps=10),
            message(lambda: lock and Coin(), steps=10),
        ])
    """)
    typed = eligo.run("train", eligo.job(ppo={"gama": 0.9}), expect=2).stderr
    assert messages.pop(0).partition(": ")[2] in typed and "did you mean" in typed
    causes = ["stop.steps is required", "--threads", "no run", "`Nothing` doesn't exist"]
    causes += ["nothing.yaml", "pass its class", "cannot pickle '_thread.lock'"]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message
    assert not (eligo.folder / "runs").exists()


def test_the_bar_and_the_environments_prints_go_to_standard_error(scripts):
    done = scripts.run(
        scripts.write("""
            class Loud(Coin):
                def close(self):
                    print("closed with \\u00e9")

            eligo.train(Loud, steps=256, **SMALL | {"quiet": False})
        """)
    )
    assert done.stdout == "" and "loud: 100%" in done.stderr and "closed with é" in done.stderr


COUNTING = """
with open("imports", "a") as file:
    file.write(".")
{}

class Counted(Coin):
    def __init__(self):
        super().__init__()
        self.log = open(f"{{os.getpid()}}.log", "a")
        self.log.write(".")

    def toss(self):
        self.shown = super().toss() if drawn is None else int(drawn.integers(2))
        return self.shown
"""


@pytest.mark.parametrize(
    ("at_import", "imports", "exact"),
    [
        ("drawn = None", 2, True),
        ("drawn = None; kept = open('imports')", 4, True),
        (
            "from threading import Thread; "
            "drawn = Thread(target=time.sleep, args=[99], daemon=True).start()",
            4,
            True,
        ),
        ("drawn = None; import tempfile; home = tempfile.TemporaryDirectory()", 4, True),
        ("drawn = None; Coin.settings = {'ports': [os.getpid()]}", 4, True),
        ("drawn = None; os.environ['DISPLAY'] = f':{os.getpid()}'", 4, True),
        ("drawn = None; began, names = time.time(), set('abcdefgh')", 2, True),
        ("import numpy; drawn = numpy.random.default_rng()", 6, False),
    ],
)
def test_processes_are_forked_only_where_they_would_share_nothing(
    scripts, eligo, at_import, imports, exact
):
    scripts.write(COUNTING.format(at_import), "counted.py")
    (bit_exact,) = scripts.answer("""
        run = eligo.train({"env": {"factory": "counted:Counted"}}, steps=128, **SMALL)
        answer(run.job.bit_exact)
    """)
    assert ((eligo.folder / "imports").stat().st_size, bit_exact) == (imports, exact)
    assert all(path.read_text() for path in eligo.folder.glob("*.log"))  # Each was flushed.


def test_a_fork_that_crashes_is_named_as_any_process_is(scripts):
    (text,) = scripts.answer("""
        class Crashing(Coin):
            def step(self, action):
                os.kill(os.getpid(), 11)

        try:
            eligo.train(Crashing, steps=256, **SMALL)
        except eligo.Error as error:
            answer(str(error))
    """)
    assert "SIGSEGV" in text and "in step" in text


def test_an_optuna_study_prunes_through_the_callback(scripts):
    states, best, steps = scripts.answer("""
        import optuna

        def objective(trial):
            def report(progress):
                trial.report(progress["mean_return"], progress["steps"])
                if trial.should_prune():
                    raise optuna.TrialPruned()

            rate = trial.suggest_categorical("rate", [3e-3, 1e-9])
            return eligo.train(
                Coin, steps=4096, optimizer={"learning_rate": rate}, callback=report,
                env={"options": {"pause": 1e-3}}, out=str(trial.number), **SMALL,
            ).job.mean_return

        pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=1000)
        study = optuna.create_study(direction="maximize", pruner=pruner)
        for rate in (3e-3, 1e-9):
            study.enqueue_trial({"rate": rate})
        study.optimize(objective, n_trials=2)
        answer([t.state.name for t in study.trials], study.best_value, eligo.Run("1").job.steps)
    """)
    assert states == ["COMPLETE", "PRUNED"] and best > 9 and 1000 < steps < 4096

"""`eligo.train` trains on the environment that the script would get itself."""

import sys
from pathlib import Path

import gymnasium
import pytest
from harness import BIN

NOTING = """
class Noting(Coin):
    def __init__(self, **options):
        super().__init__()
        with open("options", "a") as file:
            print(repr(options), file=file)

def arrived():
    with open("options", "r+") as file:
        lines = set(file.read().splitlines())
        file.truncate(0)
    return sorted(lines)
"""


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setenv("ELIGO_PROGRAM", str(BIN / "eligo"))


def test_options_arrive_with_their_order_and_types(scripts):
    given, trained, changed, evaluated = scripts.answer(
        NOTING
        + """
import numpy, pathlib
options = {
    "z": {"tilt": 1.0, "draught": (2, [3, (4,)])},
    "tolls": {3: 2.5, 0: 1.5, (1, "a"): None},
    "arrays": [numpy.eye(2, dtype="int8"), numpy.float32([1, "inf"])],
    "others": [{7}, frozenset(), pathlib.Path("data"), -float("inf"), "8", {}],
}
run = eligo.train(Noting, steps=128, env={"options": options}, **SMALL)
trained, other = arrived(), options | {"z": {2: (), 1: ()}}
run.evaluate(1, env={"options.z": other["z"]})
answer(repr(options).splitlines(), trained, repr(other).splitlines(), arrived())
"""
    )
    assert trained == sorted(given) and evaluated == sorted(changed)


def test_options_keep_their_types_in_a_job_an_evaluation_and_a_sweep(scripts):
    scripts.write(NOTING, "noting.py")
    in_job, swept, settings, steps = scripts.answer("""
        from noting import Noting, arrived
        env = {"factory": "noting:Noting", "options": {"size": (1, 2)}}
        job = {"env": env, "evaluation": {"options": {"size": (3,)}, "episodes": 1}}
        eligo.train(job, steps=128, **SMALL)
        in_job, vary = arrived(), {"env.options.size": [(4,), {5: 6}]}
        results = eligo.sweep(Noting, vary=vary, seeds=1, steps=128, **SMALL)
        builtin = {"env": {"builtin": "Recall-v0", "options": {"delay": (2, 3)}}}
        answer(
            in_job,
            arrived(),
            sorted(repr(result.settings["env.options.size"]) for result in results),
            eligo.train(builtin, steps=128, **SMALL).job.steps,
        )
    """)
    assert in_job == ["{'size': (1, 2)}", "{'size': (3,)}"]
    assert swept == ["{'size': (4,)}", "{'size': {5: 6}}"] and settings == ["(4,)", "{5: 6}"]
    assert steps == 128


def test_a_run_whose_options_were_stored_as_plain_values_resumes_with_those(scripts):
    steps, options = scripts.answer(
        NOTING
        + """
def train(steps, size, **more):
    return eligo.train(Noting, steps=steps, env={"options": {"size": size}}, **more, **SMALL)

train(128, {"0": [1], "2": [3]}, out="run")
answer(train(256, {2: (3,), 0: (1,)}, out="run", resume=True).job.steps, arrived())
"""
    )
    assert steps == 256 and options == ["{'size': {'0': [1], '2': [3]}}"]


@pytest.mark.usefixtures("program")
@pytest.mark.parametrize(
    "value",
    ["http.HTTPStatus.OK", "collections.defaultdict(int)", "{1: 0, '1': 0}", "sys.version_info"],
)
def test_an_option_that_would_arrive_as_something_else_is_refused(package, value):
    names = {name: __import__(name) for name in ("http", "collections", "sys")}
    with pytest.raises(TypeError, match=r"env\.options\.odd cannot hold .*functools\.partial"):
        package.train({"env": {"factory": "a:b", "options": {"odd": eval(value, names)}}})


def test_a_scripts_environment_may_cache_functions_and_properties(scripts):
    (paid,) = scripts.answer("""
        import functools

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Caching(Coin):
            @functools.cached_property
            def prize(self):
                return fibonacci(80) // fibonacci(79) + self.bonus(2)

            @functools.lru_cache(maxsize=3)
            def bonus(self, size):
                return size

            def step(self, action):
                return 0, self.prize, True, False, {}

        answer(eligo.train(Caching, steps=128, **SMALL).job.mean_return)
    """)
    assert paid == 3


def test_packages_outside_site_packages_are_imported_and_not_pickled(scripts, eligo, cluster):
    """Here and on the worker, Gymnasium is a checkout, and another package is in a --target."""
    folder = eligo.folder / "elsewhere"
    (folder / "safe-1.dist-info").mkdir(parents=True)
    (folder / "safe-1.dist-info/RECORD").write_text("safe.py,,\n")
    (folder / "safe.py").write_text(
        "import threading\nlock = threading.Lock()\ndef length(): return lock and 3\n"
    )
    (folder / "gymnasium").symlink_to(Path(gymnasium.__file__).parent)
    scripts.variables["PYTHONPATH"] += f":{folder}"
    eligo.env |= {"PYTHONPATH": str(folder), "ELIGO_PYTHON": sys.executable}
    cluster.worker("--allow-env=code:*")
    file, length = scripts.answer(f"""
        from safe import length
        run = eligo.train(lambda: Coin(length()), steps=128, server="{cluster.address}", **SMALL)
        answer(gymnasium.__file__, run.progress[-1]["mean_episode_length"])
    """)
    assert "elsewhere" in file and length == 3


LENGTH = """
def length(environment, **env):
    run = eligo.train(environment, steps=256, env=env, **SMALL)
    return run.progress[-1]["mean_episode_length"]
"""


def test_an_id_is_what_gymnasium_makes_of_it_in_the_script(scripts):
    scripts.write("def car(): return gymnasium.make('MountainCar-v0')", "cars.py")
    (lengths,) = scripts.answer(
        LENGTH
        + """
import cars
gymnasium.register("Toss-v0", Coin, kwargs={"length": 3})
gymnasium.register("Toss-v1", Coin, kwargs={"length": 99}, max_episode_steps=4)
lengths = [length("Toss"), length("Toss-v1", max_episode_steps=9)]
lengths.append(length(lambda: gymnasium.make("Toss-v0")))
gymnasium.spec("Pendulum-v1").max_episode_steps = 5
entry = gymnasium.spec("MountainCar-v0").entry_point
gymnasium.register("MountainCar-v0", entry, max_episode_steps=6)
answer(lengths + [length("Pendulum"), length("MountainCar-v0"), length(cars.car)])
"""
    )
    assert lengths == [4, 9, 3, 5, 6, 6]


BOOTH = """
import dataclasses, logging, threading, uuid
import rules

@dataclasses.dataclass
class Fees:
    entry: int = 0

PRIZE, FEES, EXTRAS, NAMES = 1, Fees(), {"tip": 0}, {"a", "b", "c", "d"}
OWN, LOCK, LOG, CLIENT = uuid.uuid4(), threading.Lock(), logging.getLogger("booth"), None

def luck():
    return 0

class Booth(Coin):
    bonus = 0

    def step(self, action, extras=EXTRAS):
        pay = PRIZE + rules.STAKE + self.bonus + extras["tip"] + luck() + FEES.entry
        return 0, pay, True, False, {}

gymnasium.register("Booth-v0", "booth:Booth")
"""


@pytest.fixture
def booth(scripts):
    scripts.write("STAKE = 0", "rules.py", before="")
    return scripts.write(BOOTH, "booth.py")


def test_what_a_script_changes_in_a_module_reaches_the_environment(scripts, booth):
    named, paid, evaluated = scripts.answer("""
        import booth, rules

        def train(environment):
            return eligo.train(environment, steps=128, **SMALL)

        booth.Booth().action_space.sample()
        named = (train(booth.Booth).path / "job.yaml").read_text()
        booth.PRIZE, rules.STAKE, booth.Booth.bonus, booth.FEES.entry = 2, 10, 100, 1000
        booth.EXTRAS["tip"], booth.luck = 10_000, lambda: 100_000
        runs = [train(way) for way in (booth.Booth, lambda: booth.Booth(), "booth:Booth-v0")]
        answer(named, [run.job.mean_return for run in runs], runs[0].evaluate(1).mean_return)
    """)
    assert "booth:Booth" in named and "code" not in named
    assert paid == [111_112] * 3 and evaluated == 111_112


def test_so_does_a_packages_constant_and_a_modules_registration(scripts, booth):
    (lengths,) = scripts.answer(
        LENGTH
        + """
import booth, importlib
from gymnasium.envs.toy_text import frozen_lake
frozen_lake.MAPS["4x4"] = ["HHH", "HSH", "HHH"]
gymnasium.register("Booth-v0", Coin, kwargs={"length": 7})
answer([length("FrozenLake-v1"), length("booth:Booth-v0")])
"""
    )
    assert lengths == [1, 7]


def test_a_run_resumes_and_is_played_by_the_program_after_a_change(scripts, eligo, booth):
    (reason,) = scripts.answer("""
        import booth
        fields = SMALL | {"out": "run", "optimizer": {"learning_rate": 1e-3}}
        eligo.train(booth.Booth, steps=128, **fields)
        booth.PRIZE = 7
        answer(eligo.train(booth.Booth, steps=256, resume=True, **fields).job.inexact_reason)
    """)
    assert "code changed" in reason
    eligo.env |= scripts.variables
    score = eligo.json("eval", "run/policy.safetensors", "--allow-env=code:*", "--episodes=1")
    assert score["mean_return"] == 7


def test_a_change_that_cannot_be_carried_over_is_named(scripts, booth):
    unsendable, stale = scripts.answer("""
        import booth, pathlib

        def refusal():
            try:
                eligo.train(booth.Booth, steps=128, **SMALL)
            except TypeError as error:
                return str(error)

        booth.CLIENT = booth.LOCK
        unsendable, booth.CLIENT, booth.PRIZE = refusal(), None, 5
        path = pathlib.Path("booth.py")
        path.write_text(path.read_text().replace("    return 0\\n", "    return 10\\n"))
        answer(unsendable, refusal())
    """)
    assert unsendable.startswith("booth:CLIENT has changed since it was imported")
    assert "booth:luck has been edited" in stale and "booth:PRIZE differs" in stale


def test_an_environments_syntax_error_is_printed_with_its_cause(scripts):
    scripts.write("def make(:", "typo.py", before="")
    script = scripts.write('eligo.train({"env": {"factory": "typo:make"}}, steps=128)')
    printed = scripts.run(script, expect=1).stderr.partition("eligo.SyntaxError: ")[2]
    assert 'typo.py", line 1' in printed and "def make(:" in printed


def test_a_hash_seed_that_the_script_sets_too_late_hides_nothing(scripts, eligo):
    eligo.env.pop("PYTHONHASHSEED", None)
    script = scripts.write("""
        os.environ["PYTHONHASHSEED"] = "42"
        eligo.train(lambda: Coin(hash("length") % 97 + 1), steps=128, **SMALL)
    """)
    assert "another seed for Python's hashes" in scripts.run(script, expect=1).stderr

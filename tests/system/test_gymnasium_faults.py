"""What eligo says when a Gymnasium environment, or the Python around it, is not as it should be."""

import re
import subprocess
import sys

import pytest
from simulators import SMALL, notes, probe, refusal, train

pytestmark = pytest.mark.usefixtures("python")

WHERE = r'environment 0 of "probes:Faulty", step 3\b.*'


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ("nan_observation", r"observation\[2\] is nan"),
        ("infinite_last_observation", r"observation\[1\] is inf"),
        ("infinite_reward", "the reward is -inf"),
        ("no_reward", "the reward must be one number, not None"),
        ("wrong_shape", r"has the shape \(1,\), but its space has \(3,\)"),
        ("old_interface", r"step must return \(observation, reward, terminated, truncated, info"),
        ("empty_mask", "the action mask allows no option"),
        ("short_mask", r"has 1 values, but Discrete\(2\) has 2 options"),
        ("lost_mask", "must come from every reset and from every step"),
        ("raises", r'ValueError: the wheels fell off.*Traceback.*probes.py", line \d+, in raises'),
        ("exits", "SystemExit: 0.*in exits"),
        ("reads", "EOFError.*in reads"),
        ("vanishes", "Python exited with status 7"),
        ("crashes", "Python was killed by SIGSEGV.*in crashes"),
    ],
)
def test_a_fault_fails_the_job_and_says_where(eligo, fault, pattern):
    status = train(eligo, probe("Faulty", fault=fault), expect=1)
    assert status["state"] == "failed"
    assert re.search(WHERE + pattern, status["error"], re.DOTALL), status["error"]


def test_a_hang_fails_the_job_with_the_time_out_and_the_stack(eligo):
    error = train(eligo, probe("Faulty", fault="hangs") | {"timeout_seconds": 1}, expect=1)["error"]
    assert re.search(WHERE + "timed out after 1 s.*env.timeout_seconds.*in hangs", error, re.DOTALL)


def test_printing_goes_to_standard_error(eligo):
    job = eligo.job(env=probe("Faulty", fault="prints"), **SMALL)
    result = eligo.run("train", job, "--json")
    assert result.stderr.count("from Python\n.\nfrom C\n") == 160 // 5
    assert result.stdout.startswith("{") and result.stdout.count("\n") == 1


def test_every_environment_is_closed(eligo):
    train(eligo, probe("Closer"))
    life = notes(eligo, "life.jsonl")
    assert life.count("made") == life.count("closed") >= 2


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"gymnasium": "CartPol-v1"}, "Did you mean: `CartPole`?"),
        ({"gymnasium": "no_such_module:Thing-v0"}, "has no module no_such_module"),
        ({"gymnasium": "CartPole-v1", "options": {"gravity": 1}}, "keyword argument 'gravity'"),
        ({"factory": "no_such_module:make"}, "PYTHONPATH"),
        ({"factory": "probes"}, "module:function"),
        ({"factory": "probes:make"}, "the module probes has no function make"),
        ({"factory": "probes:vector"}, "must return one gymnasium.Env"),
    ],
)
def test_an_environment_that_cannot_be_made_is_bad_input(eligo, env, words):
    assert words in refusal(eligo, env)


def test_a_missing_interpreter_is_named(eligo):
    eligo.env["ELIGO_PYTHON"] = "no-such-python"
    message = refusal(eligo, {"gymnasium": "CartPole-v1"})
    assert '"no-such-python"' in message and "export ELIGO_PYTHON=" in message


def test_a_missing_package_comes_with_the_command_for_the_python_on_the_path(eligo, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    del eligo.env["ELIGO_PYTHON"]
    eligo.env["PATH"] = str(tmp_path / "bare/bin")
    message = refusal(eligo, {"gymnasium": "CartPole-v1"})
    assert f'`{tmp_path}/bare/bin/python3 -m pip install "gymnasium>=1"`' in message


def test_an_old_gymnasium_is_named(eligo):
    (eligo.folder / "gymnasium.py").write_text('__version__ = "0.29.1"')
    eligo.env["PYTHONPATH"] = str(eligo.folder)
    assert "Gymnasium 0.29.1, which is too old" in refusal(eligo, {"gymnasium": "CartPole-v1"})


def test_a_program_that_is_no_python_is_reported(eligo):
    eligo.env["ELIGO_PYTHON"] = "false"
    message = refusal(eligo, {"gymnasium": "CartPole-v1"})
    assert '"false"' in message and "exited with status 1" in message and "ELIGO_PYTHON" in message

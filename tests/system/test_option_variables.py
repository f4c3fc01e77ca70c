"""An option may come from a variable that the worker's operator has set aside for that."""

import pytest
from simulators import SMALL, evaluate, refusal, train

pytestmark = pytest.mark.usefixtures("python")

NAME = "ELIGO_OPTION_KEY"
WORDS = ["hunter2hunter2", "swordfish42"]
KEY = "\\".join(WORDS)  # So that `repr` changes it.


def keyed(name=NAME, **options):
    login = {"api_key": {"__variable__": name}}
    return {"factory": "flawed:Keyed", "options": {"login": login, **options}}


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files for word in WORDS if word.encode() in path.read_bytes()]


def test_the_value_reaches_the_environment_and_no_file(eligo):
    assert f"env.options.login.api_key comes from the variable {NAME}," in refusal(eligo, keyed())
    eligo.env[NAME] = KEY
    assert train(eligo, keyed(), actor_critic={})["mean_return"] == len(KEY)
    assert not leaks(eligo.folder)
    (eligo.folder / "run/job.yaml").unlink()  # The policy alone names the variable.
    eligo.env[NAME] = "short"
    assert evaluate(eligo, "--episodes=1")["mean_return"] == 5


@pytest.mark.parametrize("name", ["HOME", "ELIGO_TOKEN", "ELIGO_OPTION_A=B", 5])
def test_no_other_variable_can_be_named(eligo, name):
    assert "only the variables that begin with ELIGO_OPTION_" in refusal(eligo, keyed(name))


def test_only_a_worker_with_the_variable_gets_the_job_and_the_server_never_sees_it(eligo, cluster):
    cluster.worker("--allow-env=*")
    job = cluster.submit(eligo.job(env=keyed(), actor_critic={}, **SMALL))
    cluster.reach(job, lambda status: NAME in status.get("waiting_reason", ""))
    eligo.env[NAME] = KEY
    cluster.worker("--allow-env=*")
    assert cluster.wait(job)["mean_return"] == len(KEY)
    log = eligo.run("logs", job).stdout
    assert f"logging in with ${NAME} " in log and f"'{NAME}'" not in log
    failing = cluster.submit(eligo.job(env=keyed(fails=True)))
    assert f"no such key: '${NAME}" in cluster.wait(failing, expect=1)["error"]
    assert not leaks(eligo.folder) + leaks(eligo.logs)

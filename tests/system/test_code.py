"""Jobs that bring their code."""

import hashlib
import importlib
import json
import os
import signal
import stat
import sys
import zipfile

import pytest
from harness import PATIENCE, until
from run_folder import contents

SHOP = """
from pathlib import Path

import gymnasium
from parts.prices import PRICE

Path(__import__("os").environ["MARK"]).touch()

class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PRICE * int(Path("data/count.txt").read_text()), True, False, {}
"""
FILES = {"shop.py": SHOP, "parts/prices.py": "PRICE = 7", "data/count.txt": "6", "data/é.txt": ""}


@pytest.fixture(autouse=True)
def surroundings(eligo, tmp_path):
    (tmp_path / "tmp").mkdir()
    eligo.env |= {"ELIGO_PYTHON": sys.executable, "TMPDIR": str(tmp_path / "tmp")}
    eligo.env["MARK"] = str(tmp_path / "imported")


def shop(eligo, code=("shop.py", "parts", "data/")):
    for name, text in FILES.items():
        (eligo.folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (eligo.folder / "project" / name).write_text(text)
    env = {"factory": "shop:Shop", "code": list(code)}
    return eligo.job("project/job.yaml", env=env, stop={"steps": 64})


def test_files_and_data_travel_with_the_run(eligo, tmp_path):
    job = shop(eligo)
    assert "shop.py" in eligo.run("check", job).stdout
    first = eligo.json("train", job, "--out=run")
    (eligo.folder / "project").rename(tmp_path / "gone")
    again = eligo.json("train", "run/job.yaml", "--out=again")
    assert first["mean_return"] == 42 and again["parameters_sha256"] == first["parameters_sha256"]
    assert (eligo.folder / "again/code.zip").read_bytes() == (
        eligo.folder / "run/code.zip"
    ).read_bytes()
    without = eligo.job(env={"factory": "shop:Shop"}, stop={"steps": 4096})
    # A job that leaves `env.code` out no longer has it.
    assert (
        "has no module shop"
        in eligo.run("train", without, "--out=run", "--resume", expect=2).stderr
    )
    longer = ("--out=run", "--resume", "--set=stop.steps=4096")
    assert eligo.json("train", "run/job.yaml", *longer)["mean_return"] == 42
    assert eligo.json("eval", "run/best.safetensors", "--allow-env=code:*")["mean_return"] == 42
    assert list((tmp_path / "tmp").iterdir()) == []


def test_only_a_pattern_for_code_lets_it_run(eligo, package, tmp_path):
    eligo.run("train", shop(eligo), "--out=run")
    (tmp_path / "imported").unlink()
    for pattern in ("*", "*:*", "factory:*", "code:0*1:factory:other:*"):
        refusal = eligo.run("eval", "run/best.safetensors", f"--allow-env={pattern}", expect=2)
        assert "--allow-env 'code:*'" in refusal.stderr
    eligo.run("export", "run/best.safetensors", "--onnx=model.onnx")
    assert package.Run(eligo.folder / "run").policy(0) in (0, 1)
    assert not (tmp_path / "imported").exists()
    digest = hashlib.sha256((eligo.folder / "run/code.zip").read_bytes()).hexdigest()
    eligo.run("eval", "run/best.safetensors", f"--allow-env=code:{digest}:factory:shop:Shop")


def test_eval_takes_no_other_archive_unless_told(eligo):
    eligo.run("train", shop(eligo), "--out=run")
    play = ("eval", "run/best.safetensors", "--allow-env=code:*")
    (eligo.folder / "run/code.zip").rename(eligo.folder / "moved.zip")
    assert "--set 'env.code=" in eligo.run(*play, expect=2).stderr
    assert eligo.json(*play, "--set=env.code=[moved.zip]")["mean_return"] == 42
    zipfile.ZipFile(eligo.folder / "run/code.zip", "w").close()
    assert "not the one that the job names" in eligo.run(*play, expect=2).stderr


def test_both_packers_give_the_same_bytes_whatever_else_the_folder_gathers(eligo, package):
    job = shop(eligo, ["."])
    project = job.parent
    (project / "shop.py").chmod(0o700)
    (project / "link.txt").symlink_to("data/count.txt")
    eligo.run("train", job, "--out=project/runs/first")
    for stray in (".env", "parts/__pycache__/prices.pyc"):
        (project / stray).parent.mkdir(exist_ok=True)
        (project / stray).write_text("stray")
    os.utime(project / "shop.py", (0, 0))
    pack = importlib.import_module("eligo._archive").pack
    assert pack(project, [project]) == (project / "runs/first/code.zip").read_bytes()
    with zipfile.ZipFile(project / "runs/first/code.zip") as archive:
        assert archive.namelist() == sorted([*FILES, "job.yaml", "link.txt"])
        assert archive.read("link.txt") == b"6"
        assert archive.getinfo("shop.py").external_attr >> 16 == 0o100755


def grow(path, size):
    with path.open("wb") as file:
        file.truncate(size)


@pytest.mark.parametrize(
    ("entry", "prepare", "cause"),
    [
        ("../secret", lambda data: None, "leaves the folder"),
        ("/etc/passwd", lambda data: None, "leaves the folder"),
        ("data", lambda data: (data / "out").symlink_to("../../secret"), "leaves the folder"),
        ("data", lambda data: (data / "loop").symlink_to("."), "a folder that it is in"),
        ("data", lambda data: os.mkfifo(data / "pipe"), "neither a file nor a folder"),
        ("data", lambda data: grow(data / "large", 256 << 20), "limit of 256 MiB"),
        ("absent", lambda data: None, "No such file"),
    ],
)
def test_what_cannot_be_packed_is_refused_by_both(eligo, package, entry, prepare, cause):
    job = shop(eligo, ["shop.py", entry])
    (eligo.folder / "secret").touch()
    prepare(job.parent / "data")
    assert cause in eligo.run("train", job, expect=2).stderr
    assert not (eligo.folder / "runs").exists()
    with pytest.raises((package.Error, FileNotFoundError), match=cause):
        importlib.import_module("eligo._archive").pack(job.parent, ["shop.py", entry])


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("member", "size", "cause"),
    [
        ("../../escaped.py", 1, "leaves its folder"),
        ("/escaped.py", 1, "leaves its folder"),
        (link("out"), 1, "has the link 'out'"),
        ("zeros", 257 << 20, "256 MiB unpacked"),
        (None, 0, "no whole zip archive"),
    ],
)
def test_a_worker_refuses_an_unsound_archive_and_lives_on(
    eligo, cluster, tmp_path, member, size, cause
):
    job = shop(eligo, ["made.zip"])
    with zipfile.ZipFile(job.with_name("made.zip"), "w", zipfile.ZIP_DEFLATED, 1) as archive:
        archive.writestr("shop.py", SHOP)
        archive.writestr(member or "empty", bytes(size))
    if member is None:
        grow(job.with_name("made.zip"), 100)
    cluster.worker("--allow-env=code:*")
    assert cause in cluster.wait(cluster.submit(job), expect=1)["error"]
    assert cluster.wait(cluster.submit(shop(eligo)))["mean_return"] == 42
    assert list(tmp_path.rglob("escaped.py")) == []


def test_an_archive_is_uploaded_once_and_stays_while_a_job_has_it(eligo, cluster, package):
    job = shop(eligo)
    first = cluster.submit(job)
    (upload,) = (cluster.state / "uploads").iterdir()
    os.utime(upload, (0, 0))
    with package.Client(cluster.address) as client:
        second = client.submit(job)
        cluster.submit(job)
        assert [*upload.parent.iterdir()] == [upload] and upload.stat().st_mtime == 0
        cluster.server.end(signal.SIGKILL)
        cluster.serve().worker("--allow-env=code:*")
        assert client.wait(second).mean_return == 42 and upload.exists()
        client.download(second, eligo.folder / "by-python")
    eligo.run("download", first, "--out=by-hand")
    for run in ("by-python", "by-hand"):
        assert (eligo.folder / run / "code.zip").read_bytes() == upload.read_bytes()


def test_a_job_that_names_no_uploaded_archive_is_refused(cluster):
    for code, cause in ((["../eligo.db"], "must be the SHA-256"), (["0" * 64], "no file with")):
        spec = {"env": {"factory": "a:b", "code": code}, "stop": {"steps": 1}}
        assert cause in cluster.grpcurl("eligo.v1.JobService/SubmitJob", {"spec": spec}).stderr


REMOTE = """
from helpers import PAUSE, lengths

def make():
    return Coin(lengths.usual(), PAUSE)

server = os.environ["ELIGO_SERVER"] if sys.argv[1] != "here" else None
run = eligo.train(
    make, steps=4096, checkpoint={"every_updates": 160}, server=server, out=sys.argv[1],
    resume=len(sys.argv) > 2, **SMALL,
)
answer(run.job.parameters_sha256, run.job.bit_exact, run.job.recoveries, run.evaluate(2).episodes)
"""


@pytest.fixture
def remote(scripts):
    """A script in a folder that no worker looks in."""
    scripts.write("from . import lengths\nPAUSE = 1e-3", "private/helpers/__init__.py", "")
    scripts.write("def usual():\n    return 5", "private/helpers/lengths.py", "")
    return scripts.write(REMOTE, "private/script.py")


def only_job(eligo):
    return until(lambda: eligo.json("jobs"))[0]["job_id"]


def test_a_scripts_class_trains_on_strange_workers_with_the_local_bits(
    eligo, cluster, scripts, remote, tmp_path
):
    here = json.loads(scripts.run(remote, "here").stdout)
    cluster.worker("--allow-env=*")
    script = scripts.start(remote, "there")
    job = only_job(eligo)
    cluster.reach(job, lambda status: "--allow-env 'code:*'" in status.get("waiting_reason", ""))
    cluster.logged(script, "brings its own code, which is not allowed here")
    assert list((tmp_path / "tmp").glob("eligo-code-*")) == []

    doomed = cluster.worker("--allow-env=code:*")
    cluster.reach(job, lambda status: status["checkpoint_update"] > 0)
    doomed.end(signal.SIGKILL)
    cluster.worker("--allow-env=code:*")
    assert script.wait(PATIENCE) == 0
    assert json.loads(script.out()) == [here[0], True, 1, 2]
    until(
        lambda: not [*(tmp_path / "tmp").glob("eligo-code-*")], "the killed worker's folder to go"
    )


def test_ctrl_c_pauses_a_job_on_the_service_and_the_same_call_resumes_it(
    eligo, cluster, scripts, remote
):
    cluster.worker("--allow-env=code:*")
    script = scripts.start(remote, "there")
    job = only_job(eligo)
    cluster.reach(job, lambda status: status["steps"] > 256)
    assert script.end(signal.SIGINT) == -signal.SIGINT
    paused = cluster.status(job)
    assert (
        paused["state"] == "paused" and eligo.json("inspect", "there")["steps"] == paused["steps"]
    )

    scripts.write("", "other/notes.txt", "")
    assert "something other than" in scripts.run(remote, "other", "resume", expect=1).stderr
    assert contents(eligo.folder / "other") == {"notes.txt": b""}
    resumed = json.loads(scripts.run(remote, "there", "resume").stdout)
    assert resumed == json.loads(scripts.run(remote, "here").stdout)
    assert len(eligo.json("jobs")) == 1 and eligo.json("inspect", "there")["steps"] == 4096


def test_a_callback_pauses_a_job_on_the_service(cluster, scripts):
    cluster.worker("--allow-env=code:*")
    state, steps, saved, later = scripts.answer("""
        keywords = SMALL | {"steps": 1e9, "server": eligo.Client(), "callback": lambda _: False}
        run = eligo.train(Coin, **keywords)
        saved = eligo.Run(run.path).job.steps
        later = eligo.train(Coin, resume=True, **keywords).job.steps
        answer(run.job.state, run.job.steps, saved, later)
    """)
    assert state == "paused" and 0 < steps == saved < later


def test_a_resume_on_the_service_keeps_what_it_leaves_out(cluster, scripts):
    cluster.worker("--allow-env=code:*")
    (plain, tuned), resumed, refusal = scripts.answer("""
        def train(**keywords):
            return eligo.train(Coin, server=eligo.Client(), **keywords).job.job_id

        jobs = [train(steps=128, **SMALL), train(steps=128, actor_critic={"gamma": 0.5}, **SMALL)]
        resumed = [train(steps=128, resume=True, **SMALL), train(resume=True)]
        try:
            train(steps=128, resume=True, actor_critic={"gamma": 0.99})
        except eligo.Error as error:
            answer(jobs, resumed, error.code)
    """)
    assert resumed == [plain, tuned] and refusal == "NOT_FOUND"


def test_a_callback_that_raises_only_pauses_a_job_on_the_service(eligo, cluster, scripts):
    cluster.worker("--allow-env=code:*")
    call = "eligo.train(Coin, steps=1e9, server=eligo.Client(), callback=lambda _: 1 / 0, **SMALL)"
    assert "ZeroDivisionError" in scripts.run(scripts.write(call), expect=1).stderr
    assert [job["state"] for job in eligo.json("jobs")] == ["paused"]


def test_training_on_the_service_outlasts_a_break_at_any_call(eligo, cluster, scripts):
    cluster.worker()
    state, steps, broken = scripts.answer("""
        import collections
        import eligo._channel
        eligo._channel.RECONNECT_SECONDS = 0.01
        client, calls = eligo.Client(), collections.Counter()

        def breaking(method):
            def call(name, *arguments, **fields):
                calls[name] += 1
                if name == "SubmitJob":
                    method(name, *arguments, **fields)  # Only its answer is lost.
                if calls[name] <= 4 and name != "ListWorkers" or calls[name] % 3 == 1:
                    raise eligo.Error("connection reset", "UNAVAILABLE")
                return method(name, *arguments, **fields)

            return call

        client._channel.call = breaking(client._channel.call)
        client._channel.receive = breaking(client._channel.receive)
        run = eligo.train({"env": {"builtin": "CartPole-v1"}}, steps=256, server=client, **SMALL)
        answer(run.job.state, run.progress[-1]["steps"], sorted(calls))
    """)
    assert (state, steps) == ("succeeded", 256) and len(eligo.json("jobs")) == 1
    assert {"SubmitJob", "GetJob", "WatchJob", "DownloadRun"} <= set(broken)


def test_training_outlasts_a_restart_of_the_server_and_raises_if_another_cancels(
    eligo, cluster, scripts
):
    cluster.worker()
    call = 'eligo.train({"env": {"builtin": "CartPole-v1"}}, steps=1e12, server=eligo.Client())'
    script = scripts.start(scripts.write(call))
    job = only_job(eligo)
    cluster.reach(job, lambda status: status["steps"] > 0)
    cluster.server.end(signal.SIGTERM)
    before = cluster.serve().status(job)["steps"]
    cluster.reach(job, lambda status: status["steps"] > before)
    assert script.poll() is None
    steps = eligo.json("cancel", job)["steps"]
    assert script.wait(PATIENCE) == 1
    assert f"job {job} was cancelled after {steps:,} steps" in script.log()
    assert eligo.json("inspect", f"runs/cartpole-{job}")["steps"] == steps


@pytest.mark.parametrize(
    ("tag", "pickle", "cause"),
    [
        ("cpython-27", b"", "pickled by cpython-27"),
        (sys.implementation.cache_tag, b"cabsent\nThing\n.", "has no module absent"),
        (sys.implementation.cache_tag, b"cjson\nThing\n.", "cannot load its pickle"),
    ],
)
def test_a_worker_that_cannot_load_a_pickle_says_so_and_the_job_waits(
    eligo, cluster, tag, pickle, cause
):
    with zipfile.ZipFile(eligo.folder / "code.zip", "w") as archive:
        archive.writestr(f"__main__.{tag}.pickle", pickle)
    cluster.worker("--allow-env=code:*")
    job = cluster.submit(eligo.job(env={"factory": "__main__:Thing", "code": ["code.zip"]}))
    cluster.reach(job, lambda status: cause in status.get("waiting_reason", ""))

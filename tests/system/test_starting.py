"""Jobs that start from a controller, from logs or from a policy, and jobs in stages."""

import csv
import zipfile
from signal import SIGKILL

import guided
import numpy as np
import pytest
from harness import SUPPORT, settings
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("python")

ROLLOUT = 2 * 2 * 8
STAGES = [
    {"options": {"gain": 0.5}, "until": {"steps": 4 * ROLLOUT}},
    {"options": {"gain": 0.8}, "until": {"steps": 12 * ROLLOUT, "mean_return": 0}},
    {"options": {"gain": 1.0}},
]
SMALL_SAC = {"critic_hidden": [16], "batch_size": 32, "updates_per_step": 0.5}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def job_of(eligo, name, steps, **fields):
    env = {"factory": f"guided:{name}"}
    return eligo.job(bare=True, **{"env": env, "stop": {"steps": steps}} | fields)


def tiny(eligo, imitation, algorithm="ppo", **fields):
    """It imitates for 8 rollouts, fades for 12 more, and has two updates in each."""
    own = {
        "ppo": {"epochs": 1, "minibatches": 2},
        "sac": SMALL_SAC | {"updates_per_step": 2 / ROLLOUT, "warm_up_steps": 0},
        "actor_critic": {},
    }
    spec = {
        algorithm: own[algorithm],
        "imitation": imitation | {"weight": {"start": 0.3, "end": 0, "steps": 20 * ROLLOUT}},
        "model": {"mlp": {"hidden": [8]}},
        "optimizer": {"learning_rate": 1e-2, "critic_first_steps": 8 * ROLLOUT},
        "rollout": {"shards": 2, "envs_per_shard": 2, "steps": 8},
        "checkpoint": {"every_updates": 2},
    }
    return job_of(eligo, "Dial", 26 * ROLLOUT, **spec | fields)


def score(eligo, run, *flags):
    return eligo.json("eval", f"{run}/policy.safetensors", "--allow-env=*", *flags)["mean_return"]


def outcome(status):
    assert status["bit_exact"]
    return [status[key] for key in ("parameters_sha256", "steps", "mean_return", "stage")]


def column(eligo, run, name):
    rows = csv.DictReader((eligo.folder / run / "progress.csv").read_text().splitlines())
    return [float(row[name]) for row in rows]


@pytest.mark.parametrize(
    "name, imitation, fields, least",
    [
        ("Dial", {"teacher": "guided:turn"}, {}, -12),
        ("Dial", {"teacher": "guided:turn"}, {"sac": SMALL_SAC}, -12),
        ("Dial", {"demonstrations": "log.npz"}, {}, -12),
        ("Doors", {"teacher": "guided:nearest"}, {}, 9.9),
    ],
)
def test_a_short_job_plays_like_its_teacher(eligo, name, imitation, fields, least):
    np.savez(eligo.folder / "log.npz", **guided.log())
    eligo.run("train", job_of(eligo, name, 2500, imitation=imitation, **fields), "--out=run")
    assert score(eligo, "run") > least  # A blank policy has -50 and 3.3.
    phases = column(eligo, "run", "optimizer/critic_first")
    assert phases == sorted(phases, reverse=True) and {*phases} == {0, 1}


def test_the_policy_outgrows_a_poor_teacher(eligo):
    env = {"factory": "guided:Dial", "options": {"gain": 1.3}}
    imitation = {"teacher": "guided:turn", "weight": {"start": 0.1, "end": 0, "steps": 3000}}
    job = job_of(
        eligo, "", 8000, env=env, imitation=imitation, optimizer={"critic_first_steps": 1500}
    )
    eligo.run("train", job, "--out=run")
    assert score(eligo, "run") > -10  # The teacher has -45.


@pytest.mark.parametrize("algorithm", ["ppo", "sac", slow("actor_critic")])
def test_resuming_in_each_phase_and_stage_changes_no_bit(eligo, algorithm):
    job = tiny(eligo, {"teacher": "guided:Smoothed"}, algorithm, curriculum=STAGES)
    for rollouts, threads in ((4, 1), (7, 2), (13, 1), (26, 2)):
        flags = [f"--threads={threads}", f"--set=stop.steps={rollouts * ROLLOUT}", "--out=run"]
        resumed = eligo.json("train", job, *flags, *["--resume"] * (rollouts > 4))
    assert outcome(resumed) == outcome(eligo.json("train", job))
    assert column(eligo, "run", "curriculum/stage") == [1] * 4 + [2] * 12 + [3] * 10


@pytest.mark.parametrize(
    "imitation", [{"teacher": "guided:Smoothed"}, slow({"demonstrations": "l.npz"})]
)
def test_kills_in_each_phase_and_stage_change_no_bit(eligo, cluster, imitation):
    np.savez(eligo.folder / "l.npz", **guided.log())
    job = tiny(eligo, imitation, curriculum=STAGES)
    job_id = cluster.submit(job)
    for reached in (2, 10):
        stuck = cluster.trick_worker("--allow_env=*", f"--hang_after={2 * (2 * reached + 3)}")
        cluster.logged(stuck, "hanging")
        cluster.reach(job_id, lambda job, least=2 * reached: job["checkpoint_update"] >= least)
        stuck.end(SIGKILL)
    cluster.worker("--allow-env=*"), cluster.worker("--allow-env=*")
    status = cluster.wait(job_id)
    assert (status["recoveries"], outcome(status)) == (2, outcome(eligo.json("train", job)))
    eligo.run("download", job_id, "--out=run")
    eligo.run("train", "run/job.yaml", "--out=run", "--resume", f"--set=stop.steps={27 * ROLLOUT}")


def test_a_worker_runs_no_teacher_that_it_was_not_told_to_allow(eligo, cluster):
    cluster.worker("--allow-env=factory:*")
    job_id = cluster.submit(tiny(eligo, {"teacher": "guided:turn"}))
    cluster.reach(
        job_id, lambda job: "--allow-env 'teacher:guided:turn'" in (job["waiting_reason"] or "")
    )
    cluster.worker("--allow-env=factory:*", "--allow-env=teacher:guided:turn")
    assert cluster.wait(job_id)["state"] == "succeeded"


@pytest.mark.parametrize(
    "name, teacher, message",
    [
        ("Dial", "too_far", "its bounds are 0.0 and 40.0"),
        ("Dial", "counting", "make it a class"),
        ("Dial", "absent", "has no function absent"),
        ("Doors", "shown_door", "a parameter named `mask` gets it"),
    ],
)
def test_a_wrong_teacher_is_named(eligo, name, teacher, message):
    process = eligo.start(
        "train", job_of(eligo, name, 500, imitation={"teacher": f"guided:{teacher}"})
    )
    assert process.wait() != 0 and message in process.log()


def test_logs_as_people_save_them_give_the_same_bits(eligo):
    def bits(arrays, save=np.savez):
        save(eligo.folder / "log.npz", **arrays)
        job = tiny(eligo, {"demonstrations": "log.npz"}, stop={"steps": 2 * ROLLOUT})
        return eligo.json("train", job)["parameters_sha256"]

    clean = guided.log()
    wide = {name: array.astype(float) for name, array in clean.items()}
    last = {name: np.concatenate([array, array[:1]]) for name, array in clean.items()}
    loose = clean | {"actions": clean["actions"].ravel(), "infos": np.array([{}], object)}
    expected = bits(clean)
    assert bits(wide, np.savez_compressed) == expected
    assert bits(last | {"actions": clean["actions"]}) == expected
    assert bits(loose) == expected
    assert bits(clean | {"actions": clean["actions"] + 1}) != expected


def changed(name, row, value):
    array = guided.log()[name].astype(float)
    array[row] = value
    return {name: array}


@pytest.mark.parametrize(
    "change, message",
    [
        (changed("actions", 17, 40.5), "row 17: actions is 40.5"),
        (changed("observations.wanted", 3, np.nan), "row 3: observations.wanted is nan"),
        (changed("observations.noise", 399, 0.5), "row 399: observations.noise is 0.5"),
        ({"actions": np.zeros((400, 2))}, "has the shape (2,), but its space has (1,)"),
        ({"actions": np.zeros(390)}, "has 400 rows, for 390 actions"),
        ({"actions": np.array([print] * 400)}, "cannot be read"),
    ],
)
def test_wrong_logs_are_refused_with_the_row(eligo, change, message):
    np.savez(eligo.folder / "log.npz", **guided.log() | change)
    assert (
        message in eligo.run("check", tiny(eligo, {"demonstrations": "log.npz"}), expect=2).stderr
    )


def test_logs_that_unpack_past_the_limit_are_refused(eligo):
    with zipfile.ZipFile(eligo.folder / "log.npz", "w") as zipped:
        zipped.writestr("actions.npy", b"")
        zipped.filelist[0].file_size = 2**30 + 1
    refusal = eligo.run("check", tiny(eligo, {"demonstrations": "log.npz"}), expect=2).stderr
    assert "over the limit of 1 GiB" in refusal


def test_fine_tuning_between_algorithms_and_of_a_part(eligo):
    eligo.run(
        "train", job_of(eligo, "Dial", 2500, imitation={"teacher": "guided:turn"}), "--out=old"
    )
    old, start = load_file(eligo.folder / "old/policy.safetensors"), "old/policy.safetensors"

    job = job_of(eligo, "Dial", 1, model={"init_from": start}, optimizer={"critic_first_steps": 1})
    eligo.run("train", job, "--out=held")
    held = load_file(eligo.folder / "held/policy.safetensors")
    same = {name.split(".")[0] for name in old if np.array_equal(old[name], held[name])}
    assert "actor" in same and "critic" not in same

    job = job_of(eligo, "Dial", 2500, model={"init_from": start}, sac={"critic_hidden": [64, 64]})
    eligo.run("train", job, "--out=soft", "--set=optimizer.critic_first_steps=2000")
    assert score(eligo, "soft") > -15

    job = job_of(eligo, "Dial", 1, model={"init_from": start, "init_tensors": ["actor.0.*"]})
    eligo.run("train", job, "--out=part", "--set=optimizer.learning_rate=0")
    part = load_file(eligo.folder / "part/policy.safetensors")
    taken = {
        n for n in old if n.startswith(("actor", "critic")) and np.array_equal(old[n], part[n])
    }
    assert taken == {"actor.0.weight", "actor.0.bias"}
    assert (
        "nothing.*"
        in eligo.run("check", job, "--set=model.init_tensors=nothing.*", expect=2).stderr
    )


def test_stages_open_a_lock_that_the_same_steps_alone_do_not(eligo):
    stages = [{"options": {"digits": n}, "until": {"mean_return": 0.8}} for n in (1, 4)]
    job = job_of(eligo, "Lock", 8000, curriculum=[*stages, {"options": {}}])
    trained = eligo.run("train", job, "--out=staged")
    assert "stage 3 of 3 begins at step" in trained.stderr
    assert "curriculum/stage" in (eligo.folder / "staged/report.html").read_text()
    status = eligo.json("inspect", "staged")
    assert (status["stage"], status["stages"]) == (3, 3)
    eligo.run("train", job, "--out=alone", "--set=curriculum=[]")
    assert (score(eligo, "staged"), score(eligo, "alone")) == (1, 0)


def test_an_easy_stage_meets_no_target_and_gives_no_best_policy(eligo):
    stages = [{"options": {"digits": 1}, "until": {"steps": 10**6}}, {"options": {}}]
    job = job_of(eligo, "Lock", 2000, curriculum=stages)
    trained = eligo.run("train", job, "--json", *settings({"stop.mean_return": 0.1}))
    assert '"reached_target":false' in trained.stdout.replace(" ", "")
    assert "never trained on its last" in trained.stderr


def test_a_stage_with_other_spaces_is_refused_before_training(eligo):
    stages = [{"options": {"wider": True}, "until": {"steps": 10}}, {"options": {}}]
    refusal = eligo.run("check", job_of(eligo, "Lock", 100, curriculum=stages), expect=2).stderr
    assert "stage 1 of 2: its spaces differ" in refusal


def test_from_python_submitted_swept_and_taught_by_a_policy(eligo, cluster, scripts):
    states = scripts.answer(f"""
        small = {{"steps": 1000, "rollout": SMALL["rollout"]}}
        server = {cluster.address!r}
        contrary = {{"teacher": lambda coin: 1 - coin}}
        queued = eligo.submit(Coin, server=server, imitation=contrary, **small)
        first = eligo.train(Coin, imitation=contrary, quiet=True, **small)
        second = eligo.train(Coin, imitation={{"teacher": first.policy}}, quiet=True, **small)
        sys.path.append({str(SUPPORT)!r})
        import guided, numpy
        numpy.savez("log.npz", **guided.log())
        (swept,) = eligo.sweep(
            guided.Dial, seeds=2, quiet=True, imitation={{"demonstrations": "log.npz"}}, **small
        )
        assert [(run.path / "demonstrations.zip").exists() for run in swept.runs] == [True, True]
        actions = second.policy([0, 1]).tolist()
        answer(queued.job_id, queued.state, first.job.parameters_sha256, actions)
    """)
    job_id, state, bits, actions = states
    assert (state, actions) == ("queued", [1, 0])
    cluster.worker("--allow-env=code:*")
    assert cluster.wait(job_id)["parameters_sha256"] == bits

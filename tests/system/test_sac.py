"""`sac`: what it learns, its replay on disk, and the same bits through everything."""

import csv
import re
from signal import SIGKILL

import numpy as np
import off_policy
import pytest
from exported import Exported
from harness import ROOT, settings
from manual import block, commands, write_files
from run_folder import checkpoints, contents, parameters_sha256

pytestmark = pytest.mark.usefixtures("python")

SHARDS = 3
ROLLOUT = SHARDS * 2 * 8
PENDULUM = {"builtin": "Pendulum-v1", "max_episode_steps": 30}
MAZE = {"builtin": "Maze-v0", "max_episode_steps": 20}  # It has masks.
ACTOR = [{"linear": {"size": 32}}, "layer_norm", "relu"]


def tiny(eligo, env=PENDULUM, rollouts=20, **fields):
    """Its replay wraps around after four rollouts, and each rollout has six updates."""
    sac = {"replay_steps": 4 * ROLLOUT, "batch_size": 8 * SHARDS, "critic_hidden": [8]}
    spec = {
        "env": env,
        "sac": sac | {"updates_per_step": 1 / 8, "warm_up_steps": 2 * ROLLOUT},
        "model": {"mlp": {"hidden": [8]}},
        "optimizer": {"learning_rate": 1e-3},
        "rollout": {"shards": SHARDS, "envs_per_shard": 2, "steps": 8},
        "stop": {"steps": rollouts * ROLLOUT},
        "checkpoint": {"every_updates": 6},
    }
    return eligo.job(bare=True, **spec | fields)


def small(eligo, name, steps, shared=("flatten",), **sac):
    return eligo.job(
        bare=True,
        env={"factory": f"off_policy:{name}"},
        sac={"critic_hidden": [48, 48], "batch_size": 64} | sac,
        model={"layers": {"shared": shared, "actor": ACTOR}},
        optimizer={"learning_rate": {"start": 4e-3, "end": 4e-4}},
        rollout={"shards": 1},
        stop={"steps": steps},
    )


def outcome(status):
    assert status["bit_exact"]
    return [status[key] for key in ("parameters_sha256", "steps", "updates", "mean_return")]


def pieces(run):
    return sorted(run.glob("checkpoints/*.replay"))


@pytest.mark.parametrize("env, backend", [(PENDULUM, "simd"), (MAZE, "simd"), (MAZE, "torch")])
def test_threads_and_resuming_change_no_bit(eligo, env, backend):
    job = tiny(eligo, env, execution={"backend": backend})
    whole = eligo.json("train", job, "--threads=1", "--set=checkpoint.every_updates=null")
    assert (whole["algorithm"], whole["updates"]) == ("sac", 2 + 18 * 6)
    eligo.run("train", job, "--out=run", *settings({"stop.steps": ROLLOUT}))
    eligo.run("train", job, "--out=run", "--resume", *settings({"stop.steps": 7 * ROLLOUT}))
    assert outcome(eligo.json("train", job, "--threads=3", "--out=run", "--resume")) == outcome(
        whole
    )


def test_workers_that_join_change_no_bit_and_a_download_goes_on(eligo, cluster):
    job = tiny(eligo, rollouts=60, evaluation={})
    cluster.trick_worker("--delay=4ms")
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["steps"] > 6 * ROLLOUT)
    cluster.worker(), cluster.worker()
    status = cluster.wait(job_id)
    assert (status["workers"], status["recoveries"]) == (3, 0)
    assert outcome(status) == outcome(eligo.json("train", job))

    eligo.run("download", job_id, "--out=run")
    longer = settings({"stop.steps": 65 * ROLLOUT})
    resumed = eligo.json("train", job, "--out=run", "--resume", *longer)
    assert outcome(resumed) == outcome(eligo.json("train", job, *longer))


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_kill_after_the_replay_has_wrapped_changes_no_bit(eligo, cluster, victim):
    job = tiny(eligo, MAZE)
    stuck = cluster.trick_worker(f"--hang_after={SHARDS * (2 + 7 * 6 + 3)}")
    job_id = cluster.submit(job)
    cluster.logged(stuck, "hanging")
    cluster.reach(job_id, lambda job: job["checkpoint_update"] > 30)
    if victim == "server":
        cluster.server.end(SIGKILL)
    stuck.end(SIGKILL)
    if victim == "server":
        cluster.serve()
    cluster.worker(), cluster.worker()
    status = cluster.wait(job_id)
    assert (status["recoveries"], outcome(status)) == (1, outcome(eligo.json("train", job)))


def test_a_neighbour_that_takes_a_slot_leaves_the_replay_where_it_is(eligo, cluster):
    cluster.worker(threads=2)
    job = tiny(eligo, rollouts=10**6, sac={"critic_hidden": [8], "warm_up_steps": 0})
    job_id = cluster.submit(job)
    cluster.reach(job_id, lambda job: job["slots"] == 2 and job["checkpoint_update"] > 0)
    min(cluster.state.rglob("*.replay")).unlink()  # To read the replay back would now fail.
    cluster.wait(cluster.submit(eligo.job()))
    steps = cluster.status(job_id)["steps"]
    cluster.reach(job_id, lambda job: job["slots"] == 2 and job["steps"] > steps)


def test_a_replay_larger_than_the_servers_memory_reaches_its_disk(eligo, cluster):
    cluster.server.end(SIGKILL)
    cluster.serve("--memory=8MiB").worker("--allow-env=*")
    job = eligo.job(
        bare=True,
        env={"factory": "off_policy:Lamps", "options": {"size": 50}},
        sac={"critic_hidden": [4], "batch_size": 32, "updates_per_step": 0.25, "warm_up_steps": 0},
        model={"mlp": {"hidden": []}},
        rollout={"shards": 1},
        stop={"steps": 4000},
    )
    assert cluster.wait(cluster.submit(job))["recoveries"] == 0
    assert sum(piece.stat().st_size for piece in cluster.state.rglob("*.replay")) > 8 * 2**20


def test_a_checkpoint_writes_what_is_new_and_old_pieces_go(eligo):
    eligo.run("train", tiny(eligo), "--out=run")
    run = eligo.folder / "run"
    assert len(pieces(run)) == 4 + len(checkpoints(run)) - 1
    frame = 4 + 4 + 4 + 3 * 4
    for piece in pieces(run):
        assert (piece.stat().st_size - 4) / frame in (ROLLOUT, ROLLOUT + 2 * SHARDS)


def test_a_damaged_piece_is_named_and_a_checkpoint_without_it_serves(eligo):
    job, run = tiny(eligo), eligo.folder / "run"
    whole = eligo.json("train", job, "--out=run")
    newest = pieces(run)[-1]
    newest.write_bytes(b"?" + newest.read_bytes()[1:])
    result = eligo.run("train", job, "--out=run", "--resume")
    assert f"the replay's piece {newest.name}: its checksum does not match" in result.stderr
    assert parameters_sha256(run / "policy.safetensors") == whole["parameters_sha256"]

    needed_by_all = pieces(run)[-3]
    needed_by_all.unlink()
    before = contents(run)
    result = eligo.run("train", job, "--out=run", "--resume", expect=2)
    assert f"{needed_by_all.name}: it is missing" in result.stderr and contents(run) == before


@pytest.mark.parametrize(
    "env",
    [
        {"factory": "batched:Walk", "options": {"masks": masks, "noted": False}}
        for masks in ("info", "method")
    ]
    + [
        {"vector": "batched:Copies", "options": {"mode": mode, "masks": "info", "noted": False}}
        for mode in ("NEXT_STEP", "SAME_STEP", "DISABLED")
    ],
    ids=lambda env: env["options"].get("mode", env["options"]["masks"]),
)
def test_a_truncated_episode_keeps_its_last_observation_and_mask(eligo, env):
    job = tiny(
        eligo,
        env,
        rollouts=3,
        checkpoint={},
        rollout={"shards": 1, "envs_per_shard": 3, "steps": 16},
    )
    eligo.run("train", job, "--out=run")
    layout = [
        ("link", "<u4"),
        ("reward", "<f4"),
        ("choice", "<i4"),
        ("mask", "3u1"),
        ("seen", "3<f4"),
    ]
    stream = b"".join(piece.read_bytes()[:-4] for piece in pieces(eligo.folder / "run"))
    frames = np.frombuffer(stream, layout)
    went_on = np.flatnonzero(frames["link"] % 4 == 1)
    place, steps, _ = frames["seen"][went_on].T
    before = frames["seen"][went_on - frames["link"][went_on] // 4]
    assert steps.max() == 6 and (steps == before[:, 1] + 1).all()
    assert (place == before[:, 0] + frames["choice"][went_on] - 1).all()
    assert (frames["mask"][went_on] == (np.arange(3) != (place + steps)[:, None] % 3)).all()


def test_it_learns_mixed_masked_actions_and_every_player_agrees(eligo, package):
    eligo.run("train", small(eligo, "Kitchen", 3000, gamma=0.5), "--out=run")
    path = eligo.folder / "run/policy.safetensors"
    assert eligo.json("eval", path, "--episodes=50", "--allow-env=*")["mean_return"] > 18.5
    policy, exported, env = package.Policy(path), Exported(eligo, path), off_policy.Kitchen()
    returns, values = [], []
    for seed in range(50):
        observation, info = env.reset(seed=seed)
        action = policy(observation, info["action_mask"])
        flat = off_policy.spaces.flatten(env.observation_space, observation).astype("f")
        assert exported(flat[None], info["action_mask"][None])[0] == action["burner"]
        values.append(policy.value(observation, info["action_mask"]))
        observation, first, _, _, info = env.step(action)
        returns.append(first + 0.5 * env.step(policy(observation, info["action_mask"]))[1])
    assert np.mean(returns) > 1.5 * 9.25 and np.mean(values) == pytest.approx(
        np.mean(returns), rel=0.1
    )
    with pytest.raises(ValueError, match=r"needs a mask: policy\.value\("):
        policy.value(observation)


def test_values_beyond_any_episodes_return_fit_the_atoms(eligo, package):
    eligo.run("train", small(eligo, "Salary", 1500, gamma=0.95, target_rate=0.2), "--out=run")
    policy = package.Policy(eligo.folder / "run/policy.safetensors")
    assert policy([0.5]) == 1 and policy.value([0.5]) == pytest.approx(1100 / 0.05, rel=0.05)


def test_it_learns_from_pixels_and_keeps_them_as_bytes(eligo):
    shared = [{"conv2d": {"channels": 4, "kernel": 4, "stride": 4}}, "relu", "flatten"]
    job = small(eligo, "Lamps", 512, shared, warm_up_steps=64)
    eligo.run("train", job, "--out=run")
    played = eligo.json("eval", "run/policy.safetensors", "--episodes=50", "--allow-env=*")
    assert played["mean_return"] == 1
    assert (
        512 * 64
        < sum(piece.stat().st_size for piece in pieces(eligo.folder / "run"))
        < 1.2 * 512 * 64
    )


def test_init_from_takes_its_own_kind_of_policy(eligo):
    first = eligo.json("train", tiny(eligo, rollouts=4), "--out=first")
    start = "--set=model.init_from=first/policy.safetensors"
    warming = eligo.json("train", tiny(eligo, rollouts=1), start)
    assert warming["parameters_sha256"] == first["parameters_sha256"]
    untaught = eligo.job(env=PENDULUM, ppo={}, optimizer={"critic_first_steps": 0})
    refused = eligo.run("train", untaught, start, expect=2)
    assert "it was trained by sac" in refused.stderr


def test_a_sweep_varies_it(eligo):
    job = tiny(eligo, rollouts=4)
    results = eligo.json("sweep", job, "--vary=sac.gamma=[0.5, 0.9]", "--seeds=1")["results"]
    assert len({each["score"] for each in results} - {None}) == 2


HUGE = {"env": {"factory": "off_policy:Lamps", "options": {"size": 100}}, "stop": {"steps": 10**9}}


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"model": {"layers": {"shared": [{"min_gru": {"size": 4}}]}}}, "model has a min_gru"),
        (
            {"env": {"factory": "probes:Plain", "options": {"actions": "Box(0, inf)"}}},
            "action 0 is from 0 to inf",
        ),
        ({"sac": {"batch_size": 30}}, "sac.batch_size must be a multiple of rollout.shards"),
        ({"sac": {"atoms": 51}, "normalize": {"rewards": False}}, "sac.atoms must be 1"),
        ({"execution": {"max_staleness": 1}}, "must be 0 under sac"),
        (HUGE | {"sac": {"replay_steps": 10**9}}, r"of which [\d.]+ Ti?B is the replay"),
    ],
)
def test_what_it_cannot_take_is_refused_with_the_cause(eligo, fields, cause):
    job = eligo.job(bare=True, **{"sac": {}} | fields)
    assert re.search(cause, eligo.run("train", job, expect=2).stderr)
    assert not (eligo.folder / "runs").exists()


def test_a_server_fails_a_job_whose_replay_is_larger_than_its_disk(eligo, cluster):
    cluster.worker("--allow-env=*", "--memory=100TiB")
    job = eligo.job(
        bare=True,
        **HUGE,
        sac={"replay_steps": 10**9, "critic_hidden": [4]},
        model={"mlp": {"hidden": []}},
    )
    status = cluster.wait(cluster.submit(job), expect=1)
    assert re.search(r"the replay needs about [\d.]+ Ti?B of disk", status["error"])


def test_check_suggests_it_for_slow_steps_and_lists_its_critics(eligo):
    slow = {"factory": "off_policy:Salary", "options": {"seconds": 0.006}}
    job = eligo.job(bare=True, env=slow)
    assert any("try `sac: {}`" in note for note in eligo.json("check", job)["warnings"])
    checked = eligo.json("check", tiny(eligo))
    assert not checked["warnings"] and checked["replay_bytes"] == 4 * ROLLOUT * 24
    assert {"twin0.0", "twin1.output"} < {node["name"] for node in checked["nodes"]}
    assert eligo.run("check", tiny(eligo), "--dot").stdout.count("-> value") == 2


def test_its_page_trains_and_has_the_real_curves_and_defaults(eligo):
    write_files("docs/sac.md", eligo.folder)
    (train,) = commands(block("docs/sac.md", "sh", "eligo train"))
    assert eligo.json(*train, "--set=stop.steps=128", "--out=run")["algorithm"] == "sac"
    columns = next(csv.reader((eligo.folder / "run/progress.csv").read_text().splitlines()))
    listed = set(re.findall(r"`(sac/\w+)`", (ROOT / "docs/sac.md").read_text()))
    assert listed - {"sac/alpha_discrete"} == {name for name in columns if name.startswith("sac/")}
    job = "env: {builtin: Pendulum-v1}\nsac: {}\nstop: {steps: 1}\n"
    written = job + block("docs/sac.md", "yaml", "layer_norm")
    first, second = (eligo.json("check", "-", input=text)["spec"] for text in (job, written))
    assert first == second

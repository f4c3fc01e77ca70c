"""PettingZoo's environments, from a job file and from Python."""

import csv
import json
import pickle
from pathlib import Path
from signal import SIGKILL

import numpy as np
import onnxruntime
import pytest
from harness import settings
from manual import block, blocks
from safetensors.numpy import load_file

HERE = Path(__file__).parent
ROLLOUT = 3 * 2 * 8


@pytest.fixture(autouse=True)
def games(eligo, python):
    eligo.env["PYTHONPATH"] = str(HERE)


def tiny(eligo, name="Nim", rollouts=60, env=None, **fields):
    spec = {
        "env": {"pettingzoo": f"tabletop:{name}"} | (env or {}),
        "model": {"mlp": {"hidden": [8]}},
        "ppo": {"epochs": 1, "minibatches": 2, "noise_weight": 0, "held_noise": 0},
        "agents": {"entropy_weight": 0.01, "pool_share": 0.5, "random_share": 0.2},
        "optimizer": {"learning_rate": 1e-2},
        "rollout": {"shards": 3, "envs_per_shard": 2, "steps": 8},
        "stop": {"steps": rollouts * ROLLOUT},
        "checkpoint": {"every_updates": 2},
    }
    return eligo.job(bare=True, **spec | fields)


def outcome(status):
    assert status["bit_exact"]
    return [status[key] for key in ("parameters_sha256", "steps", "episodes", "mean_return")]


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("name", ["Nim", "Brawl", "Signal"])
def test_threads_and_resuming_change_no_bit(eligo, name):
    job = tiny(eligo, name)
    eligo.run("train", job, "--out=run", *settings({"stop.steps": 41 * ROLLOUT}))
    resumed = eligo.json("train", job, "--threads=3", "--out=run", "--resume")
    assert outcome(resumed) == outcome(eligo.json("train", job, "--threads=1"))


def test_a_kill_and_more_workers_change_no_bit_of_self_play_in_stages(eligo, cluster):
    stages = [{"options": {"most": 5}, "until": {"steps": 10 * ROLLOUT}}, {"options": {"most": 9}}]
    job = tiny(eligo, curriculum=stages, evaluation={"episodes": 6, "every_steps": 20 * ROLLOUT})
    stuck = cluster.trick_worker("--allow_env=*", f"--hang_after={3 * (2 * 40 + 1)}")
    job_id = cluster.submit(job)
    cluster.logged(stuck, "hanging")
    cluster.reach(job_id, lambda job: job["checkpoint_update"] > 60)
    stuck.end(SIGKILL)
    for _ in range(2):
        cluster.worker("--allow-env=pettingzoo:tabletop:*")
    status, alone = cluster.wait(job_id), eligo.json("train", job)
    assert (status["recoveries"], outcome(status)) == (1, outcome(alone))
    assert status["best_evaluation_return"] == alone["best_evaluation_return"]


def test_the_pool_is_bounded(eligo):
    def checkpoint_bytes(rollouts):
        job = tiny(eligo, rollouts=rollouts, model={"mlp": {"hidden": [200]}}, checkpoint={})
        eligo.run("train", job, f"--out=run{rollouts}")
        return max(file.stat().st_size for file in eligo.folder.glob(f"run{rollouts}/*/*.ckpt"))

    empty, full, later = map(checkpoint_bytes, (2, 34, 300))
    assert 2 * empty < full and later < 1.02 * full


def test_self_play_solves_nim_and_is_scored_against_fixed_opponents(eligo, package):
    job = eligo.job(
        bare=True, env={"pettingzoo": "tabletop:Nim"}, stop={"steps": 20_000}, evaluation={}
    )
    status = eligo.json("train", job, "--out=run")
    assert status["mean_return"] > 0.5 and status["evaluation_return"] > 0.5
    run = eligo.folder / "run"
    ratings = [float(row["opponents/rating"]) for row in rows(run / "progress.csv")]
    assert abs(ratings[0]) < 150 < ratings[-1]
    last = rows(run / "evaluation.csv")[-1]
    assert int(last["games/wins"]) + int(last["games/losses"]) == int(last["episodes"])
    assert {"opponents/random", "opponents/pool"} <= rows(run / "progress.csv")[-1].keys()
    assert "opponents/rating" in (run / "report.html").read_text()

    policy = pickle.loads(pickle.dumps(package.Policy(run / "best.safetensors")))
    eligo.run("export", run / "best.safetensors", "--onnx=nim.onnx", "--role=policy_0")
    model = onnxruntime.InferenceSession(eligo.folder / "nim.onnx")
    assert json.loads(model.get_modelmeta().custom_metadata_map["eligo.agents"]) == [
        "north",
        "south",
    ]
    for sticks in (1, 2, 3, 5, 6, 7):
        seen = {"sticks": sticks, "action_mask": np.arange(3) < sticks}
        assert policy(seen, agent="south") == sticks % 4
        flat = np.float32([[*np.eye(12)[sticks], *seen["action_mask"], 0, 1]])
        action, chances = model.run(None, {"observation": flat, "mask": seen["action_mask"][None]})
        assert action[0] == sticks % 4 == chances.argmax() + 1
        assert chances.sum() == pytest.approx(1) and not chances[0, sticks:].any()
    with pytest.raises(ValueError, match=r"needs agent=, which is one of \['north', 'south'\]"):
        policy(seen)

    eligo.run(
        "train",
        job,
        "--out=more",
        "--set=model.init_from=run/policy.safetensors",
        "--set=stop.steps=1",
    )
    assert eligo.json("eval", "more/policy.safetensors", "--allow-env=*")["wins"] > 65


def test_from_python_with_each_kind_of_opponent(scripts):
    scores = scripts.answer(f"""
        sys.path.append({str(HERE)!r})
        import tabletop
        run = eligo.train(lambda: tabletop.Nim(most=3), steps=2000, **SMALL)
        cautious = lambda observation: 1
        answer(*(
            (score.wins, score.draws, score.losses, score.mean_return)
            for opponent in (run.policy, "self", cautious, None)
            for score in [run.evaluate(40, opponent=opponent)]
        ))
    """)
    against_itself, together, against_cautious, against_chance = scores
    assert against_itself == [20, 0, 20, 0] and together == [None, None, None, 0]
    assert against_cautious == [40, 0, 0, 1] and 20 < against_chance[0] < 40


def test_a_sweep_ranks_rivals_by_their_return_against_chance(eligo):
    job = tiny(eligo, rollouts=80)
    swept = eligo.json("sweep", job, "--seeds=1", "--vary=optimizer.learning_rate=[1e-9, 3e-2]")
    learned, untrained = swept["results"]
    assert learned["settings"] == {"optimizer.learning_rate": 3e-2}
    assert learned["score"] > max(untrained["score"], 0.5)


def test_a_team_with_different_spaces_learns_on_a_server(eligo, cluster, scripts):
    cluster.worker("--allow-env=code:*", threads=2)
    roles, score, steps, returns, refusal = scripts.answer(f"""
        sys.path.append({str(HERE)!r})
        import tabletop
        run = eligo.train(tabletop.Signal, steps=6000, server={cluster.address!r}, **SMALL)
        seen = [{{"observation": side, "action_mask": [1, 1, 0]}} for side in (0, 1)]
        calls = [run.policy(each, agent="caller") for each in seen]
        try:
            run.export("both.onnx")
        except eligo.Error as error:
            refusal = str(error)
        run.export("walker.onnx", role="walker")
        steps = run.policies["walker"](calls).ravel().tolist()
        answer(list(run.policies), run.evaluate().mean_return, steps, run.progress[-1], refusal)
    """)
    assert roles == ["caller", "walker"] and "one of caller, walker" in refusal
    assert score > 0.85 and steps == pytest.approx([-0.5, 0.5], abs=0.15)
    assert returns["returns/caller"] == returns["returns/walker"] > 0.5


def test_the_registrys_ids_and_a_modules_function(scripts):
    spread, noughts, tag = scripts.answer("""
        def agents(game, **more):
            run = eligo.train(game, steps=1, **SMALL, **more)
            return sorted(run.policies), "opponents/rating" in run.progress[-1]
        first = agents("mpe2:mpe/simple_spread-v4"), agents("classic/tictactoe-v3")
        from mpe2 import simple_tag_v4
        names = {"hunter": ["adversary_*"], "prey": "agent_*"}
        answer(*first, agents(simple_tag_v4.env, agents={"policies": names, "self_play": True}))
    """)
    assert [spread, noughts, tag] == [
        [["agent"], False],
        [["player"], True],
        [["hunter", "prey"], True],
    ]


def test_an_old_version_of_a_games_id_is_named(scripts):
    (said,) = scripts.answer("""
        try:
            eligo.train("classic/go-v1", steps=1)
        except eligo.Error as error:
            answer(str(error))
    """)
    assert "'classic/go' not found. Available version: v" in said


def test_a_board_gets_a_convolution_and_a_discount_that_fits_its_game(eligo, package):
    def train(game, *flags):
        job = eligo.job(bare=True, env={"pettingzoo": game}, stop={"steps": 1})
        run = eligo.folder / eligo.json("train", job, *flags)["run_dir"]
        return run / "policy.safetensors", rows(run / "progress.csv")[-1].get("ppo/gamma")

    path, gamma = train("classic/connect_four-v3")
    assert 0.68 < float(gamma) < 0.76  # A random game has about 21 moves.
    assert load_file(path)["player/board0.0.weight"].shape == (32, 2, 7, 7)
    assert float(train("tabletop:Nim")[1]) == pytest.approx(0.99)
    assert train("classic/tictactoe-v3", "--set=ppo.gamma=0.5")[1] is None

    eligo.run("export", path, "--onnx=four.onnx")
    boards = np.random.default_rng(0).integers(0, 2, (20, 6, 7, 2))
    flat = np.float32([[*[1] * 7, *board.ravel(), 1, 0] for board in boards])
    model = onnxruntime.InferenceSession(eligo.folder / "four.onnx")
    actions = model.run(None, {"observation": flat, "mask": np.ones((20, 7), bool)})[0]
    policy = package.Policy(path)
    seen = [{"observation": board, "action_mask": np.ones(7)} for board in boards]
    assert [policy(each, agent="player_0") for each in seen] == actions.tolist()
    assert len(set(actions)) > 1


def test_the_manual_trains_a_game_and_plays_against_it(eligo, scripts):
    text = "\n".join(blocks("docs/agents.md", "python")).replace("200_000", "10_000")
    typist = "def input(question): return question.split('[')[1][0]\n"
    score, *ends = scripts.run(scripts.write(text, before=typist)).stdout.splitlines()
    assert int(score.split()[0]) > 60 and len(ends) == 2
    found = eligo.json("check", "-", input=block("docs/agents.md", "yaml", "hunter"))
    assert found["policies"]["prey"] == ["agent_0"]


def test_check_shows_the_roles_and_the_critics_state(eligo):
    found = eligo.json("check", tiny(eligo, "Brawl", env={"metrics": {"hits": "sum"}}))
    assert found["policies"] == {"fighter": ["fighter_0", "fighter_1"], "scout": ["scout"]}
    assert not found["rivals"] and all(check["passed"] for check in found["conformance"])
    inputs = {t["name"]: t["shape"][-1] for t in found["tensors"] if t["name"].endswith("0.weight")}
    assert sorted(inputs.values()) == [2, 2 + 2, 2 + 2, 2 + 2 + 2]


@pytest.mark.parametrize(
    "name, fields, message",
    [
        ("Relay", {"env.options.fault": "sums"}, "set self._cumulative_rewards[agent] = 0"),
        ("Relay", {"env.options.fault": "stays"}, "call self._was_dead_step(action)"),
        ("Relay", {"env.options.fault": "mask"}, "mask of 'runner_1' allows nothing"),
        ("Relay", {"env.options.fault": "nan"}, "the observation of 'runner_"),
        ("Nim", {"env.options.prize": 0}, "no episode had a reward; set it to true"),
        ("Nim", {"agents.policies": "{a: north}"}, 'the agent "south" has no policy'),
        ("Nim", {"agents.policies": "{a: '*', b: south}"}, '"south" is in both a and b'),
        ("Nim", {"agents.policies": "{a: ['*', east]}"}, 'no agent is called "east"'),
        ("Nim", {"agents.policies": "{../a: '*'}"}, "letters, digits and underscores"),
        ("Brawl", {"agents.policies": "{a: '*'}"}, "have different spaces"),
        ("Nim", {"sac": "{}"}, "cannot be used with env.pettingzoo"),
        (
            "Nim",
            {"env": "{factory: 'tabletop:Nim'}", "agents": "null"},
            "name it in env.pettingzoo",
        ),
        ("Nim", {"env.pettingzoo": "mpe/simple-v3"}, "write mpe2:mpe/simple-v3"),
        ("Nom", {}, "the module tabletop has no function Nom"),
    ],
)
def test_check_names_what_is_wrong(eligo, name, fields, message):
    flags = [f"--set={key}={value}" for key, value in fields.items()]
    assert message in eligo.run("check", tiny(eligo, name), *flags, expect=2).stderr

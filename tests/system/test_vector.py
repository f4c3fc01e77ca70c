"""`env.vector`: a Gymnasium VectorEnv in each reset mode."""

import literal
import on_device
import pytest
from run_folder import parameters_sha256
from simulators import either_algorithm, evaluate, notes, refusal, train

pytestmark = pytest.mark.usefixtures("python")
each_mode = pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP", "DISABLED"])
PREVIOUS = {"final_observation": "previous"}


def vector(name, **options):
    return {"vector": f"batched:{name}", "options": options}


@each_mode
@pytest.mark.parametrize(
    "name, parts, algorithm",
    [
        ("Copies", False, "actor_critic"),
        ("Copies", True, "ppo"),
        ("Native", False, "ppo"),
        ("Native", True, "actor_critic"),
    ],
)
def test_it_learns_what_the_literal_rule_does(eligo, mode, name, parts, algorithm):
    steps = literal.expect_literal(eligo, vector(name, mode=mode, parts=parts), algorithm)
    everything = literal.ENVS * literal.STEPS * literal.ROLLOUTS
    assert (len(steps) < everything) == (mode == "NEXT_STEP")


@each_mode
def test_the_jobs_time_limit_cuts_off_no_episode_but_its_own(eligo, mode):
    limit = 5

    def played(noted):
        """Once one is cut off, each stops at its episode's end, until all have."""
        steps, waiting = [], set()
        for clock in range(noted[-1]["clock"] + 1):
            now = [step for step in noted if step["clock"] == clock and step["env"] not in waiting]
            cut = [s for s in now if s["after"][1] == limit and not s["terminated"]]
            for step in cut:
                step["truncated"] = True
            if mode != "DISABLED" and (cut or waiting):
                waiting |= {step["env"] for step in now if literal.ended(step)}
            if len(waiting) == literal.ENVS:
                waiting = set()
            steps += now
        return steps

    env = vector("Native", mode=mode, limit=None) | {"max_episode_steps": limit}
    steps = literal.expect_literal(eligo, env, "actor_critic", played)
    assert max(step["after"][1] for step in steps) == limit
    assert len(steps) > literal.ENVS * literal.STEPS * literal.ROLLOUTS / 2


@each_mode
@pytest.mark.parametrize("masks", ["info", "method"])
def test_masks_and_metrics_are_those_of_each_episode(eligo, mode, masks):
    env = vector("Copies", mode=mode, masks=masks, noted=False) | {"metrics": {"cost": "mean"}}
    assert train(eligo, env)["metrics"] == {"is_success": 1, "cost": 2}
    score = evaluate(eligo, "--episodes=9", "--sample")
    assert score["episodes"] == 9 and score["metrics"] == {"is_success": 1, "cost": 2}


def test_evaluation_counts_no_step_that_only_resets(eligo):
    train(eligo, vector("Native", mode="NEXT_STEP", limit=1, noted=False))
    score = eligo.json(
        "eval", "run/policy.safetensors", "--allow-env=vector:batched:*", "--episodes=7"
    )
    assert score["mean_episode_length"] == 1 and score["min_return"] >= 0.5


@either_algorithm
def test_the_bits_do_not_depend_on_threads_and_a_resume_says_that_they_change(eligo, algorithm):
    env = {"vector": "gymnasium:make_vec", "options": {"id": "CartPole-v1"}}
    rollout = {"shards": 2, "envs_per_shard": 4, "steps": 16}
    job = eligo.job(env=env, rollout=rollout, optimizer={"learning_rate": 1e-3}, **algorithm)
    for threads in (1, 2):
        result = eligo.run("train", job, f"--out={threads}", f"--threads={threads}")
        assert "beside another" not in result.stderr
    first, second = (parameters_sha256(eligo.folder / f"{n}/policy.safetensors") for n in (1, 2))
    assert first == second
    assert eligo.json("train", job, "--out=3")["bit_exact"]

    resumed = eligo.json("train", job, "--out=3", "--resume", "--set=stop.steps=8192")
    assert resumed["steps"] == 8192 and not resumed["bit_exact"]
    assert "could not be brought back" in resumed["inexact_reason"]
    findings = {each["check"]: each["passed"] for each in eligo.json("check", job)["conformance"]}
    refused = eligo.run("train", job, "--set=execution.reproducible=true", expect=2)
    assert "a crash would change the result" in refused.stderr
    assert findings == {"runs": True, "ends": True, "repeats": True, "restores": False}


@pytest.mark.parametrize("case", on_device.CASES)
def test_arrays_on_a_device_give_the_transitions_that_numpys_give(eligo, case):
    """tests/packages has the same with PyTorch and JAX."""
    on_device.expect_the_same_as_numpy(eligo, "remote", **case)


@pytest.mark.parametrize("name", ["Fixed", "insists"])
def test_a_batch_of_a_fixed_size_is_checked_trained_resumed_and_evaluated(eligo, name):
    fields = {"rollout": {"envs_per_shard": 12, "steps": 4}, "stop": {"steps": 96}}
    job = eligo.job(env=vector(name), **fields, evaluation={"episodes": 5, "every_steps": 96})
    assert "in each of 12 environments" in eligo.run("check", job).stdout
    assert eligo.json("train", job, "--out=run")["bit_exact"]
    resumed = eligo.json("train", job, "--out=run", "--resume", "--set=stop.steps=144")
    assert resumed["steps"] == 144 and resumed["evaluation_return"] > 0
    assert evaluate(eligo, "--episodes=30")["episodes"] == 30


def test_an_evaluation_that_a_fixed_batch_cannot_play_is_refused_before_training(eligo):
    job = eligo.job(env=vector("Fixed"), rollout={"envs_per_shard": 12}, evaluation={"envs": 5})
    assert "leave out evaluation.envs" in eligo.run("train", job, expect=2).stderr


@pytest.mark.parametrize("algorithm", literal.ALGORITHMS)
def test_a_batch_without_last_observations_bootstraps_from_the_ones_before(eligo, algorithm):
    def as_declared(noted):
        return [step | {"after": step["before"]} if step["truncated"] else step for step in noted]

    env = vector("Native", mode="SAME_STEP", final=None) | PREVIOUS
    literal.expect_literal(eligo, env, algorithm, as_declared)


def test_a_mode_that_hides_the_last_observation_does_no_harm_without_time_limits(eligo):
    status = train(eligo, vector("Native", mode="SAME_STEP", final=None, limit=None, noted=False))
    assert status["episodes"] > 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"mode": "SAME_STEP", "final": None}, "or set env.final_observation: previous"),
        ({"mode": "SAME_STEP", "says": "NEXT_STEP"}, "NEXT_STEP, but info has a final"),
        (
            {"mode": "SAME_STEP", "says": "NEXT_STEP", "final": None},
            "NEXT_STEP, but the step after",
        ),
        ({"mode": "DISABLED", "obeys_mask": False}, "outside that mask"),
    ],
)
def test_a_mode_that_would_mislead_is_named(eligo, options, message):
    error = train(eligo, vector("wrapped", wrapper="Statistics", **options), expect=1)["error"]
    assert message in error and 'environments 0 to 1 of "batched:wrapped", step ' in error


OVENS = {"rollout": {"envs_per_shard": 16, "steps": 8}, "stop": {"steps": 2560}}
OVERWRITTEN = 'info["final_obs"] is the first observation of the next episode'


@pytest.mark.parametrize(
    "does, says, options, message",
    [
        ("SAME_STEP", "SAME_STEP", {"final": "buffer", "noise": 0}, OVERWRITTEN),
        ("SAME_STEP", "SAME_STEP", {"final": "late_copy"}, OVERWRITTEN),
        ("NEXT_STEP", "SAME_STEP", {"ends": "terminated"}, "the mode is NEXT_STEP"),
        ("DISABLED", "SAME_STEP", {"ends": "terminated"}, "the mode is DISABLED"),
    ],
)
def test_a_mode_that_only_many_episodes_give_away_is_named(eligo, does, says, options, message):
    env = vector("Ovens", does=does, says=says, **options)
    assert message in train(eligo, env, expect=1, **OVENS)["error"]


@pytest.mark.parametrize(
    "options",
    [{"final": "true"}, {"final": "true", "pay": 0}, {"final": "late_copy", "noise": 0}],
    ids=["honest", "sparse", "like_a_clock"],
)
def test_those_signs_spare_a_batch_that_may_be_right(eligo, options):
    env = vector("Ovens", does="SAME_STEP", says="SAME_STEP", **options)
    assert train(eligo, env, **OVENS)["episodes"] == 16 * (160 // 3)


def test_the_processes_of_an_async_batch_draw_apart_and_repeat(eligo):
    assert train(eligo, vector("lotteries"), rollout={"envs_per_shard": 3})["bit_exact"]
    drawn = [value for each in notes(eligo, "transitions") for value in each.values()]
    assert len(set(drawn)) == len(drawn) == 6


def test_another_batch_of_the_same_class_does_not_change_the_mode(eligo):
    literal.expect_literal(eligo, vector("beside_another"), "actor_critic")


@each_mode
def test_a_wrapper_may_pay_for_every_step(eligo, mode):
    assert train(eligo, vector("wrapped", wrapper="Bonus", mode=mode, noted=False))["episodes"] > 16


@pytest.mark.parametrize("wrapper, expect", [("Doubling", 1), ("DoublingAll", 0)])
def test_a_wrapper_that_changes_observations_must_change_the_final_ones(eligo, wrapper, expect):
    env = vector("wrapped", wrapper=wrapper, mode="SAME_STEP", noted=False)
    error = train(eligo, env, expect=expect).get("error", "")
    assert ("a wrapper changes its observations, but not" in error) == bool(expect)


@each_mode
def test_gymnasiums_statistics_are_shown_only_where_they_are_right(eligo, mode):
    status = train(eligo, vector("wrapped", wrapper="Statistics", mode=mode))
    right = {"episode_return": pytest.approx(status["mean_return"])}
    assert status["metrics"] == (right if mode == "NEXT_STEP" else {})


@pytest.mark.parametrize(
    "env, message",
    [
        (vector("Native", mode="NEXT_STEP", says="nothing"), 'metadata["autoreset_mode"] is None'),
        (vector("two_at_most"), "made 2; if its size is fixed, set rollout.envs_per_shard: 2"),
        (vector("Ovens", does="SAME_STEP", says="NEXT_STEP", pay=0), "depends on its action"),
        (vector("insists"), "with a rollout.envs_per_shard of 16: "),
        (vector("Native", mode="NEXT_STEP") | PREVIOUS, "in the reset mode NEXT_STEP a step"),
        ({"gymnasium": "CartPole-v1"} | PREVIOUS, "env.final_observation"),
        ({"builtin": "CartPole-v1"} | PREVIOUS, "env.final_observation"),
        (vector("single"), "must return a gymnasium.vector.VectorEnv, not Walk"),
        (vector("single", num_envs=4), "that is rollout.envs_per_shard"),
        ({"factory": "batched:two_at_most", "options": {"num_envs": 2}}, "in env.vector"),
        ({"envpool": "CartPole-v1"}, "has no module envpool"),
    ],
)
def test_what_cannot_be_trained_is_refused(eligo, env, message):
    assert message in refusal(eligo, env)


def test_a_script_hands_over_a_class_or_a_function_of_num_envs(eligo, scripts):
    steps = scripts.answer(
        """
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        def make(num_envs):
            return gymnasium.make_vec("Pendulum-v1", num_envs, "async")

        runs = [eligo.train(each, steps=128, **SMALL) for each in (CartPoleVectorEnv, make)]
        answer(*(run.job.steps for run in runs))
        """
    )
    assert steps == [128, 128]

"""The manual's Python examples, its tables for Stable-Baselines3 and the notebook all run."""

import json
import re

import nbclient
import nbformat
import pytest
import yaml
from harness import EXAMPLES, PATIENCE, ROOT
from manual import block, blocks
from run_folder import parameters_sha256


def test_the_readmes_lines_train(scripts):
    text = block("README.md", "python", "eligo.train").replace("200_000", "20_000")
    names = "MyEnvironment, observation = Coin, 1\n"
    assert scripts.answer(f"{names}{text}\nanswer(action)") == [1]


def test_the_tutorial_ends_with_a_good_policy_that_onnx_plays_too(scripts):
    text = "\n".join(blocks("docs/tutorial.md", "python"))
    last = (
        "import json; print(json.dumps([score.mean_return, *watts.tolist(), *actions[0].tolist()]))"
    )
    printed = scripts.run(scripts.write(text + last, before="")).stdout
    score, watts, exported = json.loads(printed.splitlines()[-1])
    assert score > -20  # Heating at half power scores about -500.
    assert watts > 3000 and exported == pytest.approx(watts)


def test_the_thermostats_pupil_outgrows_it(scripts):
    text = "\n".join(blocks("docs/starting.md", "python"))
    last = """
room, total = Room(), 0
for seed in range(100):
    observation, _ = room.reset(seed=seed)
    for _ in range(48):
        observation, reward, *_ = room.step([thermostat(observation)])
        total += reward / 100
print([float(total), run.evaluate().mean_return, later.evaluate().mean_return])"""
    printed = scripts.run(scripts.write(text + last, before="")).stdout
    rule, pupil, later = json.loads(printed.splitlines()[-1])
    assert rule == pytest.approx(-40, abs=2) and pupil > -10 and later > -10


def table(heading):
    """From each row's first cell, without its backticks, to the code in eligo's cell."""
    page = (ROOT / "docs/stable-baselines3.md").read_text()
    text = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [row[2:].split(" | ") for row in text.splitlines() if row.startswith("| ")][1:]
    return {row[0].replace("`", ""): re.match("`(.+?)`", row[1])[1] for row in rows}


def test_each_call_for_users_of_stable_baselines3_works(scripts):
    calls = table("Calls").values()
    start = "Env, obs = 'Pendulum-v1', [1, 0, 0]; seen = []"
    note = "; seen.append(dict(globals(), steps=run.job.steps))"
    end = """
import onnxruntime
_, greedy, drawn, valued, scored, opened, longer, warm, exported, logged = seen
model = onnxruntime.InferenceSession(exported["path"])
answer(
    [greedy["action"].item(), drawn["action"].item(), valued["value"], scored["score"].episodes],
    [each["steps"] for each in (opened, longer, warm)],
    (warm["run"].path / "init.safetensors").read_bytes()
    == (longer["run"].path / "policy.safetensors").read_bytes(),
    model.run(None, {"observation": [obs]})[0].item() - run.policy(obs).item(),
    len([*logged["path"].glob("events.out.tfevents.*")]),
)"""
    text = "\n".join([start, *(call + note for call in calls), end])
    (greedy, drawn, value, episodes), steps, warm, gap, events = scripts.answer(text)
    assert greedy != drawn and value < 0 and episodes == 20
    assert steps == [10_080, 20_160, 10_080] and warm and abs(gap) < 1e-5 and events == 1


# What Stable-Baselines3 means by each row, as values in the run's job.yaml, and whether that
# changes what one rollout teaches.
MEANINGS = {
    "seed=1": ({"seed": 1}, True),
    'env_kwargs={"g": 9.8}': ({"env.options": {"g": 9.8}}, True),
    "n_envs=8, n_steps=128": ({"envs": 8, "rollout.steps": 128}, True),
    "batch_size=128": ({"batch_size": 128}, True),
    "n_epochs=4": ({"ppo.epochs": 4}, True),
    "gamma=0.9, gae_lambda=0.95": ({"ppo.gamma": 0.9, "ppo.gae_lambda": 0.95}, True),
    "clip_range=0.1": ({"ppo.clip": 0.1}, True),
    "ent_coef=0.01, vf_coef=1": ({"ppo.entropy_weight": 0.01, "ppo.critic_weight": 1}, True),
    "target_kl=0.02": ({"ppo.target_kl": 1.5 * 0.02}, None),
    "normalize_advantage=True": ({"ppo.normalize_advantages": True}, True),
    "learning_rate=3e-4": ({"optimizer.learning_rate": 3e-4}, True),
    "learning_rate=lambda left: 3e-4 * left": (
        {"optimizer.learning_rate": {"start": 3e-4, "end": 0}},
        True,
    ),
    "max_grad_norm=0.1": ({"optimizer.max_gradient_norm": 0.1}, True),
    "net_arch=[128, 128]": ({"model.mlp": {"hidden": [128, 128], "activation": "tanh"}}, True),
    "log_std_init=-1": ({"model.log_std": -1}, True),
    "No VecNormalize": ({"normalize.observations": False, "normalize.rewards": False}, True),
    "VecFrameStack(env, 4)": ({"env.history": 4}, True),
    'Monitor(info_keywords=("cost",))': ({"env.metrics": {"cost": "last"}}, False),
    "MaskablePPO": ({"env.action_mask": "auto"}, False),
    "EvalCallback(eval_freq=…, n_eval_episodes=5)": ({"evaluated": [5]}, False),
    "StopTrainingOnRewardThreshold(-200)": ({"stop.evaluation_return": -200}, False),
    # It stops once more than 4 evaluations in a row were no better.
    "StopTrainingOnNoModelImprovement(4)": ({"stop.patience": 4 + 1}, False),
    "CheckpointCallback(…)": ({"checkpoint.every_seconds": 60, "checkpoint.keep": 5}, False),
    "BaseCallback": ({}, False),
    "RecurrentPPO": ({"algorithm": "ppo", "recurrent": True}, True),
    "A2C": ({"algorithm": "actor_critic", "actor_critic.traces": "truncated"}, True),
    "SAC(buffer_size=50_000, learning_starts=100, tau=0.005)": (
        {"sac.replay_steps": 50_000, "sac.warm_up_steps": 100, "sac.target_rate": 0.005},
        True,
    ),
    "SAC(train_freq=2, gradient_steps=1)": ({"sac.updates_per_step": 1 / 2}, True),
}


def facts(run):
    job = yaml.safe_load((run.path / "job.yaml").read_text())
    sections = {name: keys for name, keys in job.items() if isinstance(keys, dict)}
    found = {f"{name}.{key}": keys[key] for name, keys in sections.items() for key in keys}
    envs = found["rollout.shards"] * found["rollout.envs_per_shard"]
    return found | {
        "seed": job["seed"],
        "algorithm": next(name for name in ("ppo", "sac", "actor_critic") if name in job),
        "envs": envs,
        "batch_size": run.progress[-1]["steps"] / found.get("ppo.minibatches", 1),
        "evaluated": [row["episodes"] for row in run.evaluations],
        "recurrent": "min_gru" in str(job["model"]),
    }


def test_each_setting_for_users_of_stable_baselines3_means_what_its_row_says(scripts, package):
    settings = table("Settings")
    assert settings.keys() == MEANINGS.keys()
    calls = (f"eligo.train('Pendulum-v1', steps=1, {words})" for words in ["", *settings.values()])
    paths = scripts.answer(f"answer({', '.join(call + '.path' for call in calls)})")
    plain, *runs = map(package.Run, paths)
    for theirs, run in zip(settings, runs, strict=True):
        wanted, changes = MEANINGS[theirs]
        assert facts(run).items() >= wanted.items(), theirs
        changed = len(
            {parameters_sha256(each.path / "policy.safetensors") for each in (run, plain)}
        )
        assert changes in (changed == 2, None), theirs


def run_cells(notebook, scripts):
    client = nbclient.NotebookClient(notebook, timeout=PATIENCE, allow_errors=True)
    folder = scripts.eligo.folder
    client.execute(cwd=folder, env=scripts.eligo.env | scripts.variables | {"HOME": str(folder)})
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_notebook_trains_plots_and_evaluates_in_a_real_kernel(scripts):
    outputs = run_cells(nbformat.read(EXAMPLES / "newsstand.ipynb", 4), scripts)
    assert [output for output in outputs if output.output_type == "error"] == []
    assert "newsstand: 100%" in "".join(output.get("text", "") for output in outputs)
    report, plot, score = (output.data for output in outputs if "data" in output)
    assert report["text/html"].startswith("<iframe") and "newsstand" in report["text/html"]
    assert "image/png" in plot and float(score["text/plain"]) > 3500


def test_a_traceback_from_a_cell_shows_the_cells_lines(scripts):
    cells = ["import eligo\ndef make():\n    return 1 / 0", "eligo.train(make, steps=1)"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    (error,) = run_cells(notebook, scripts)
    assert error.ename == "ZeroDivisionError" and "in make\n    return 1 / 0" in error.evalue


def example(holding):
    return block("docs/python.md", "python", holding)


def test_the_packages_page_begins_with_a_run(scripts):
    path = scripts.write(blocks("docs/python.md", "python")[0], before="")
    assert min(map(float, scripts.run(path).stdout.split())) > 100


def test_the_packages_page_resumes_a_run_opens_it_and_plays_its_policy(scripts):
    text = example("resume=True") + example('eligo.Run("first")') + example("eligo.Policy(")
    path = scripts.write(text, before="import eligo\n")
    steps, mean_return, total = map(float, scripts.run(path).stdout.split())
    assert steps == 20_160 and min(mean_return, total) > 40  # Random actions score about 22.
    assert (scripts.eligo.folder / "first.onnx").exists()


def test_the_packages_page_stops_a_run_from_a_callback(scripts):
    steps, mean_return = scripts.answer(
        example("callback=") + "answer(run.job.steps, run.job.mean_return)"
    )
    assert steps < 1_000_000 and mean_return >= 100


@pytest.mark.usefixtures("python")
def test_the_packages_page_trains_on_a_service(scripts, cluster):
    cluster.worker("--allow-env", "gymnasium:CartPole-v1")
    text = example("server=").replace("127.0.0.1:7470", cluster.address)
    state, folder, job_id = scripts.answer(
        text + "answer(run.job.state, run.path.name, run.job.job_id)"
    )
    assert state == "succeeded" and folder.endswith(f"-{job_id}")

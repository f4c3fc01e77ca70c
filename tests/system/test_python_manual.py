"""The manual's Python examples, its tables for Stable-Baselines3 and the notebook all run."""

import json
import re

import nbclient
import nbformat
import pytest
from harness import EXAMPLES, PATIENCE, ROOT
from manual import block, blocks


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


def column(heading):
    """The code in eligo's cell of each row of that table."""
    page = (ROOT / "docs/stable-baselines3.md").read_text()
    table = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = [row.split(" | ")[1] for row in table.splitlines() if row.startswith("| ")][1:]
    return [re.match("`(.+?)`", cell)[1] for cell in cells]


def test_each_call_for_users_of_stable_baselines3_works(scripts):
    calls = column("Calls")
    start = "Env, obs = 'Pendulum-v1', [1, 0, 0]"
    end = "answer(score.episodes, value, path.is_dir(), eligo.Run('first').job.steps)"
    episodes, value, logged, steps = scripts.answer("\n".join([start, *calls, end]))
    assert (len(calls), episodes, logged, steps) == (10, 20, True, 20_480) and value < 0


def test_each_setting_for_users_of_stable_baselines3_is_taken(scripts):
    settings = column("Settings")
    runs = ",".join(f"eligo.train('Pendulum-v1', steps=1, {words}).job.state" for words in settings)
    assert len(settings) > 20 and set(scripts.answer(f"answer({runs})")) == {"succeeded"}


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
    assert steps == 20_480 and min(mean_return, total) > 40  # Random actions score about 22.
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

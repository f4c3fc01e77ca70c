"""report.html and `eligo report`, as Chromium shows them.

Opening a page also asserts that it raises no error and asks for no other file.
"""

import csv
import json
import math
import shutil
import signal
import statistics

import pytest
from browser import Browser
from harness import settings, until
from monitoring import Scrape

HOSTILE = "</script><img src=x onerror=alert(1)><!-- \"'&amp; {{runs}} é"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = Browser(tmp_path_factory.mktemp("chromium"))
    yield chromium
    chromium.close()


def train(eligo, out, fields=None, **options):
    fields = {"stop.steps": 20_000} | (fields or {})
    return eligo.json("train", eligo.job(), "--out", out, *settings(fields), **options)


def report(eligo, browser, *runs):
    assert eligo.json("report", *runs) == {"report": "report.html"}
    return browser.open(eligo.folder / "report.html")


def table(page, selector):
    return page.each(f"{selector} tr", "[...e.cells].map((cell) => cell.textContent)")[1:]


def number(text):
    return float(text.split()[0].replace(",", ""))


def drawn(page):
    """The points of the one curve of returns, as shares of its width and height."""
    (path,) = page.each("#return .line", "e.getAttribute('d')")
    xs, ys = zip(*(map(float, point.split(",")) for point in path[1:].split("L")), strict=True)
    return shares(xs), shares([-y for y in ys])


def shares(values):
    return [(value - min(values)) / (max(values) - min(values)) for value in values]


def test_an_algorithms_own_figure_reaches_the_curve_the_page_and_the_metrics(
    eligo, cluster, browser
):
    cluster.trick_worker("--toy=64")
    env = {"builtin": "Toy", "options": {"epochs": 2, "minibatches": 3, "limit": 1.0}}
    job_id = cluster.wait(cluster.submit(eligo.job(env=env)))["job_id"]
    drift = [point["figures"]["toy/drift"] for point in cluster.events(job_id, "progress")]
    assert len(set(drift)) == 4096 // 128
    assert Scrape(cluster.server).one("eligo_figure", figure="toy/drift") == drift[-1]

    eligo.run("download", job_id, "--out", "run")
    with (eligo.folder / "run/progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["toy/drift"]) for row in rows] == pytest.approx(drift, rel=1e-5)
    assert [int(row["updates"]) for row in rows[:2]] == [6, 12]
    assert "toy/drift" in browser.open(eligo.folder / "run/report.html").each("#diagnostics h2")
    train(eligo, "other")
    assert "toy/drift" in report(eligo, browser, "other", "run").each("#diagnostics h2")


def test_a_run_shows_its_result_its_curves_and_its_settings(eligo, browser):
    status = train(eligo, "run", {"stop.mean_return": 30, "actor_critic.gamma": 0.97})
    page = browser.open(eligo.folder / "run/report.html")
    assert page.each("#state") == ["reached its target"]
    mean_return, steps = map(number, page.each(".tiles b")[:2])
    assert (mean_return, steps) == (pytest.approx(status["mean_return"], 1e-3), status["steps"])
    assert page.each("code") == [status["parameters_sha256"]]
    assert ["gamma", "0.97"] in page.each("dl div", "[...e.children].map((c) => c.textContent)")
    assert len(page.each("#diagnostics .line")) == 6

    with (eligo.folder / "run/progress.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["mean_return"]]
    for button, across in enumerate(["steps", "seconds"]):
        page.evaluate(f"document.querySelectorAll('.switch button')[{button}].click()")
        for points, column in zip(drawn(page), (across, "mean_return"), strict=True):
            assert points == pytest.approx(shares([float(row[column]) for row in rows]), abs=2e-3)

    (box,) = page.each("#return svg", "e.getBoundingClientRect().toJSON()")
    page.point_at(box["right"] - 2, box["top"] + 100)
    tip = until(lambda: page.each("#return .tip b"), "the tip")
    assert number(tip[0]) == mean_return


@pytest.mark.parametrize(("width", "scheme"), [(380, "dark"), (1600, "light")])
def test_the_page_fits_its_window(eligo, browser, width, scheme):
    train(eligo, "run", {"name": "long" * 30})
    page = browser.open(eligo.folder / "run/report.html", width, scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_seeds_are_one_group_and_settings_tell_groups_apart(eligo, browser):
    returns = {"0.9": [], "0.99": []}
    for gamma, found in returns.items():
        for seed in range(3):
            fields = {"seed": seed, "actor_critic.gamma": gamma}
            found.append(train(eligo, f"{gamma}-{seed}", fields)["mean_return"])
    runs = [f"{gamma}-{seed}" for gamma in returns for seed in range(3)]
    page = report(eligo, browser, *runs, "./0.9-0/")  # One is named twice.

    order = sorted(returns, key=lambda gamma: -statistics.mean(returns[gamma]))
    for row, gamma in zip(table(page, "#groups"), order, strict=True):
        assert (row[0], row[4]) == (f"gamma {gamma}", "3")
        assert number(row[1]) == pytest.approx(statistics.mean(returns[gamma]), 1e-3)
    assert table(page, ".words") == [["actor_critic.gamma", *order]]
    assert [row[0] for row in table(page, ".runs")] == [f"{g}-{s}" for g in order for s in range(3)]
    assert [len(page.each(f"#return .{kind}")) for kind in ("line", "band", "seed")] == [2, 2, 6]
    page.evaluate("document.querySelector('.ranked button').click()")
    assert len(page.each("#return .seed")) == 3


def test_a_sweep_of_200_runs_is_ranked_with_intervals_and_effects(eligo, browser):
    vary = {
        "optimizer.learning_rate": [1e-4, 0.03, 0.1, 0.3, 1e30],
        "actor_critic.gamma": [0.5, 0.8, 0.9, 0.95, 0.99],
        "name": [HOSTILE, "b"],
    }
    job = eligo.job(optimizer={"kind": "sgd", "max_gradient_norm": 0})
    flags = [f"--vary={field}={json.dumps(values)}" for field, values in vary.items()]
    results = eligo.json("sweep", job, *flags, "--seeds=4", "--out=s")["results"]
    scored = [result for result in results if result["score"] is not None]
    page = browser.open(eligo.folder / "s/report.html")
    rows = table(page, ".ranked")
    assert len(rows) == 50 and len(table(page, ".runs")) == 200 and page.each("img") == []
    for row, result in zip(rows, scored, strict=False):
        assert f"gamma {result['settings']['actor_critic.gamma']}" in row[0]
        shown = [number(row[1]), *map(number, row[2].split(" to "))]
        assert shown == pytest.approx([result["score"], *result["interval"]], 1e-3)
    assert [row[1] for row in rows[-10:]] == ["4 of 4 failed"] * 10
    points = page.each(".ranked .point", "e.getBoundingClientRect().left")
    assert points == sorted(points, reverse=True) and points[0] - points[-1] > 50

    fields = page.each("#effects h2")
    assert sorted(fields) == sorted(vary) and fields[-1] == "name"  # It has no effect.
    for value, shown, _ in table(
        page, f"#effects > :nth-child({fields.index('actor_critic.gamma') + 1})"
    ):
        own = [r["score"] for r in scored if r["settings"]["actor_critic.gamma"] == number(value)]
        assert number(shown) == pytest.approx(statistics.mean(own), 1e-3)

    assert len(page.each("#return .line")) == len(page.each("#legend > span")) == 8
    page.evaluate("document.querySelectorAll('.ranked button')[20].click()")
    assert len(page.each("#return .line")) == 9
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    narrow = browser.open(eligo.folder / "s/report.html", 380)
    assert narrow.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.parametrize("sign", [1, -1])
def test_charts_zoom_and_have_a_log_scale(eligo, browser, sign):
    train(eligo, "run")
    rows = "".join(f"{step},{sign * 1.1**step},{step % 7 - 3}\n" for step in range(101))
    (eligo.folder / "run/progress.csv").write_text("steps,mean_return,entropy\n" + rows)
    page = report(eligo, browser, "run")

    def press(text):
        page.each("button", f"e.textContent === '{text}' && e.click()")

    press("Log")
    xs, ys = drawn(page)
    assert ys == pytest.approx([x if sign > 0 else 1 - x for x in xs], abs=2e-3)
    assert not any("NaN" in path for path in page.each(".line", "e.getAttribute('d')"))
    press("Log")

    (line,) = page.each("#return .line", "e.getBoundingClientRect().toJSON()")
    page.drag(*(line["left"] + share * line["width"] for share in (0.205, 0.395)), line["top"] + 50)
    xs, ys = drawn(page)
    steps = [20.5 + 19 * x for x in xs]
    assert ys == pytest.approx(shares([sign * math.pow(1.1, step) for step in steps]), abs=0.02)
    (zoomed,) = page.each("#return .line", "e.getBoundingClientRect().toJSON()")
    assert len(xs) == 21 and zoomed["height"] > 200
    assert len(page.each("[aria-label=Entropy] .line", "e.getAttribute('d')")[0].split("L")) == 21
    press("Whole")
    assert len(drawn(page)[0]) == 101


def test_names_and_folders_stay_text(eligo, browser):
    folder = "<b onclick=x>&lt;"
    eligo.run("train", eligo.job(), "--out", "plain")
    train(eligo, folder, {"name": HOSTILE})
    page = browser.open(eligo.folder / folder / "report.html")
    assert page.each("h1") == [HOSTILE]
    assert page.evaluate("document.title") == f"{HOSTILE} · eligo"
    assert page.each("img") == [] and len(page.each("script")) == 2

    page = report(eligo, browser, folder, "plain")
    assert HOSTILE in page.each(".ranked button") and HOSTILE in page.each("#legend > span")
    assert folder in [row[0] for row in table(page, ".runs")]
    assert page.each("img, [onclick]") == []


def test_a_spike_at_the_start_does_not_flatten_a_chart(eligo, browser):
    train(eligo, "run")
    rows = [f"{step},1,{1e6 if step == 0 else 1 + step % 2}" for step in range(50)]
    (eligo.folder / "run/progress.csv").write_text("\n".join(["steps,mean_return,td_error", *rows]))
    page = report(eligo, browser, "run")
    (path,) = page.each("[aria-label='TD error'] .line", "e.getAttribute('d')")
    heights = [float(point.split(",")[1]) for point in path[1:].split("L")]
    assert max(heights[1:]) - min(heights[1:]) > 100 and min(heights) >= 0


def test_a_failed_run_says_why(eligo, browser):
    fields = {"optimizer.kind": "sgd", "optimizer.learning_rate": 1e30}
    status = train(eligo, "run", fields | {"optimizer.max_gradient_norm": 0}, expect=1)
    page = browser.open(eligo.folder / "run/report.html")
    assert page.each("#state") == ["failed"]
    assert page.each(".error") == [status["error"]]
    assert "NaN" not in "".join(page.each(".tiles b, svg text"))


def test_a_run_has_a_report_while_it_trains(eligo, browser):
    process = eligo.start("train", eligo.job(stop={"steps": 10**9}), "--out", "run")
    path = eligo.folder / "run/report.html"
    until(path.exists, "the report")
    shutil.copy(path, eligo.folder / "early.html")
    assert process.end(signal.SIGINT) == 130
    assert browser.open(eligo.folder / "early.html").each("#state") == ["running"]
    assert browser.open(path).each("#state") == ["paused"]


def test_a_download_has_a_report_before_and_after_training(eligo, cluster, browser):
    job = cluster.submit(eligo.job())
    eligo.run("download", job, "--out", "early")
    page = browser.open(eligo.folder / "early/report.html")
    assert page.each("#state") == ["queued"] and page.each(".line") == []
    assert "NaN" not in "".join(page.each(".tiles b"))
    cluster.worker()
    status = cluster.wait(job)
    eligo.run("download", job, "--out", "late")
    page = browser.open(eligo.folder / "late/report.html")
    assert page.each("#state") == ["succeeded"]
    assert page.each("code") == [status["parameters_sha256"]]
    assert len(table(report(eligo, browser, "early", "late"), "#details > :first-child")) == 2


def test_a_long_run_makes_a_small_page(eligo, browser):
    train(eligo, "run")
    rows = "".join(f"{step},{step / 2}\n" for step in range(1, 200_001))
    (eligo.folder / "run/progress.csv").write_text("steps,mean_return\n" + rows)
    page = report(eligo, browser, "run")
    assert (eligo.folder / "report.html").stat().st_size < 100_000
    assert page.each(".tiles b") == ["100,000", "200,000", "–", "–"]
    xs, ys = drawn(page)
    assert len(xs) == 400 and xs == pytest.approx(ys, abs=2e-3)


def test_progress_may_have_been_through_a_spreadsheet_or_a_crash(eligo):
    train(eligo, "run")
    path = eligo.folder / "run/progress.csv"
    clean = path.read_text()

    def page_of(text):
        path.write_bytes(text.encode())
        eligo.run("report", "run")
        return (eligo.folder / "report.html").read_text()

    head, *rows = [line.split(",") for line in clean.splitlines()]
    saved = [["note", *head[::-1]], *(["a, b", *row[::-1]] for row in rows[::-1])]
    quoted = "".join(",".join(map(json.dumps, row)) + "\r\n" for row in saved)
    assert page_of(clean + "9," * (len(head) - 1) + "1e-") == page_of(clean)
    assert page_of("\ufeff" + quoted + ",,\r\n") == page_of(clean + "999,1") == page_of(clean)


NO_COLUMNS = "it must name the columns steps and mean_return, and its first cell is"
HOW = "save it as CSV in UTF-8, with commas between cells"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"steps;mean_return\n1;2,5\n", f'row 1: {NO_COLUMNS} "steps;mean_return"; {HOW}'),
        ("steps,mean_return\n".encode("utf-16"), f'row 1: {NO_COLUMNS} "\\xff\\xfes\\x00t'),
        (b"steps,mean_return\n1,2\n2,3,5\n", "row 3: it has 3 cells"),
        (b'steps,mean_return\n"1,000",2\n', 'row 2: steps is "1,000"'),
        (b"", "row 1: it must name the columns"),
    ],
)
def test_progress_that_would_be_misread_is_refused(eligo, text, message):
    train(eligo, "run")
    (eligo.folder / "run/progress.csv").write_bytes(text)
    assert f"run/progress.csv, {message}" in eligo.run("report", "run", expect=2).stderr
    assert not (eligo.folder / "report.html").exists()


def test_report_takes_only_runs_and_replaces_only_a_page(eligo):
    train(eligo, "run")
    assert "other is not a run's folder" in eligo.run("report", "run", "other", expect=2).stderr
    job = (eligo.folder / "run/job.yaml").read_text()
    assert ".html" in eligo.run("report", "run", "--out", "run/job.yaml", expect=2).stderr
    assert (eligo.folder / "run/job.yaml").read_text() == job

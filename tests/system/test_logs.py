"""`eligo logs`: what a job's environments printed on their workers."""

from signal import SIGKILL

import pytest
from harness import PATIENCE, until
from simulators import probe

pytestmark = pytest.mark.usefixtures("python")

ONE = {"rollout": {"envs_per_shard": 1, "steps": 8}, "stop": {"steps": 160}}


def submit(cluster, **options):
    return cluster.submit(cluster.eligo.job(env=probe("Talker", **options), **ONE))


def test_each_job_has_its_own_prints_as_text_with_its_last_words(eligo, cluster, package):
    worker = cluster.worker("--allow-env=*", threads=2)
    failed, fine = submit(cluster, lines=2, then="fails"), submit(cluster, lines=3)
    cluster.wait(failed, expect=1)
    assert eligo.run("logs", failed).stdout == "line 0 é\nline 1 é\nlast ? words?"
    cluster.wait(fine)
    text = "line 0 é\nline 1 é\nline 2 é\n"
    assert eligo.json("logs", fine) == {"text": text}
    assert "line 2 é\n" in worker.log() and "\x1b" not in worker.log()
    worker.log_path.write_text("")

    cluster.server.end(SIGKILL)
    cluster.serve()
    with package.Client(cluster.address) as client:
        assert client.logs(fine) == "".join(client.follow_logs(fine)) == text
    assert eligo.run("logs", cluster.wait(cluster.submit(eligo.job()))["job_id"]).stdout == ""
    eligo.run("delete", fine)
    assert "there is no job" in eligo.run("logs", fine, expect=2).stderr
    assert not (cluster.state / "jobs" / fine).exists()


def test_only_the_last_mebibyte_is_kept(eligo, cluster):
    cluster.worker("--allow-env=*")
    job = submit(cluster, lines=300_000)
    cluster.wait(job)
    kept = eligo.run("logs", job).stdout.encode()
    assert 2**20 - 1 <= len(kept) <= 2**20
    assert "".join(f"line {line} é\n" for line in range(300_000)).encode().endswith(kept)


def test_following_shows_a_step_that_hangs_and_outlasts_a_restart(eligo, cluster):
    cluster.worker("--allow-env=*")
    job = submit(cluster, then="waits")
    follower = eligo.start("logs", job, "--follow")
    until(lambda: follower.out() == "line 0 é\n", "the first line")
    cluster.server.end(SIGKILL)
    cluster.serve()
    until(lambda: follower.out() == "line 0 é\n" * 2, "the line of the step that is repeated")
    (eligo.folder / "go").touch()
    assert follower.wait(PATIENCE) == 0
    until(lambda: eligo.run("logs", job).stdout == "line 0 é\n" * 2 + "closed\n", "the closing")

"""A team on one service: what each caller may do, and how they share the slots."""

import json
import subprocess
from hashlib import sha256
from signal import SIGHUP, SIGKILL

import pytest
from cluster import Cluster
from harness import PATIENCE, until
from monitoring import Scrape
from simulators import SMALL, probe

FLAGS = ("--users-file=users.yaml", "--token-file=admin", "--worker-token-file=worker")
USERS = {
    "owner": {"max_priority": 5},
    "other": {},
    "chief": {"admin": True},
    "revoked": {},
}
ENDLESS = {"stop.steps": 1e15}

# Who is let in, and who is then denied. Everyone else is not even known.
ANY_USER = ({"admin", "chief", "owner", "other"}, set())
IN_CONTROL = ({"admin", "chief", "owner"}, {"other"})
WORKERS = ({"worker"}, set())
EVERYONE = ({"admin", "worker", "stranger", "nobody", *USERS}, set())
RULES = {
    "eligo.v1.JobService.SubmitJob": ANY_USER,
    "eligo.v1.JobService.ParseJob": ANY_USER,
    "eligo.v1.JobService.GetJob": ANY_USER,
    "eligo.v1.JobService.ListJobs": ANY_USER,
    "eligo.v1.JobService.WatchJob": ANY_USER,
    "eligo.v1.JobService.UploadFile": ANY_USER,
    "eligo.v1.JobService.ListWorkers": ANY_USER,
    "eligo.v1.JobService.PauseJob": IN_CONTROL,
    "eligo.v1.JobService.ResumeJob": IN_CONTROL,
    "eligo.v1.JobService.CancelJob": IN_CONTROL,
    "eligo.v1.JobService.DeleteJob": IN_CONTROL,
    "eligo.v1.JobService.DownloadRun": IN_CONTROL,
    "eligo.v1.JobService.ReadLogs": IN_CONTROL,
    "eligo.v1.WorkerService.Work": WORKERS,
    "grpc.health.v1.Health.Check": EVERYONE,
    "grpc.health.v1.Health.Watch": EVERYONE,
    "grpc.reflection.v1.ServerReflection.ServerReflectionInfo": EVERYONE,
    "grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo": EVERYONE,
}


class Team(Cluster):
    """Each caller's token is in the file of their name."""

    def __init__(self, eligo):
        super().__init__(eligo)
        for name in ("admin", "worker", "stranger", *USERS):
            (eligo.folder / name).write_text(f"{name}-secret")
        self.write_users(USERS)
        self.serve(*FLAGS)
        eligo.env["ELIGO_TOKEN"] = "admin-secret"

    def write_users(self, users):
        listed = [{"name": name, "token": f"{name}-secret", **users[name]} for name in users]
        (self.eligo.folder / "users.yaml").write_text(json.dumps({"users": listed}))

    def revoke(self, name):
        self.write_users({key: value for key, value in USERS.items() if key != name})
        self.server.send_signal(SIGHUP)
        self.logged(self.server, "read 3 users")

    def json(self, who, *words, **options):
        return self.eligo.json(*words, "--token-file", who, **options)

    def refusal(self, who, *words, expect=3):
        return self.eligo.run(*words, "--token-file", who, expect=expect).stderr

    def ask(self, who, method, request):
        header = [] if who == "nobody" else ["-H", f"authorization: Bearer {who}-secret"]
        limit = ["-max-time", "0.5"] if method.endswith("Health.Watch") else []
        flags = ["-plaintext", "-allow-unknown-fields", *limit, *header]
        return self.grpcurl(method, request, flags=flags)


@pytest.fixture
def team(eligo):
    return Team(eligo)


def test_every_rpc_has_a_rule(team):
    def listed(*service):
        words = ["grpcurl", "-plaintext", team.address, "list", *service]
        return subprocess.check_output(words, text=True).split()

    assert sorted(method for service in listed() for method in listed(service)) == sorted(RULES)


def test_each_rpc_serves_those_that_its_rule_names_and_no_others(eligo, team):
    def new_job():
        return team.json("owner", "submit", eligo.job())["job_id"]

    spec = eligo.json("check", eligo.job())["spec"]
    team.json("revoked", "jobs")
    team.revoke("revoked")
    for method, (served, denied) in RULES.items():
        job_id = new_job()
        for who in sorted(EVERYONE[0], key=lambda name: name in served):
            changes = method.endswith(("CancelJob", "DeleteJob"))
            job_id = new_job() if changes and who in served else job_id
            if method.endswith("DeleteJob"):
                eligo.run("cancel", job_id)
            before = team.status(job_id)["state"] if who in denied else None
            request = {"job_id": job_id, "history_only": True, "spec": spec, "list_services": ""}
            request["text"] = "e2Vudjoge2J1aWx0aW46IE1hemV9LCBzdG9wOiB7c3RlcHM6IDF9fQ=="
            result = team.ask(who, method, request)
            if who in served and method.endswith(
                ("Work", "Health.Watch")
            ):  # These do not end well.
                assert "Unauthenticated" not in result.stderr, (method, who)
                assert method.endswith("Work") or "SERVING" in result.stdout
            elif who in served:
                assert result.returncode == 0, (method, who, result.stderr)
            else:
                code = "PermissionDenied" if who in denied else "Unauthenticated"
                assert code in result.stderr and not result.stdout, (method, who)
                assert before is None or team.status(job_id)["state"] == before


@pytest.mark.usefixtures("python")
def test_others_see_a_job_but_nothing_of_its_settings_or_code(eligo, team, package):
    team.worker("--token-file=worker", "--allow-env=*")
    job = eligo.job(env=probe("Faulty", fault="raises"), **SMALL)
    failed = team.json("owner", "submit", job, "--wait", expect=1)
    assert failed["owner"] == "owner" and "raise ValueError" in failed["error"]
    assert "wheels" in failed["error"]
    for words in (["status", failed["job_id"]], ["jobs"]):
        seen = json.dumps(team.json("other", *words))
        assert '"failed"' in seen and "wheels" not in seen and "ValueError" not in seen
    watched = eligo.run("watch", failed["job_id"], "--json", "--token-file=other", expect=1)
    assert "wheels" not in watched.stdout + watched.stderr and '"failed"' in watched.stdout
    with package.Client(team.address, token="other-secret") as client:
        with pytest.raises(package.Error, match="is owner's") as denied:
            client.spec(failed["job_id"])
        assert denied.value.code == "PERMISSION_DENIED"
        assert client.find(job) is None
        with pytest.raises(package.Error, match="is owner's"):
            client._parse({}, None, failed["job_id"])


@pytest.mark.usefixtures("python")
def test_others_do_not_read_a_key_in_an_error_or_in_a_workers_refusal(eligo, team):
    team.worker("--token-file=worker", "--allow-env=*")
    options = {"api_key": "sk-12345", "wrong": 1}
    job = eligo.job(env={"gymnasium": "CartPole-v1", "options": options})
    assert "sk-12345" in team.json("owner", "submit", job, "--wait", expect=1)["error"]
    waiting = team.json("owner", "submit", eligo.job(env={"factory": "sk_12345:make"}))["job_id"]
    until(lambda: "sk_12345" in team.json("owner", "status", waiting).get("waiting_reason", ""))
    seen = team.json("other", "jobs")
    assert seen[0]["waiting_reason"] == "no connected worker can run it"
    assert "12345" not in str([job | {"job_id": "", "create_time": ""} for job in seen])


def test_an_administrator_finds_only_their_own_job_to_resume(eligo, team, package):
    job = eligo.job()
    with package.Client(team.address, token="chief-secret") as client:
        own = client.submit(job)
        team.json("owner", "submit", job)
        assert client.find(job).job_id == own.job_id


def test_knowing_a_hash_or_a_request_id_gives_nothing_of_another_user(eligo, team):
    eligo.run("train", eligo.job(), "--out=run")
    words = ("submit", eligo.job(), "--set=model.init_from=run/policy.safetensors")
    first = team.json("owner", *words, "--request-id=a")["job_id"]
    spec = json.loads(team.ask("owner", "eligo.v1.JobService/GetJob", {"job_id": first}).stdout)
    spec = {"spec": spec["spec"]}
    digest = sha256((eligo.folder / "run/policy.safetensors").read_bytes()).hexdigest()
    assert spec["spec"]["model"]["init_from"] == digest
    assert "has been uploaded" in team.ask("other", "eligo.v1.JobService/SubmitJob", spec).stderr

    second = team.json("other", *words, "--request-id=a")["job_id"]
    assert second != first == team.json("owner", *words, "--request-id=a")["job_id"]
    team.worker("--token-file=worker")
    assert team.wait(first)["parameters_sha256"] == team.wait(second)["parameters_sha256"]
    team.json("other", "download", second, "--out=theirs")
    assert (eligo.folder / "theirs/init.safetensors").exists()


def test_a_revoked_users_streams_end_and_a_bad_file_changes_nothing(eligo, team):
    job_id = team.json("revoked", "submit", eligo.job())["job_id"]
    watcher = eligo.start("watch", job_id, "--token-file=revoked")
    follower = eligo.start("logs", job_id, "--follow", "--token-file=revoked")
    until(watcher.out, "the watch")
    (eligo.folder / "users.yaml").write_text("users:\n  - {name: a, token: !new-secret}\n")
    team.server.send_signal(SIGHUP)
    team.logged(team.server, "the users stay as they were: users.yaml:2")
    assert team.json("revoked", "status", job_id)["owner"] == "revoked"

    team.revoke("revoked")
    assert watcher.wait(PATIENCE) == follower.wait(PATIENCE) == 3
    assert "access denied" in watcher.log() and "secret" not in team.server.log()
    assert len(team.json("chief", "cancel", "--owner=revoked")) == 1


@pytest.mark.parametrize(
    ("users", "cause"),
    [
        ("", "users.yaml:1: write `users:`"),
        ("users: {a: secret}", "write `users:`"),
        ("users: [a secret]", "write `users:`"),
        ("users: [{a: secret}]", "keys are name, token"),
        ("users: [{name: a}]", "needs a token"),
        ("users: [{name: a, token: my secret}]", "needs a token"),
        ("users: [{name: a, token: *secret}]", "not valid YAML"),
        ("users: [{name: ../a, token: secret}]", "needs a name"),
        ("users: [{name: admin, token: secret}]", "needs `admin: true`"),
        ("users: [{name: a, token: secret, admin: maybe}]", "true or false"),
        ("users: [{name: a, token: secret, max_priority: 1e99}]", "whole number"),
        (
            "users:\n- {name: a, token: secret}\n- {name: b, token: secret}",
            ":3: this token is also",
        ),
        ("users:\n- {name: a, token: secret}\n- {name: a, token: b}", "name is also on line 2"),
        ("users: [{name: a, token: worker-secret}]", "a has the client or the worker token"),
    ],
)
def test_a_wrong_users_file_is_refused_without_showing_a_token(eligo, users, cause):
    (eligo.folder / "users.yaml").write_text(users)
    (eligo.folder / "worker").write_text("worker-secret")
    said = eligo.run("server", "--state-dir=state", FLAGS[0], FLAGS[2], expect=2).stderr
    assert cause in said and "secret" not in said and not (eligo.folder / "state").exists()


def test_a_users_file_alone_keeps_strangers_out_even_if_it_is_empty(eligo):
    (eligo.folder / "users.yaml").write_text("users:\n")
    (eligo.folder / "worker").write_text("worker-secret")
    Cluster(eligo).serve(FLAGS[0], FLAGS[2])
    assert "access denied" in eligo.run("jobs", expect=3).stderr


@pytest.mark.parametrize("flag", FLAGS[:2])
def test_a_server_that_guards_its_clients_must_guard_its_workers(eligo, flag):
    (eligo.folder / "users.yaml").write_text("users:\n")
    (eligo.folder / "admin").write_text("admin-secret")
    words = ("server", "--state-dir=state", "--listen=127.0.0.1:0", "--metrics-listen=off", flag)
    assert "give --worker-token-file" in eligo.run(*words, expect=2).stderr
    assert not (eligo.folder / "state").exists()


def test_a_priority_is_limited_by_the_users_highest(eligo, team):
    job = eligo.job()
    assert "other's highest is 0" in team.refusal("other", "submit", job, "--priority=1")
    assert "owner's highest is 5" in team.refusal("owner", "submit", job, "--priority=6")
    for who, priority in {"other": -3, "owner": 5, "chief": 10**9, "admin": 2**31 - 1}.items():
        assert team.json(who, "submit", job, "--priority", priority)["priority"] == priority


def test_behind_500_jobs_another_owners_and_an_urgent_one_start_and_nothing_is_lost(
    eligo, team, package
):
    job = eligo.job(checkpoint={"every_seconds": 1})
    with package.Client(team.address, token="owner-secret") as client:
        first, *_ = [client.submit(job, ENDLESS, tags="many").job_id for _ in range(500)]
    team.worker("--token-file=worker")
    team.reach(first, lambda status: status["updates"] > 0)
    alone = eligo.json("train", job)["parameters_sha256"]
    for who, priority in (("other", 0), ("owner", 1)):
        done = team.json(who, "submit", job, "--wait", "--priority", priority)
        assert done["parameters_sha256"] == alone
        team.reach(first, lambda status: status["state"] == "running")

    scrape = Scrape(team.server)
    assert scrape.all("eligo_owner_slots") == scrape.all("eligo_owner_slots", owner="owner") == [1]
    assert scrape.one("eligo_owner_jobs", owner="owner", state="waiting") == 499
    assert len(team.json("owner", "cancel", "--tag=many")) == 500
    assert team.events(first, "recovery", expect=1) == []
    assert sum(each["steps"] > 0 for each in eligo.json("jobs", "--tag=many")) == 1


def test_filters_choose_jobs_to_list_cancel_and_delete(eligo, team, package):
    odd = "[a, b] <é>'; --"

    def submit(who, *tags):
        return team.json(who, "submit", eligo.job(), *(f"--tag={tag}" for tag in tags))["job_id"]

    def ids(*words, who="owner"):
        return [job["job_id"] for job in team.json(who, *words)]

    both, plain, theirs = submit("owner", "x", odd, "x"), submit("owner"), submit("other", "x")
    team.server.end(SIGKILL)
    team.serve(*FLAGS)
    assert team.status(both)["tags"] == ["x", odd]
    assert ids("jobs", "--tag=x") == [theirs, both] and ids("jobs", "--tag=X") == []
    assert ids("jobs", "--tag=x", "--tag", odd) == ids("jobs", "--tag=x", "--owner=owner") == [both]
    for words in (["cancel"], ["delete"], ["cancel", ""], ["cancel", both, "--tag=x"]):
        team.refusal("owner", *words, expect=2)
    for words in (["--tag="], ["--owner="], ["--state=done"], ["--tag", "a\nb"]):
        team.refusal("owner", "cancel", *words, expect=2)
    assert "is other's" in team.refusal("owner", "cancel", "--owner=other")
    assert "128 bytes" in team.refusal("owner", "submit", eligo.job(), "--tag", "x" * 129, expect=2)

    assert ids("delete", "--tag=x") == []
    assert ids("cancel", "--tag=x") == [both]
    assert ids("jobs", "--state=queued", "--state=paused") == [theirs, plain]
    with package.Client(team.address, token="other-secret") as client:
        assert [job.job_id for job in client.jobs(tag=odd, state="cancelled")] == [both]
        assert [job.tags for job in client.jobs(owner="other")] == [("x",)]
    assert ids("delete", "--state=cancelled", who="other") == []
    assert ids("delete", "--state=cancelled") == [both]
    assert ids("jobs") == [theirs, plain]


def test_a_filter_finds_a_job_behind_thousands(eligo, cluster, package):
    with package.Client(cluster.address) as client:
        wanted = client.submit(eligo.job(), tags=["needle"])
        for _ in range(1100):
            client.submit(eligo.folder / "job.yaml")
        assert [job.job_id for job in client.jobs(tag="needle")] == [wanted.job_id]
    assert [job["owner"] for job in eligo.json("jobs", "--tag=needle", "--limit=1")] == ["admin"]

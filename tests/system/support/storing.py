"""Adds a folder to tests/system/stored, with what a release's program writes and then reaches:

ELIGO_BIN=RELEASE/build/bin python tests/system/support/storing.py NAME
"""

import itertools
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from signal import SIGINT, SIGTERM

from cluster import Cluster
from harness import ROOT, SUPPORT, Eligo, until
from run_folder import checkpoints

STORED = ROOT / "tests/system/stored"
SWEEP = ("sweep", "sweep.yaml", "--vary=ppo.gamma=[0.5, 0.9]", "--seeds=1")
OUTCOME = ("steps", "updates", "episodes", "mean_return", "evaluation_return", "parameters_sha256")
# They are large, and nothing reads them.
LEFT_OUT = shutil.ignore_patterns("report.html", ".eligo.reserve")

SMALL = {
    "model": {"mlp": {"hidden": [8]}},
    "optimizer": {"learning_rate": 8e-3},
    "rollout": {"shards": 2, "envs_per_shard": 4, "steps": 16},
    "checkpoint": {"keep": 1},
}
COIN = """import gymnasium


class Coin(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.shown = 7, int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        reward, self.shown = float(action == self.shown), int(self.np_random.integers(2))
        self.left -= 1
        return self.shown, reward, self.left == 0, False, {}
"""
ONE_CHECKPOINT = "checkpoint: {keep: 1}\n"
# As users type them: most settings are left to their defaults.
TYPED = {
    "traces": """env: {builtin: CartPole-v1}
model: {mlp: {hidden: [8]}}
stop: {steps: 400_000}
""",
    "ppo": """env: {builtin: Pendulum-v1}
model: {mlp: {hidden: [8]}}
ppo: {epochs: 2}
rollout: {shards: 2, steps: 64}
evaluation: {episodes: 2}
stop: {steps: 150_000}
""",
    "recurrent": """env: {builtin: Recall-v0}
model: {layers: {shared: [{min_gru: {size: 8}}]}}
actor_critic: {lambda_actor: 0.5, lambda_critic: 0.5}
optimizer: {learning_rate: 0.01}
rollout: {envs_per_shard: 4, steps: 4}
normalize: {observations: false, rewards: false}
stop: {steps: 100_000}
""",
    "python": """env: {factory: "coin:Coin", code: [coin.py]}
model: {mlp: {hidden: [8]}}
ppo: {epochs: 1}
rollout: {shards: 1, steps: 32}
stop: {steps: 16_000}
""",
}


def outcome(status):
    return {key: status[key] for key in OUTCOME}


def platform(cluster):
    """What the bits depend on, beside the job and the program."""
    (worker,) = cluster.workers().values()
    return {key: worker["platform"][key] for key in ("instruction_set", "libraries")}


def store_policies(eligo, folder):
    eligo.run("train", eligo.job(**SMALL, stop={"steps": 1e6, "mean_return": 475}), "--out=pole")
    shutil.copy(eligo.folder / "pole/policy.safetensors", folder)
    courier = {"env": {"factory": "habits:Courier", "options": {"form": "dict"}}, "ppo": {}}
    courier |= {"model": {"mlp": {"hidden": [16]}}, "optimizer": {"learning_rate": 3e-3}}
    courier |= {"rollout": {"shards": 1, "steps": 128}, "stop": {"steps": 20_000}}
    eligo.run("train", eligo.job(**courier), "--out=courier")
    shutil.copy(eligo.folder / "courier/policy.safetensors", folder / "parts.safetensors")
    return {"score": eligo.json("eval", "pole/policy.safetensors")["mean_return"]}


def store_state(eligo, folder):
    """Leaves a finished job, one paused in mid-run, and a queued one that starts from an upload."""
    cluster = Cluster(eligo).serve()
    worker = cluster.worker()
    expected = {"platform": platform(cluster)}
    finished = cluster.wait(cluster.submit(eligo.job(**SMALL, stop={"steps": 1280})))["job_id"]
    paused = cluster.submit(eligo.job(**SMALL, stop={"steps": 200_000}))
    cluster.reach(paused, lambda job: job["updates"] > 5)
    assert eligo.json("pause", paused)["state"] == "paused"
    worker.end(SIGTERM)
    queued = cluster.submit(eligo.job(**SMALL), {"model.init_from": "pole/policy.safetensors"})
    expected |= {"jobs": eligo.json("jobs"), "history": cluster.events(finished)}
    cluster.server.end(SIGTERM)
    shutil.copytree(cluster.state, folder / "state", ignore=LEFT_OUT)

    cluster.serve().worker()
    eligo.run("resume", paused)
    return expected | {"outcomes": {job: outcome(cluster.wait(job)) for job in (paused, queued)}}


def store_run(eligo, folder, name):
    """Leaves it interrupted, and returns how it ends."""
    job, run = eligo.folder / f"{name}.yaml", eligo.folder / "runs" / name
    job.write_text(TYPED[name] + ONE_CHECKPOINT)
    for seconds in itertools.count(0.02, 0.05):
        process = eligo.start("train", job, "--out", run, "--threads=1")
        until(lambda: checkpoints(run), "the start")
        time.sleep(seconds)
        assert process.end(SIGINT) == 130, "it was over too soon; try again"
        if checkpoints(run) != [0]:
            break
        shutil.rmtree(run)
    shutil.copy(job, folder)
    shutil.copytree(run, folder / "runs" / name, ignore=LEFT_OUT)
    return outcome(eligo.json("train", job, "--out", run, "--resume"))


def store_sweep(eligo, folder):
    text = TYPED["python"].replace(", code: [coin.py]", "").replace("16_000", "256")
    (eligo.folder / "sweep.yaml").write_text(text + ONE_CHECKPOINT)
    printed = eligo.json(*SWEEP)
    shutil.copy(eligo.folder / "sweep.yaml", folder)
    shutil.copytree(eligo.folder / "sweeps", folder / "sweeps", ignore=LEFT_OUT)
    return printed


def store(eligo, folder):
    folder.mkdir()
    eligo.env |= {"ELIGO_PYTHON": sys.executable, "PYTHONPATH": str(SUPPORT)}
    eligo.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for place in (eligo.folder, folder):
        (place / "coin.py").write_text(COIN)
    expected = store_policies(eligo, folder) | store_state(eligo, folder)
    expected["outcomes"] |= {name: store_run(eligo, folder, name) for name in TYPED}
    recurrent = eligo.folder / "runs/recurrent/policy.safetensors"
    shutil.copy(recurrent, folder / "recurrent.safetensors")
    expected["sweep"] = store_sweep(eligo, folder)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        program = Eligo(Path(scratch))
        try:
            store(program, STORED / sys.argv[1])
        finally:
            program.stop_all()

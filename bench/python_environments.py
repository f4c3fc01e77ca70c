"""Steps a second on environments in Python: beside a peer, and beside the environment alone."""

from collections.abc import Callable

from one_thread import CARTPOLE, stable_baselines
from options import Options
from programs import peer
from rounds import Rounds, Sample, sample_of, speed
from workloads import Env, Job, eligo_on, same_ppo

COURIER = ("factory", "own_environments:Courier")
ALONE = "The environment alone"
# The policy stays untrained, so that its episodes are like those of the environment alone. The
# arithmetic is the same.
STILL: Job = {"optimizer": {"learning_rate": 0}}


def alone(env: Env, steps: int) -> Callable[[Options], Sample]:
    return lambda _: sample_of(peer("bench", "alone.py", *env, "--envs=16", f"--steps={steps}"))


def beside_stable_baselines(title: str, env: Env, target: float) -> Rounds:
    entrants = {
        "eligo": eligo_on(same_ppo(env, 122_880)),
        "Stable-Baselines3": stable_baselines("PPO", env, 128),
    }
    return Rounds(title, "python", entrants, [speed(*entrants, at_least=target)])


def beside_alone(title: str, job: Job, target: float) -> Rounds:
    (env,) = job["env"].items()
    entrants = {"eligo": eligo_on(job | STILL), ALONE: alone(env, job["stop"]["steps"])}
    return Rounds(title, "python", entrants, [speed(*entrants, at_least=target)])


SUITES = {
    "gymnasium": beside_stable_baselines("PPO on Gymnasium's CartPole", CARTPOLE, 15),
    "dict": beside_stable_baselines("PPO on a Dict of four parts", COURIER, 12),
    "dict-traces": beside_alone(
        "Traces on a Dict of four parts, 16 × 16",
        {
            "env": dict([COURIER]),
            "model": {"mlp": {"hidden": [64, 64], "activation": "tanh"}},
            "actor_critic": {},
            "rollout": {"envs_per_shard": 16, "steps": 16},
            "stop": {"steps": 204_800},
        },
        0.6,
    ),
    "hopper": beside_alone("PPO on Hopper-v5", same_ppo(("gymnasium", "Hopper-v5"), 20_480), 0.85),
    "envpool": beside_alone(
        "PPO on EnvPool's Hopper-v5", same_ppo(("envpool", "Hopper-v5"), 20_480), 0.85
    ),
}

"""Soft actor-critic's steps a second, beside the peers and the machine's own limit."""

from collections.abc import Callable
from itertools import pairwise

from one_thread import ONE_XLA_THREAD, sgemm
from options import Options
from programs import peer
from rounds import Rounds, Sample, sample_of, speed
from workloads import Job, eligo_on

BATCH = 256
DEFAULT: Job = {
    "env": {"gymnasium": "Pendulum-v1"},
    "sac": {"warm_up_steps": 0},
    "stop": {"steps": 2048},
}


def plain(width: int, steps: int) -> Job:
    """As the peers have it: no norms and no atoms, and all networks learn at each step."""
    layer = [{"linear": {"size": width}}, "relu"]
    return DEFAULT | {
        "model": {"layers": {"actor": 2 * layer}},
        "sac": {
            "warm_up_steps": 0,
            "batch_size": BATCH,
            "actor_every": 1,
            "critic_hidden": [width, width],
            "batch_norm": False,
            "atoms": 1,
        },
        "rollout": {"shards": 1},
        "stop": {"steps": steps},
    }


TWO_SHARDS = plain(256, 512) | {"rollout": {"shards": 2}}


def plain_flops(width: int) -> int:
    """Of one update: a multiply and an add for each weight, sample and pass.

    The actor goes forward twice, and back once with a gradient. Each twin goes forward as a target,
    as a learner and as the actor's judge, back twice, and has one gradient. A first layer hands an
    error back only to the action.
    """
    actor = [inputs * outputs for inputs, outputs in pairwise([3, width, width, 2])]
    twin = [inputs * outputs for inputs, outputs in pairwise([4, width, width, 1])]
    return 2 * BATCH * (4 * sum(actor) - actor[0] + 2 * (6 * sum(twin) - twin[0]))


def peer_sac(library: str, width: int, steps: int) -> Callable[[Options], Sample]:
    environment = "sbx" if library == "sbx" else "bench"
    flags = library, f"--width={width}", f"--batch={BATCH}", f"--steps={steps}"
    return lambda _: sample_of(
        peer(environment, "sac_baseline.py", *flags, XLA_FLAGS=ONE_XLA_THREAD)
    )


SUITES = {
    "sac_small": Rounds(
        "Plain SAC on Pendulum, 64×64",
        None,
        {
            "eligo": eligo_on(plain(64, 4096)),
            "Stable-Baselines3": peer_sac("stable_baselines3", 64, 300),
            "SBX": peer_sac("sbx", 64, 1000),
        },
        [speed("eligo", "Stable-Baselines3", at_least=10), speed("eligo", "SBX", at_least=1)],
    ),
    "sac_wide": Rounds(
        "Plain SAC on Pendulum, 256×256, which is the peers' default",
        None,
        {
            "eligo": eligo_on(plain(256, 512)),
            "sgemm": sgemm(plain_flops(256)),
            "eligo's default job": eligo_on(DEFAULT),
            "Stable-Baselines3": peer_sac("stable_baselines3", 256, 200),
            "SBX": peer_sac("sbx", 256, 300),
        },
        [
            speed("eligo", "sgemm", at_least=0.7),
            speed("eligo", "Stable-Baselines3", at_least=1),
            speed("eligo", "SBX", at_least=1),
            speed("eligo's default job", "Stable-Baselines3", at_least=1),
        ],
    ),
    "sac_threads": Rounds(
        "SAC on Pendulum: the default job, and plain SAC at 256×256 in two shards",
        None,
        {
            "default, one thread": eligo_on(DEFAULT),
            "default, two threads": eligo_on(DEFAULT, threads=2),
            "plain, one thread": eligo_on(TWO_SHARDS),
            "plain, two threads": eligo_on(TWO_SHARDS, threads=2),
        },
        [
            speed(f"{job}, two threads", f"{job}, one thread", at_least=1.7)
            for job in ("default", "plain")
        ],
        cores=2,
    ),
}

"""Steps a second on one thread, beside the peers and the machine's own limit."""

from collections.abc import Callable
from itertools import pairwise

from options import Options
from programs import Unavailable, peer
from rounds import Rounds, Sample, sample_of, speed
from workloads import Env, Job, eligo, eligo_on, mlp, same_ppo, work

CARTPOLE = ("gymnasium", "CartPole-v1")
ONE_XLA_THREAD = "--xla_cpu_multi_thread_eigen=false"  # On one core it is a sixth faster so.


def stable_baselines(algorithm: str, env: Env, rollout: int) -> Callable[[Options], Sample]:
    flags = f"--algorithm={algorithm}", "--envs=16", f"--rollout={rollout}", "--steps=20480"
    return lambda _: sample_of(peer("bench", "sb3_baseline.py", "throughput", *env, *flags))


def rejax(**sizes: int) -> Callable[[Options], Sample]:
    flags = ["--envs=16", *(f"--{name}={size}" for name, size in sizes.items())]
    return lambda _: sample_of(peer("rejax", "rejax_baseline.py", *flags, XLA_FLAGS=ONE_XLA_THREAD))


def pufferlib(envs: int, rollout: int) -> Callable[[Options], Sample]:
    def take(options: Options) -> Sample:
        if options.pufferlib is None:
            raise Unavailable("it needs --pufferlib")
        flags = f"--envs={envs}", f"--rollout={rollout}"
        source = str(options.pufferlib)
        return sample_of(peer("pufferlib", "puffer_baseline.py", *flags, PYTHONPATH=source))

    return take


def cartpole_flops(width: int, acting: int, learning: int, passes: int) -> int:
    """What one step needs of the actor and the critic: a multiply and an add for each weight, so
    many times to act and in each pass. The first layer hands no error back."""
    return sum(
        2 * inputs * outputs * (acting + passes * (learning - (layer == 0)))
        for head in (2, 1)
        for layer, (inputs, outputs) in enumerate(pairwise([4, width, width, head]))
    )


def trace_flops(width: int) -> int:
    """The forward pass, and then the backward pass, the gradient and the trace."""
    return cartpole_flops(width, acting=1, learning=3, passes=1)


PPO_FLOPS = cartpole_flops(64, acting=1, learning=3, passes=10)  # Forward, backward and gradient.


def cartpole_ppo(minibatches: int) -> Job:
    """More minibatches need the same products, so they show what an update costs beside those."""
    job = same_ppo(("builtin", "CartPole-v1"), 204_800)
    job["ppo"]["minibatches"] = minibatches
    return job


def sgemm(flops: int) -> Callable[[Options], Sample]:
    """The steps a second if a step were nothing but its arithmetic, done at OpenBLAS's best."""

    def take(_: Options) -> Sample:
        report = peer("bench", "sgemm.py").report
        about = f"{report['version']}; {flops:,} FLOPs a step"
        return Sample(report["flops_per_second"] / flops, about=about)

    return take


SUITES = {
    "ppo": Rounds(
        "PPO on built-in CartPole, 16 × 128, 64×64 tanh",
        "throughput",
        {
            "eligo": eligo_on(cartpole_ppo(minibatches=16)),
            "eligo, minibatches of 16": eligo_on(cartpole_ppo(minibatches=128)),
            "sgemm": sgemm(PPO_FLOPS),
            "rejax": rejax(rollout=128, epochs=10, minibatches=16, steps=204_800),
        },
        [
            speed("eligo", "rejax", at_least=2),
            speed("eligo", "sgemm", at_least=0.7),
            speed("eligo, minibatches of 16", "sgemm"),
        ],
    ),
    "cartpole": Rounds(
        "CartPole, 16 × 16, 64×64 tanh",
        "throughput",
        {
            "eligo": eligo("cartpole", work(1_500_000, 16, 16) | mlp(64)),
            "sgemm": sgemm(trace_flops(64)),
            "rejax": rejax(rollout=16, epochs=1, minibatches=1, steps=1_024_000),
            "eligo on torch": eligo("cartpole", work(200_000, 16, 16, backend="torch") | mlp(64)),
            "Stable-Baselines3": stable_baselines("A2C", CARTPOLE, 16),
            "PufferLib": pufferlib(16, 16),
        },
        [
            speed("eligo", "Stable-Baselines3", at_least=30),
            speed("eligo on torch", "Stable-Baselines3", at_least=3),
            speed("eligo", "sgemm", at_least=0.6),
            speed("eligo", "rejax", at_least=3),
            speed("eligo", "PufferLib"),
        ],
    ),
    "wide": Rounds(
        "CartPole, 64 × 32, 256×256 tanh",
        "throughput",
        {
            "eligo": eligo("cartpole", work(130_000, 64, 32) | mlp(256)),
            "sgemm": sgemm(trace_flops(256)),
        },
        [speed("eligo", "sgemm", at_least=0.7)],
    ),
    "batch": Rounds(
        "CartPole, 4,096 × 64, 64×64 tanh",
        "throughput",
        {
            "eligo": eligo("cartpole", work(1_500_000, 4096, 64) | mlp(64)),
            "PufferLib": pufferlib(4096, 64),
        },
        [speed("eligo", "PufferLib")],
    ),
    "image": Rounds(
        "examples/maze.yaml, 16 × 16",
        "throughput",
        {
            "eligo": eligo("maze", work(200_000, 16, 16)),
            "eligo, truncated": eligo("maze", work(200_000, 16, 16, traces="truncated")),
            "eligo on torch": eligo("maze", work(40_000, 16, 16, backend="torch")),
            "eligo on torch, truncated": eligo(
                "maze", work(40_000, 16, 16, backend="torch", traces="truncated")
            ),
        },
        [
            speed("eligo", "eligo on torch", at_least=1.5),
            speed("eligo, truncated", "eligo", at_most=2),
            speed("eligo on torch, truncated", "eligo on torch", at_most=2),
        ],
    ),
}

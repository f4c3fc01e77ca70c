"""Steps a second on one thread, beside the peers and the machine's own limit."""

from collections.abc import Callable
from itertools import pairwise

from options import Options
from programs import Unavailable, peer
from rounds import Rounds, Sample, sample_of, speed
from workloads import eligo, mlp, work


def stable_baselines(_: Options) -> Sample:
    options = ["--envs=16", "--rollout=16", "--steps=30000"]
    return sample_of(peer("bench", "sb3_baseline.py", "throughput", *options))


def pufferlib(envs: int, rollout: int) -> Callable[[Options], Sample]:
    def take(options: Options) -> Sample:
        if options.pufferlib is None:
            raise Unavailable("it needs --pufferlib")
        flags = f"--envs={envs}", f"--rollout={rollout}"
        source = str(options.pufferlib)
        return sample_of(peer("pufferlib", "puffer_baseline.py", *flags, PYTHONPATH=source))

    return take


def cartpole_flops(width: int) -> int:
    """What one step needs of the actor and the critic: per weight, a multiply and an add for the
    forward pass, the gradient and the trace, and past the first layer for the backward pass."""
    return sum(
        2 * inputs * outputs * (4 if layer > 0 else 3)
        for head in (2, 1)
        for layer, (inputs, outputs) in enumerate(pairwise([4, width, width, head]))
    )


def sgemm(width: int) -> Callable[[Options], Sample]:
    """The steps a second if a step were nothing but its arithmetic, done at OpenBLAS's best."""

    def take(_: Options) -> Sample:
        report = peer("bench", "sgemm.py").report
        flops = cartpole_flops(width)
        about = f"{report['version']}; {flops:,} FLOPs a step"
        return Sample(report["flops_per_second"] / flops, about=about)

    return take


SUITES = {
    "cartpole": Rounds(
        "CartPole, 16 × 16, 64×64 tanh",
        "throughput",
        {
            "eligo": eligo("cartpole", work(1_500_000, 16, 16) | mlp(64)),
            "sgemm": sgemm(64),
            "eligo on torch": eligo("cartpole", work(200_000, 16, 16, backend="torch") | mlp(64)),
            "Stable-Baselines3": stable_baselines,
            "PufferLib": pufferlib(16, 16),
        },
        [
            speed("eligo", "Stable-Baselines3", at_least=30),
            speed("eligo on torch", "Stable-Baselines3", at_least=3),
            speed("eligo", "sgemm", at_least=0.6),
            speed("eligo", "PufferLib"),
        ],
    ),
    "wide": Rounds(
        "CartPole, 64 × 32, 256×256 tanh",
        "throughput",
        {"eligo": eligo("cartpole", work(130_000, 64, 32) | mlp(256)), "sgemm": sgemm(256)},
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

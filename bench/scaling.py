"""How the cost of a step and the memory grow with the environments and with stop.steps."""

from itertools import pairwise

from results import Target
from rounds import Ratio, Rounds, Sample
from workloads import eligo, mlp, work

ENVS = {f"eligo, {envs:,} environments": envs for envs in (16, 160, 1600, 16_000)}
STEPS = {f"eligo, {steps:,} steps": steps for steps in (300_000, 3_000_000)}


def cost(small: str, large: str) -> Ratio:
    name = f"Cost of a step: {large} / {small}".replace("eligo, ", "")
    return Ratio(name, (small, large), lambda a, b: a.rate / b.rate, Target(at_most=1.5))


def memory(sample: Sample) -> float:
    assert sample.peak_megabytes is not None
    return sample.peak_megabytes


def growth(small: Sample, middle: Sample, large: Sample) -> float:
    """Is 1 if memory is linear, for three sizes that are each ten times the one before."""
    return (memory(large) - memory(middle)) / (memory(middle) - memory(small)) / 10


SUITES = {
    "environments": Rounds(
        "More environments: CartPole, 16 steps a rollout, 64×64 tanh",
        "scaling",
        {name: eligo("cartpole", work(1_280_000, n, 16) | mlp(64)) for name, n in ENVS.items()},
        [
            *(cost(*pair) for pair in pairwise(ENVS)),
            Ratio(
                "Memory for each added environment: last tenfold / the one before",
                tuple(ENVS)[-3:],
                growth,
                Target(at_most=1.1),
            ),
        ],
    ),
    "steps": Rounds(
        "Longer runs: CartPole, 16 × 16, 64×64 tanh",
        "scaling",
        {name: eligo("cartpole", work(n, 16, 16) | mlp(64)) for name, n in STEPS.items()},
        [
            cost(*STEPS),
            Ratio(
                "Memory: the longer run / the shorter",
                tuple(STEPS),
                lambda short, long: memory(long) / memory(short),
                Target(at_most=1.1),
            ),
        ],
    ),
}

"""PPO's steps a second on a PyTorch module, beside Stable-Baselines3 on the same one."""

from programs import ELIGO, peer
from rounds import Rounds, Sample, speed


def beside_stable_baselines(title: str, work: str, target: float) -> Rounds:
    def take(environment: str, library: str) -> Sample:
        report = peer(
            environment, "module_baseline.py", library, work, ELIGO_PROGRAM=str(ELIGO)
        ).report
        return Sample(report["steps_per_second"], about=report.get("about", ""))

    return Rounds(
        title,
        None,
        {
            "eligo": lambda _: take("libraries", "eligo"),
            "Stable-Baselines3": lambda _: take("bench", "stable_baselines3"),
        },
        [speed("eligo", "Stable-Baselines3", at_least=target)],
    )


SUITES = {
    "transformer": beside_stable_baselines(
        "PPO with a transformer over entities", "transformer", 2
    ),
    "nature": beside_stable_baselines("PPO with the Nature network", "nature", 1.3),
}

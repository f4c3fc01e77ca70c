"""SAC of Stable-Baselines3 or of SBX on Pendulum-v1, on one thread. Prints one JSON object.

All networks learn at each step. Start-up, compiling and the warm-up are left out.
"""

import argparse
import importlib
import json
import time
from importlib.metadata import version

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["stable_baselines3", "sbx"])
    for name in ("width", "batch", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = importlib.import_module(arguments.library).SAC(
        "MlpPolicy",
        "Pendulum-v1",
        batch_size=arguments.batch,
        policy_kwargs={"net_arch": [arguments.width, arguments.width]},
        seed=0,
    )
    model.learn(model.learning_starts + 20)
    start = time.perf_counter()
    model.learn(arguments.steps, reset_num_timesteps=False)
    rate = arguments.steps / (time.perf_counter() - start)
    packages = ("sbx-rl", "jax") if arguments.library == "sbx" else ("stable_baselines3", "torch")
    about = " on ".join(f"{package} {version(package)}" for package in packages)
    print(json.dumps({"steps_per_second": rate, "about": about}))


if __name__ == "__main__":
    main()

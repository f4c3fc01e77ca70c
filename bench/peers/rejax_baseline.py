"""rejax's PPO on gymnax's CartPole, compiled whole. Prints one JSON object.

The networks are separate, 64x64 tanh. Compiling, a first call and evaluation are left out.
"""

import argparse
import json
import time
from importlib.metadata import version

import jax
from rejax import PPO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("envs", "rollout", "epochs", "minibatches", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    arguments = parser.parse_args()
    platform, _, index = arguments.device.partition(":")
    jax.config.update("jax_default_device", jax.devices(platform)[int(index or 0)])
    algorithm = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        num_envs=arguments.envs,
        num_steps=arguments.rollout,
        num_epochs=arguments.epochs,
        num_minibatches=arguments.minibatches,
        total_timesteps=arguments.steps,
        eval_freq=arguments.steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: 0)
    key = jax.random.PRNGKey(0)
    train = jax.jit(algorithm.train).lower(key).compile()
    jax.block_until_ready(train(key))
    start = time.perf_counter()
    state, _ = jax.block_until_ready(train(key))
    rate = int(state.global_step) / (time.perf_counter() - start)
    about = f"{version('rejax')} on JAX {version('jax')} and gymnax {version('gymnax')}"
    print(json.dumps({"steps_per_second": rate, "about": about}))


if __name__ == "__main__":
    main()

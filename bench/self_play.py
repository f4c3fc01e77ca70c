"""What the defaults learn in games with several agents (docs/agents.md)."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import eligo
import games
import numpy as np
import onnxruntime
import pettingzoo
from results import Rows, table

TEAMS = {"mpe/simple_spread-v4": 2.1e6, "mpe/simple_speaker_listener-v4": 5e5}  # With their steps.


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def tic_tac_toe(train: Callable[..., eligo.Run]) -> dict[str, str]:
    policy = train("classic/tictactoe-v3", steps=5e5).policy
    return {
        f"Lost lines as {a}": str(games.lost_lines(policy, a)) for a in ("player_1", "player_2")
    }


def connect_four(train: Callable[..., eligo.Run]) -> dict[str, str]:
    run = train("classic/connect_four-v3", steps=3e6)
    opponents = {"random": "random", "depth 2": games.look_ahead}
    return {
        f"Wins against {name}": f"{(run.evaluate(1000, opponent=opponent).wins or 0) / 10}%"
        for name, opponent in opponents.items()
    }


def kuhn_poker(train: Callable[..., eligo.Run]) -> dict[str, str]:
    run = train(games.KuhnPoker, steps=1e6)
    model = onnxruntime.InferenceSession(run.export(run.path / "policy.onnx", parts=True))

    def bets(agent: str, card: int, history: int) -> float:
        parts = [[card, history]], [games.KuhnPoker.possible_agents.index(agent)]
        inputs = {
            port.name: np.array(part) for port, part in zip(model.get_inputs(), parts, strict=True)
        }
        return float(model.run(["probabilities"], inputs)[0][0, 1])

    return {"Exploitability": f"{games.exploitability(bets):.4f}"}


def own_speed(name: str, copies: int = 16) -> float:
    """Decisions a second in a plain loop, with random actions that are drawn beforehand."""
    import mpe2  # noqa: F401

    envs = [pettingzoo.make("parallel", name) for _ in range(copies)]
    agents = envs[0].possible_agents
    actions = [{agent: envs[0].action_space(agent).sample() for agent in agents} for _ in range(99)]
    for env in envs:
        env.reset(seed=0)
    began, decisions = time.perf_counter(), 0
    for step, env in enumerate(envs * (10_000 // copies)):
        decisions += len(env.step(actions[step % len(actions)])[0])
        if not env.agents:
            env.reset(seed=step)
    return decisions / (time.perf_counter() - began)


def team(name: str) -> Callable[[Callable[..., eligo.Run]], dict[str, str]]:
    def suite(train: Callable[..., eligo.Run]) -> dict[str, str]:
        run = train(f"mpe2:{name}", steps=TEAMS[name], threads=1)
        alone = own_speed(name)
        return {
            "Training return": f"{run.job.mean_return:.3g}",
            "Greedy return": f"{run.evaluate(200).mean_return:.3g}",
            "Share of its own speed": f"{run.job.steps_per_second / alone:.2f}",
        }

    return suite


SUITES = {
    **{suite.__name__: suite for suite in (tic_tac_toe, connect_four, kuhn_poker)},
    **{name[4:-3]: team(name) for name in TEAMS},
}


def measure(suite: str, seed: int, settings: dict[str, Any]) -> dict[str, str]:
    times: dict[str, str] = {}

    def train(game: Any, **own: Any) -> eligo.Run:
        began, clock = children_seconds(), time.monotonic()
        run = eligo.train(game, out=folder, seed=seed, quiet=True, **own | settings)
        times["Seconds"] = f"{time.monotonic() - clock:.0f}"
        times["CPU seconds"] = f"{children_seconds() - began:.0f}"
        return run

    with tempfile.TemporaryDirectory() as folder:
        return {"Seed": str(seed)} | SUITES[suite](train) | times


def rllib(python: str, suite: str, seed: int) -> dict[str, str]:
    module = next(name for name in TEAMS if suite in name)[4:].replace("-", "_")
    script = Path(__file__).parent / "peers/rllib_agents.py"
    lines = subprocess.check_output([python, "-B", script, module, str(seed), "1000000"])
    return {key: f"{value:.4g}" for key, value in json.loads(lines.splitlines()[-1]).items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/agents", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 6))
    parser.add_argument("--settings", type=json.loads, default={}, help="for eligo.train, in JSON")
    parser.add_argument("--rllib", metavar="PYTHON", help="runs the peer in place of eligo")
    options = parser.parse_args()
    for suite in options.suites or SUITES:
        rows: Rows = []
        for seed in options.seeds:
            peer = options.rllib
            rows.append(
                rllib(peer, suite, seed) if peer else measure(suite, seed, options.settings)
            )
            print(suite, rows[-1], file=sys.stderr)
        print(f"### {suite}\n\n{table(rows)}", flush=True)


if __name__ == "__main__":
    main()

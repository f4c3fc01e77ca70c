"""Records the Gymnasium trajectories that the built-in tasks are tested against.

    python tools/record_gymnasium.py tests/worker/envs/recordings

Each task gets one text file. Its lines are:

    limit STEPS                     the time limit
    actions COUNT | bound BOUND     the action space
    resets LOW HIGH ...             the range of each state variable over many resets
    start STATE ...                 begins a scene, with the default options
    option NAME VALUE               sets an option for the rest of the scene
    step ACTION REWARD TERMINATED OBSERVATION ...

A scene is short and starts near the event that it is about. Recording fails if it misses it.
"""

import argparse
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np


@dataclass(frozen=True)
class Step:
    observation: list[float]
    terminated: bool


Event = Callable[[Step], bool]


@dataclass(frozen=True)
class Scene:
    about: str
    start: list[float]
    steps: int
    event: Event | None = None
    action: float | None = None  # Random if None, and then out of a Box's bounds too.
    options: dict[str, float] = field(default_factory=dict)


def ends(step: Step) -> bool:
    return step.terminated


def reaches(index: int, value: float) -> Event:
    return lambda step: math.isclose(step.observation[index], value, rel_tol=1e-6)


def valley(left: float, right: float) -> list[Scene]:
    return [
        Scene("random play", [-0.5, 0], 60),
        Scene("the left wall", [-1.0, -0.05], 12, reaches(0, -1.2), left),
        Scene("the speed limit, rightwards", [-0.8, 0.065], 8, reaches(1, 0.07), right),
        Scene("the speed limit, leftwards", [-0.2, -0.065], 8, reaches(1, -0.07), left),
        Scene("the goal", [0.3, 0.025], 20, ends, right),
        Scene(
            "too slow for the goal", [0.4, 0.03], 9, reaches(0, 0.6), right, {"goal_velocity": 1}
        ),
    ]


SCENES = {
    "CartPole-v1": [
        Scene("random play", [0.01, -0.02, 0.03, 0.04], 100, ends),
        Scene("random play, leaning right", [-0.04, 0.3, 0.05, -0.1], 100, ends),
        Scene("random play, leaning left", [0.03, 0.05, -0.1, 0.5], 100, ends),
        Scene("a fall to the left", [0, 0, 0, 0], 20, ends, 1),
        Scene("a fall to the right", [0, 0, 0, 0], 20, ends, 0),
        Scene("the right edge", [2.3, 1.5, 0, 0], 4, ends, 1),
        Scene("the left edge", [-2.3, -1.5, 0, 0], 4, ends, 0),
        Scene("the other reward", [0, 0, 0.1, 0], 20, ends, 0, {"sutton_barto_reward": 1}),
    ],
    "Acrobot-v1": [
        Scene("random play", [0.05, -0.08, 0.02, 0.09], 50),
        Scene("the elbow goes round", [0.2, 2.5, 0, 7], 15, lambda step: step.observation[3] < 0),
        Scene("the goal", [1.0, 0.3, 5, 1], 10, ends),
        Scene("the shoulder goes round", [3.0, 3.0, 3, 0], 3, lambda step: step.observation[1] < 0),
        Scene("the shoulder's limit", [0, 1, 6, 28], 1, reaches(4, 4 * math.pi)),
        Scene("and backwards", [0, -1, -6, -28], 1, reaches(4, -4 * math.pi)),
        Scene("the elbow's limit", [0, 0, 0, 28], 1, reaches(5, 9 * math.pi)),
        Scene("and backwards", [0, 0, 0, -28], 1, reaches(5, -9 * math.pi)),
    ],
    "MountainCar-v0": valley(0, 2),
    "MountainCarContinuous-v0": valley(-1, 1),
    "Pendulum-v1": [
        Scene("random play", [2.0, 0.5], 60),
        Scene("whole turns at the speed limit", [0.1, 1], 40, reaches(2, 8), 2),
        Scene("and backwards", [-1.0, -6], 15, reaches(2, -8), -2),
        Scene("less gravity", [1.0, 0], 10, options={"g": 1.62}),
    ],
}


def line(word: str, *numbers: float) -> str:
    return " ".join([word, *(f"{number:.9g}" for number in numbers)])


def describe(env: Any) -> Iterator[str]:
    yield line("limit", env.spec.max_episode_steps)
    if isinstance(env.action_space, gymnasium.spaces.Discrete):
        yield line("actions", env.action_space.n)
    else:
        yield line("bound", *env.action_space.high)
    states = []
    for seed in range(5000):
        env.reset(seed=seed)
        states.append(env.unwrapped.state)
    yield line("resets", *np.stack([np.min(states, 0), np.max(states, 0)], 1).flat)


def play(task: str, scene: Scene) -> Iterator[str]:
    env = gymnasium.make(task, disable_env_checker=True, **scene.options)
    env.reset(seed=0)
    env.unwrapped.state = np.array(scene.start, dtype=np.float64)
    yield f"# {scene.about}"
    yield line("start", *scene.start)
    yield from (line(f"option {name}", value) for name, value in scene.options.items())

    dice = random.Random(0)
    seen = scene.event is None
    for _ in range(scene.steps):
        if isinstance(env.action_space, gymnasium.spaces.Discrete):
            action = dice.randrange(env.action_space.n) if scene.action is None else scene.action
            observation, reward, terminated, _, _ = env.step(action)
        else:
            drawn = float(env.action_space.high[0]) * dice.randint(-24, 24) / 16
            action = drawn if scene.action is None else scene.action
            observation, reward, terminated, _, _ = env.step(np.array([action], dtype=np.float32))
        yield line("step", action, reward, terminated, *observation)
        seen = seen or (scene.event is not None and scene.event(Step(observation, terminated)))
        if terminated:
            break
    if not seen:
        raise SystemExit(f"{task}: the scene '{scene.about}' missed its event")


def main() -> None:
    parser = argparse.ArgumentParser(description="Records Gymnasium's classic tasks.")
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for task, scenes in SCENES.items():
        lines = [f"# From Gymnasium {gymnasium.__version__}, by tools/record_gymnasium.py."]
        lines += describe(gymnasium.make(task))
        for scene in scenes:
            lines += play(task, scene)
        (folder / f"{task}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

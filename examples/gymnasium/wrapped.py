"""Factories for the jobs beside this file, whose packages need wrappers."""

from typing import Any

import gymnasium
from gymnasium import wrappers


def minigrid(id: str) -> Any:
    """Only the agent's view, one-hot, and not the mission's text."""
    from minigrid.wrappers import ImgObsWrapper, OneHotPartialObsWrapper

    return ImgObsWrapper(OneHotPartialObsWrapper(gymnasium.make(f"minigrid:{id}")))


def atari(game: str) -> Any:
    """Learns from clipped rewards. The game's score is shown as `episode_return`."""
    env = gymnasium.make(f"ale_py:ALE/{game}-v5", frameskip=1, max_episode_steps=108_000)
    env = wrappers.RecordEpisodeStatistics(wrappers.AtariPreprocessing(env))
    return wrappers.ClipReward(env, -1, 1)

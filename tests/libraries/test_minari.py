"""Demonstrations from a dataset that Minari itself wrote."""

import guided
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer


@pytest.mark.usefixtures("python")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataset_trains_as_its_arrays_do(eligo, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(eligo.folder))
    env, episodes = guided.Dial(), []
    for seed in range(20):
        seen = [env.reset(seed=seed)[0]]
        seen += [env.step(guided.turn(seen[0]))[0] for _ in range(10)]
        parts = {key: np.array([each[key] for each in seen]) for key in seen[0]}
        rest = {"rewards": [0.0] * 10, "terminations": [False] * 9 + [True], "infos": {}}
        actions = parts["wanted"][:-1]
        episodes.append(
            EpisodeBuffer(observations=parts, actions=actions, truncations=[False] * 10, **rest)
        )
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("dial/rule-v0", episodes, **spaces)
    arrays = {
        f"observations.{key}": np.concatenate([each.observations[key][:-1] for each in episodes])
        for key in parts
    }
    np.savez(eligo.folder / "log.npz", **arrays, actions=arrays["observations.wanted"])

    def train(source):
        imitation = {"demonstrations": source}
        job = eligo.job(
            bare=True, env={"factory": "guided:Dial"}, imitation=imitation, stop={"steps": 512}
        )
        return eligo.json("train", job)["parameters_sha256"]

    assert train("dial/rule-v0") == train("log.npz")

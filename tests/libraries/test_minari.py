"""Demonstrations from a dataset that Minari itself wrote."""

import guided
import minari
import numpy as np
import pytest


@pytest.mark.usefixtures("python")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataset_trains_as_its_arrays_do(eligo, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(eligo.folder))
    env, seen = minari.DataCollector(guided.Dial()), []
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(10):
            seen.append(observation)
            observation, *_ = env.step(guided.turn(observation))
    env.create_dataset("dial/rule-v0")
    arrays = {f"observations.{key}": [each[key] for each in seen] for key in seen[0]}
    np.savez(eligo.folder / "log.npz", **arrays, actions=list(map(guided.turn, seen)))

    def train(source):
        imitation = {"demonstrations": source}
        job = eligo.job(
            bare=True, env={"factory": "guided:Dial"}, imitation=imitation, stop={"steps": 512}
        )
        return eligo.json("train", job)["parameters_sha256"]

    assert train("dial/rule-v0") == train("log.npz")

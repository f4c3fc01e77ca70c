"""Both algorithms for linear heads, one noted transition at a time, from their pages in docs/."""

from collections import defaultdict

import numpy as np
import pytest
from run_folder import parameters
from safetensors.numpy import load_file
from simulators import notes

ENVS, STEPS, ROLLOUTS = 3, 7, 12
GAMMA, DECAY, RATE, EPOCHS, CLIP = 0.9, 0.8, 0.05, 3, 0.2
ALGORITHMS = {
    "actor_critic": {
        "gamma": GAMMA,
        "lambda_actor": DECAY,
        "lambda_critic": DECAY,
        "entropy_weight": 0,
        "critic_weight": 1,
        "discount_actor": False,
        "traces": "carried",
    },
    "ppo": {
        "gamma": GAMMA,
        "gae_lambda": DECAY,
        "clip": CLIP,
        "critic_weight": 0.5,
        "normalize_advantages": True,
        "epochs": EPOCHS,
        "minibatches": 1,
    },
}


class Learner:
    """The weights have a row for each logit and one for the value. The last column is the bias."""

    def __init__(self, weights):
        self.weights = weights
        self.traces = defaultdict(float)
        self.running = defaultdict(float)
        self.seen, self.returns = [], []

    def input(self, observation):
        normal = np.zeros(len(observation))
        if self.seen:
            unit = np.std(self.seen, 0)
            np.divide(observation - np.mean(self.seen, 0), unit, normal, where=unit > 0)
        return np.append(np.clip(normal, -10, 10), 1)

    def value(self, observation):
        return self.weights[-1] @ self.input(observation)

    def policy(self, step):
        odds = np.exp(self.weights[:-1] @ self.input(step["before"]))
        return odds / odds.sum()

    def td_error(self, step):
        unit = max(np.std(self.returns), abs(np.mean(self.returns)) / 10)
        later = 0 if step["terminated"] else self.value(step["after"])
        return step["reward"] / unit + GAMMA * later - self.value(step["before"])

    def gradient(self, step, actor=1, critic=1):
        """Of so much of log π, and of V."""
        policy = self.policy(step)
        at_logits = np.eye(len(policy))[step["action"]] - policy
        return np.outer(np.append(actor * at_logits, critic), self.input(step["before"]))

    def ascend(self, total):
        self.weights = self.weights + RATE * total / (ENVS * STEPS)

    def actor_critic(self, rollout):
        total = 0
        for step in rollout:
            trace = GAMMA * DECAY * self.traces[step["env"]] + self.gradient(step)
            total += self.td_error(step) * trace
            self.traces[step["env"]] = 0 if ended(step) else trace
        self.ascend(total)

    def ppo(self, rollout):
        old = [self.policy(step)[step["action"]] for step in rollout]
        for _ in range(EPOCHS):
            later, advantages = defaultdict(float), []
            for step in reversed(rollout):
                rest = 0 if ended(step) else GAMMA * DECAY * later[step["env"]]
                later[step["env"]] = self.td_error(step) + rest
                advantages.insert(0, later[step["env"]])
            total = 0
            for step, before, advantage in zip(rollout, old, advantages, strict=True):
                normal = (advantage - np.mean(advantages)) / (np.std(advantages) + 1e-8)
                ratio = self.policy(step)[step["action"]] / before
                clipped = np.clip(ratio, 1 - CLIP, 1 + CLIP) * normal < ratio * normal
                total += self.gradient(step, 0 if clipped else ratio * normal, advantage)
            self.ascend(total)

    def count_returns(self, rollout):
        for step in rollout:
            self.returns.append(GAMMA * self.running[step["env"]] + step["reward"])
            self.running[step["env"]] = 0 if ended(step) else self.returns[-1]


def ended(step):
    return step["terminated"] or step["truncated"]


def weights_of(policy):
    tensors = parameters(policy)
    rows = [
        np.c_[tensors[f"{head}.0.weight"], tensors[f"{head}.0.bias"]]
        for head in ("actor", "critic")
    ]
    return np.concatenate(rows, dtype=float)


def expect_literal(eligo, env, algorithm, select=list):
    """Trains, and learns again from what the environment noted. Returns those transitions."""

    def train(out, rate, rollouts):
        (eligo.folder / "transitions").unlink(missing_ok=True)
        job = eligo.job(
            env=env,
            model={"mlp": {"hidden": []}},
            optimizer={"kind": "sgd", "learning_rate": rate, "max_gradient_norm": 0},
            rollout={"shards": 1, "envs_per_shard": ENVS, "steps": STEPS},
            stop={"steps": ENVS * STEPS * rollouts},
            **{algorithm: ALGORITHMS[algorithm]},
        )
        return eligo.json("train", job, "--out", out), eligo.folder / out / "policy.safetensors"

    first = weights_of(train("still", 0, 1)[1])
    status, policy = train("run", RATE, ROLLOUTS)
    steps = select(notes(eligo, "transitions"))
    learner = Learner(first)
    for number in range(ROLLOUTS):
        rollout = [step for step in steps if step["clock"] // STEPS == number]
        learner.count_returns(rollout)
        getattr(learner, algorithm)(rollout)
        learner.seen += [step["before"] for step in rollout]

    moved = learner.weights - first
    assert np.linalg.norm(weights_of(policy) - learner.weights) < 1e-4 * np.linalg.norm(moved)
    statistics = load_file(policy)
    assert statistics["normalizer.observations.count"] == len(steps)
    assert statistics["normalizer.returns.variance"] == pytest.approx([np.var(learner.returns)])
    totals, returns = defaultdict(float), []
    for step in steps:
        totals[step["env"]] += step["reward"]
        if ended(step):
            returns.append(totals.pop(step["env"]))
    assert status["episodes"] == len(returns)
    assert status["mean_return"] == pytest.approx(np.mean(returns[-100:]))
    assert {step["terminated"] for step in steps if ended(step)} == {True, False}
    return steps

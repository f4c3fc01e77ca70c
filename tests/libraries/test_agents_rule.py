"""A game's updates against a literal rule, which follows PettingZoo's own loop."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tabletop
from safetensors.numpy import load_file

SAMPLES, ROLLOUTS, LIMIT = 23, 3, 6
GAMMA, LAMBDA, RATE = 0.9, 0.7, 0.5


def parallel_events(env, seed, actions):
    """For each step: agents' observations, masks, rewards and endings; the state; the actions."""
    seen, _ = env.reset(seed=seed)
    shown = {agent: (seen[agent], None, 0, "") for agent in env.agents}
    for step, action in enumerate(actions, 1):
        yield shown, env.state(), action
        seen, rewards, dead, late, _ = env.step(action)
        endings = {
            agent: "dead" if dead.get(agent) else "cut" if late.get(agent) or step == LIMIT else ""
            for agent in seen
        }
        shown = {
            agent: (seen[agent], None, rewards.get(agent, 0), endings[agent]) for agent in seen
        }
    yield shown, env.state(), {}


def turn_events(env, seed, actions):
    env.reset(seed=seed)
    shown, actions, steps = {}, iter(actions), 0
    for agent in env.agent_iter():
        observation, reward, dead, _, info = env.last()
        shown[agent] = (observation, info["action_mask"], reward, "dead" if dead else "")
        if dead:
            env.step(None)
            continue
        if steps == LIMIT:
            rest = env._cumulative_rewards.items()
            shown |= {each: (env.observe(each), None, owed, "cut") for each, owed in rest}
        if (action := next(actions, None)) is None:
            break
        yield shown, [], {agent: action}
        shown, steps = {}, steps + 1
        env.step(action)
    yield shown, [], {}


def decisions_of(game, events, diary):
    """In the order in which they finish."""
    episodes = []
    for kind, value in map(json.loads, diary.read_text().splitlines()):
        episodes.append((value, [])) if kind == "reset" else episodes[-1][1].append(value)
    env, finished, clock = game(), [], 0
    for seed, actions in episodes:
        waiting, before = {}, {}
        for shown, state, acts in events(env, seed, actions):
            for agent in (agent for agent in env.possible_agents if agent in shown):
                observation, mask, reward, ending = shown[agent]
                role = agent.split("_")[0]
                peers = [each for each in env.possible_agents if each.startswith(role)]
                index = [each == agent for each in peers] if len(peers) > 1 else []
                own = np.array([*observation, *index], float)
                whole = np.array([*own, *state])
                if last := waiting.pop(agent, None):
                    vars(last).update(reward=reward, ending=ending, after=whole, end=clock)
                    finished.append(last)
                    before[agent] = last
                if agent in acts:
                    waiting[agent] = new = SimpleNamespace(
                        role=role, own=own, whole=whole, mask=mask, action=acts[agent]
                    )
                    new.begin, new.next = clock, None
                    if agent in before:
                        before[agent].next = new
            clock += bool(acts)
    return finished


def layer(weights, role, side):
    (name,) = (name for name in weights if name.startswith(f"{role}/{side}") and "weight" in name)
    return name, name.replace("weight", "bias")


def output(weights, role, side, inputs):
    weight, bias = layer(weights, role, side)
    return weights[weight] @ inputs + weights[bias]


def chances(weights, decision):
    odds = np.exp(output(weights, decision.role, "actor", decision.own))
    odds = odds if decision.mask is None else odds * decision.mask
    return odds / odds.sum()


def updated(history, rollout, ends):
    """The next weights. `ends` has the step at which each earlier rollout stopped playing."""
    weights = history[-1]
    new = {name: tensor.astype(float) for name, tensor in weights.items()}

    def advantage(decision):
        (value,), (after,) = (
            output(weights, decision.role, "critic", x) for x in (decision.whole, decision.after)
        )
        error = decision.reward + GAMMA * after * (decision.ending != "dead") - value
        goes_on = any(decision.next is other for other in rollout)
        return error + (GAMMA * LAMBDA * advantage(decision.next) if goes_on else 0)

    for decision in rollout:
        acted_with = history[sum(decision.begin >= end for end in ends)]
        now = chances(weights, decision)
        ratio = now[decision.action] / chances(acted_with, decision)[decision.action]
        at_logits = ratio * (np.eye(len(now))[decision.action] - now)
        for side, slope, x in (("actor", at_logits, decision.own), ("critic", [1], decision.whole)):
            weight, bias = layer(weights, decision.role, side)
            step = RATE / SAMPLES * advantage(decision) * np.array(slope)
            new[weight] += np.outer(step, x)
            new[bias] += step
    return new


@pytest.mark.usefixtures("python")
@pytest.mark.parametrize("name, events", [("Brawl", parallel_events), ("Relay", turn_events)])
def test_each_agents_transitions_and_advantages_are_its_own(eligo, name, events):
    eligo.env["PYTHONPATH"] = str(Path(__file__).parent)

    def train(rollouts, rate):
        env = {"pettingzoo": f"tabletop:{name}", "max_episode_steps": LIMIT}
        ppo = {"gamma": GAMMA, "gae_lambda": LAMBDA, "clip": 100, "epochs": 1, "minibatches": 1}
        job = eligo.job(
            bare=True,
            env=env | {"options": {"diary": str(eligo.folder / f"diary{rollouts}-{rate}")}},
            model={"mlp": {"hidden": []}},
            ppo=ppo | {"normalize_advantages": False, "noise_weight": 0},
            optimizer={"kind": "sgd", "learning_rate": rate, "max_gradient_norm": 0},
            normalize={"observations": False, "rewards": False},
            rollout={"shards": 1, "envs_per_shard": 1, "steps": SAMPLES},
            stop={"steps": rollouts * SAMPLES},
        )
        eligo.run("train", job, f"--out=run{rollouts}-{rate}")
        return load_file(eligo.folder / f"run{rollouts}-{rate}/policy.safetensors")

    history, trained = [train(1, 0)], train(ROLLOUTS, RATE)
    diary = max(eligo.folder.glob(f"diary{ROLLOUTS}-*"), key=lambda file: file.stat().st_mtime_ns)
    decisions, ends = decisions_of(getattr(tabletop, name), events, diary), []
    for first in range(0, ROLLOUTS * SAMPLES, SAMPLES):
        history.append(updated(history, decisions[first : first + SAMPLES], ends))
        ends.append(decisions[first + SAMPLES - 1].end)

    assert {decision.ending for decision in decisions} == {"", "dead", "cut"}
    assert any(each.begin < ends[k] for k in (0, 1) for each in decisions[(k + 1) * SAMPLES :])
    for tensor, expected in history[-1].items():
        np.testing.assert_allclose(trained[tensor], expected, rtol=1e-4, atol=1e-5, err_msg=tensor)

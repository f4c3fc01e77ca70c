"""A PettingZoo environment as one of Gymnasium's, whose step is that of all agents that act."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from eligo_bridge import masks
from eligo_bridge.faults import Fault
from eligo_bridge.metrics import number
from eligo_bridge.observations import observation_writer
from eligo_bridge.seats import ACTS, TERMINATED, TRUNCATED, WAITS, Seat
from eligo_bridge.spaces import describe, width

MOST_AGENTS = 4096
MOST_STATE_VALUES = 16_384  # A larger state is usually a picture of the screen, and is left out.


class Table(gymnasium.Env, ABC):  # type: ignore[misc]
    def __init__(
        self, env: Any, mask_setting: str, limit: int, metrics: list[str], in_trial: bool
    ) -> None:
        self.env, self.limit, self.in_trial = env, limit, in_trial
        self.metrics = ["is_success", *metrics]
        first = self._reset_game(0)  # Some have their agents or their state only then.
        self.seats = {
            agent: Seat(env, agent, i, mask_setting) for i, agent in enumerate(agents_of(env))
        }
        seats = self.seats.values()
        declared = any(seat.declares_mask for seat in seats)
        shown = any(self._seat(agent).find_mask(*both) is not None for agent, both in first.items())
        self.masked = declared or shown
        self.state_space = find_state_space(env)
        state_size = 0 if self.state_space is None else width(self.state_space)

        self.row = np.zeros(sum(seat.width for seat in seats) + state_size, np.float32)
        self.mask = np.ones(sum(sum(seat.sizes) for seat in seats), bool)
        column = option = 0
        for seat in seats:
            seat.masked = seat.declares_mask if declared else shown and bool(seat.sources)
            own = self.row[column : (column := column + seat.width)]
            seat.attach(own, self.mask[option : (option := option + sum(seat.sizes))], in_trial)
        self.state = self.row[None, column:]
        if self.state_space is not None:
            self.write_state = observation_writer(self.state_space, self.state, "state()")
        self.observation_space = spaces.Box(-np.inf, np.inf, self.row.shape, np.float32)
        self.action_space = spaces.Tuple([seat.action_space for seat in seats])

    @abstractmethod
    def _reset_game(self, seed: int | None) -> dict[Any, tuple[Any, Any]]:
        """Returns the observation and the info of each agent that is to act."""

    @abstractmethod
    def _step_game(self, actions: Any) -> bool:
        """Fills in the seats, and returns whether the episode goes on."""

    @abstractmethod
    def _cut_off(self, seat: Seat) -> None:
        """Shows its last observation to one that is live."""

    def describe(self) -> dict[str, Any]:
        game: dict[str, Any] = {"seats": [seat.describe() for seat in self.seats.values()]}
        if self.state_space is not None:
            game["state_space"] = describe(self.state_space, "state()", "Wrapper")
            game["state_size"] = width(self.state_space)
        return game

    def flaws(self) -> list[str]:
        return [flaw for seat in self.seats.values() for flaw in seat.flaws()]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.steps = 0
        self._clear()
        for seat in self.seats.values():
            seat.live = False
            seat.write_blank()
        first = self._reset_game(seed)
        if not first:
            raise Fault("no agent is to act after reset")
        for agent, (observation, info) in first.items():
            self._seat(agent).show(ACTS, observation, info)
        return self._finish(going=True)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        self._clear()
        going = self._step_game(action)
        self.steps += 1
        late = going and self.steps == self.limit
        for seat in self.seats.values() if late else ():
            if seat.live:
                self._cut_off(seat)
        row, info = self._finish(going)
        return row, 0.0, not going, late, info

    def close(self) -> None:
        self.env.close()

    def _clear(self) -> None:
        self.infos: list[Any] = []
        if self.masked:
            self.mask.fill(True)
        for seat in self.seats.values():
            seat.head[0] = seat.head[1] = 0.0

    def _seat(self, agent: Any) -> Seat:
        try:
            return self.seats[agent]
        except KeyError:
            raise Fault(f"the agent {agent!r} is not among its possible_agents") from None

    def _finish(self, going: bool) -> tuple[Any, dict[str, Any]]:
        if self.state_space is not None and going:
            self.write_state(0, self.env.state())
        elif self.state_space is not None:
            with suppress(Exception):  # One without agents may have none, and then the last serves.
                self.write_state(0, self.env.state())
        if not math.isfinite(np.vdot(self.row, self.row)):  # It is quick, but can overflow.
            self._refuse_non_finite()
        info = {masks.KEY: self.mask} if self.masked else {}
        for key in self.metrics if any(self.infos) else ():
            if given := [
                each[key] for each in self.infos if isinstance(each, Mapping) and key in each
            ]:
                mean = sum(map(number, given)) / len(given)
                info[key] = mean if math.isfinite(mean) else given
        return self.row, info

    def _refuse_non_finite(self) -> None:
        for agent, seat in self.seats.items():
            for name, values in (("reward", seat.head), ("observation", seat.values)):
                if not np.isfinite(values).all():
                    raise Fault(f"the {name} of {agent!r} is not finite")
        if not np.isfinite(self.state).all():
            raise Fault("state() is not finite")


class ParallelTable(Table):
    def _reset_game(self, seed: int | None) -> dict[Any, tuple[Any, Any]]:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
            raise Fault("reset must return (observations, infos), each by agent")
        observations, infos = result[0], result[1] or {}
        return {
            agent: (observation_of(observations, agent), infos.get(agent))
            for agent in self.env.agents
        }

    def _step_game(self, actions: Any) -> bool:
        seats = self.seats.items()
        result = self.env.step({agent: actions[seat.index] for agent, seat in seats if seat.live})
        try:
            observations, rewards, terminations, truncations, infos = result
            rewarded, self.infos = rewards.items(), list((infos := infos or {}).values())
            terminated, truncated = terminations.get, truncations.get
        except (AttributeError, TypeError, ValueError):
            raise Fault(
                "step must return (observations, rewards, terminations, truncations, infos), each"
                " by agent"
            ) from None
        for agent, reward in rewarded:
            self._seat(agent).reward(reward)
        present, going = set(map(self._seat, self.env.agents)), False
        for agent, seat in seats:
            if seat in present and not terminated(agent) and not truncated(agent):
                # One that has ended may have been left in `agents`.
                if seat.live or agent in observations:
                    seat.show(ACTS, observation_of(observations, agent), infos.get(agent))
                    going = True
            elif seat.live and truncated(agent) and not terminated(agent):
                seat.show(TRUNCATED, observation_of(observations, agent))
            elif seat.live:
                seat.show(TERMINATED, None)
        return going

    def _cut_off(self, seat: Seat) -> None:
        seat.head[0] = float(TRUNCATED)


class TurnTable(Table):
    """An agent's reward is what `last()` gives it, as in PettingZoo's own loop."""

    miscount = ""

    def flaws(self) -> list[str]:
        return [self.miscount] * bool(self.miscount) + super().flaws()

    def _reset_game(self, seed: int | None) -> dict[Any, tuple[Any, Any]]:
        self.env.reset(seed=seed)
        self.turn = self.env.agent_selection
        observation, self.first_reward, terminated, truncated, info = self.env.last()
        # What `rewards` has given each since its turn. Only a trial follows it.
        self.earned: dict[Any, float] = defaultdict(float, self.env._cumulative_rewards)
        self.earned[self.turn] = 0
        return {} if terminated or truncated else {self.turn: (observation, info)}

    def _step_game(self, actions: Any) -> bool:
        env = self.env
        if self.turn is not None:
            seat = self.seats[self.turn]
            seat.reward(self.first_reward)
            self.first_reward = 0
            self._pass_on(actions[seat.index])
        self.turn = None
        while env.agents:
            seat = self._seat(env.agent_selection)
            observation, reward, terminated, truncated, info = env.last()
            if seat.head[0] != WAITS:
                if not (terminated or truncated):
                    return True  # It has come back at once, and so acts in the next step.
                raise Fault(
                    f"{seat.agent!r} has ended, but step(None) does not take it out of `agents`;"
                    " call self._was_dead_step(action) there"
                )
            seat.reward(reward)
            self.infos.append(info)
            if self.in_trial:
                self._compare(seat.agent, reward)
            if not (terminated or truncated):
                seat.show(ACTS, observation, info)
                self.turn = seat.agent
                return True
            seat.show(TERMINATED if terminated else TRUNCATED, observation)
            self._pass_on(None)
        for agent, seat in self.seats.items():
            if seat.live:
                raise Fault(
                    f"{agent!r} has left `agents` without a last turn, and so misses its last"
                    " reward; set its termination, and let self._was_dead_step take it out"
                )
        return False

    def _pass_on(self, action: Any) -> None:
        self.env.step(action)
        for agent, reward in (
            self.env.rewards.items() if self.in_trial and action is not None else ()
        ):
            self.earned[agent] += number(reward)

    def _compare(self, agent: Any, reward: Any) -> None:
        earned = self.earned.pop(agent, 0.0)
        if not math.isclose(number(reward), earned, rel_tol=1e-4, abs_tol=1e-6):
            self.miscount = self.miscount or (
                f"last() gives {agent!r} the reward {number(reward):g}, but `rewards` has given it"
                f" {earned:g} since its turn; in step, set self._cumulative_rewards[agent] = 0 and"
                " call self._clear_rewards() first, and call self._accumulate_rewards() last"
            )

    def _cut_off(self, seat: Seat) -> None:
        env, agent = self.env, seat.agent
        if agent != self.turn:
            seat.reward(env._cumulative_rewards.get(agent, 0))
        if env.terminations.get(agent, True):
            seat.show(TERMINATED, None)
        else:
            seat.show(TRUNCATED, env.observe(agent))


def agents_of(env: Any) -> list[Any]:
    agents = list(getattr(env, "possible_agents", ()))
    if not 0 < len(agents) <= MOST_AGENTS or len(set(map(str, agents))) < len(agents):
        raise Fault(
            f"its possible_agents must name each agent that can appear once, and at most"
            f" {MOST_AGENTS:,}, but they are {agents!r:.200}"
        )
    return agents


def observation_of(observations: Any, agent: Any) -> Any:
    try:
        return observations[agent]
    except (LookupError, TypeError):
        raise Fault(
            f"there is no observation for {agent!r}, which goes on or was cut off"
        ) from None


def find_state_space(env: Any) -> Any:
    try:
        state = env.state()
    except NotImplementedError:
        return None
    except AttributeError as error:
        if "'metadata'" not in str(error):
            raise
        return None  # PettingZoo's own method wants that for its NotImplementedError.
    except TypeError:
        if callable(env.unwrapped.state):
            raise
        return None  # It keeps something else under that name.
    space = getattr(env, "state_space", None)
    if not isinstance(space, spaces.Space):
        values = np.asarray(state) if isinstance(state, (np.ndarray, list, tuple)) else np.array([])
        if not values.size or values.dtype.kind not in "biuf":
            return None
        space = spaces.Box(-np.inf, np.inf, values.shape, np.float32)
    describe(space, "state()", "Wrapper")  # Names a bad one.
    return space if 0 < width(space) <= MOST_STATE_VALUES else None

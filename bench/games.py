"""Games and opponents for the suites in self_play.py."""

import functools
import itertools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

Board = tuple[int, ...]  # 1 for the player who is to move, -1 for the other, and 0.


class KuhnPoker(AECEnv):  # type: ignore[misc]
    """Each antes 1 and gets one of three cards. Action 0 checks or folds, and 1 bets or calls."""

    HISTORIES = ("", "0", "1", "01")
    possible_agents = ("first", "second")

    def observation_space(self, agent: str) -> Any:
        return spaces.MultiDiscrete([3, len(self.HISTORIES)])

    def action_space(self, agent: str) -> Any:
        return spaces.Discrete(2)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.agents = list(self.possible_agents)
        self.cards = dict(zip(self.agents, random.Random(seed).sample(range(3), 2), strict=True))
        self.history, self.agent_selection = "", "first"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> Any:
        known = self.history in self.HISTORIES
        return np.array([self.cards[agent], self.HISTORIES.index(self.history) if known else 0])

    def step(self, action: int | None) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)  # type: ignore[no-any-return]
        self.history += str(action)
        self.agent_selection = self.possible_agents[len(self.history) % 2]
        if (won := self.payoff(self.history, *self.cards.values())) is not None:
            self.rewards = {"first": won, "second": -won}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    @staticmethod
    def payoff(history: str, first: int, second: int) -> int | None:
        """The first player's, if the hand is over."""
        higher = 1 if first > second else -1
        return {"00": higher, "11": 2 * higher, "011": 2 * higher, "10": 1, "010": -1}.get(history)


def exploitability(bets: Callable[[str, int, int], float]) -> float:
    """Half of NashConv. `bets` is the chance of action 1 by agent, card and history."""
    table = {
        (history, card): bets(KuhnPoker.possible_agents[len(history) % 2], card, number)
        for number, history in enumerate(KuhnPoker.HISTORIES)
        for card in range(3)
    }

    def best(seat: int, card: int, history: str, reach: dict[int, float]) -> float:
        """`reach` is the chance of each of the other's cards, and of getting here with it."""
        if history not in KuhnPoker.HISTORIES:
            hands = {other: (other, card) if seat else (card, other) for other in reach}
            won = sum(reach[k] * (KuhnPoker.payoff(history, *hands[k]) or 0) for k in reach)
            return -won if seat else won
        if len(history) % 2 == seat:
            return max(best(seat, card, history + action, reach) for action in "01")
        betting = {other: chance * table[history, other] for other, chance in reach.items()}
        passing = {other: reach[other] - betting[other] for other in reach}
        return best(seat, card, history + "1", betting) + best(seat, card, history + "0", passing)

    deals = itertools.product(range(2), range(3))
    return sum(best(s, c, "", {k: 1 / 6 for k in range(3) if k != c}) for s, c in deals) / 2


LINES = [
    *(range(i, i + 3) for i in (0, 3, 6)),
    *(range(i, 9, 3) for i in range(3)),
    (0, 4, 8),
    (2, 4, 6),
]


def after(board: Board, square: int) -> Board:
    """As the next player sees it."""
    return tuple(-1 if i == square else -mark for i, mark in enumerate(board))


def is_lost(board: Board) -> bool:
    return any(all(board[i] == -1 for i in line) for line in LINES)


def free(board: Board) -> list[int]:
    return [] if is_lost(board) else [i for i, mark in enumerate(board) if not mark]


@functools.cache
def worth(board: Board) -> int:
    """Of tic-tac-toe under perfect play."""
    return max((-worth(after(board, i)) for i in free(board)), default=-is_lost(board))


def lost_lines(policy: Any, agent: str) -> int:
    """How many lines of perfect play beat the greedy policy at tic-tac-toe."""

    @functools.cache
    def lines(board: Board, own_turn: bool) -> int:
        if not free(board):
            return own_turn and is_lost(board)
        if not own_turn:
            perfect = [i for i in free(board) if -worth(after(board, i)) == worth(board)]
            return sum(lines(after(board, i), True) for i in perfect)
        grid = np.reshape(board, (3, 3))
        seen = {
            "observation": np.stack([grid == 1, grid == -1], 2),
            "action_mask": grid.ravel() == 0,
        }
        return lines(after(board, policy(seen, agent=agent)), False)

    return lines((0,) * 9, agent == "player_1")


def look_ahead(observation: dict[str, Any]) -> int:
    """Connect four by a search of depth 2, which breaks ties at random."""
    own, other = (
        sum(1 << int(7 * column + 5 - row) for row, column in np.argwhere(plane))
        for plane in np.moveaxis(observation["observation"], 2, 0)
    )

    def moves(taken: int) -> dict[int, int]:
        return {
            c: (taken + (1 << 7 * c)) & 63 << 7 * c for c in range(7) if not taken >> 7 * c + 5 & 1
        }

    def wins(stones: int) -> bool:
        return any(stones & stones >> d & stones >> 2 * d & stones >> 3 * d for d in (1, 6, 7, 8))

    def value(stone: int) -> int:
        answers = moves(own | other | stone).values()
        return 1 if wins(own | stone) else -any(wins(other | answer) for answer in answers)

    values = {column: value(stone) for column, stone in moves(own | other).items()}
    return random.choice([c for c in values if values[c] == max(values.values())])

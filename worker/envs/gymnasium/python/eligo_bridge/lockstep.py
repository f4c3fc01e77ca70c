"""A batch that is one VectorEnv, in any of its reset modes (docs/batched.md)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from eligo_bridge import arrays, making, masks, signs, vectors
from eligo_bridge.actions import stack_reader
from eligo_bridge.batch import (
    BAD_STEP,
    GOES_ON,
    IDLE,
    RESET,
    TERMINATED,
    TRUNCATED,
    Batch,
    as_info,
    reset,
    word,
)
from eligo_bridge.faults import Fault
from eligo_bridge.precision import Precision
from eligo_bridge.seeding import seed_devices, seed_forks, seed_globals, seed_spaces
from eligo_bridge.spaces import describe_task
from eligo_bridge.stacks import FINAL_KEYS, Writer, has, info_of, row_of, shaped, stack_writer
from eligo_bridge.vectors import MODE_KEY, Mode

MOST_ROWS_NOTED = 16
IF_SAME_STEP = "if it resets in the step that ends an episode, that is SAME_STEP"


def write_and_note(write: Writer, precision: Precision, rows: Any, stack: Any, unread: Any) -> None:
    write(stack, unread)
    noted = [env for env in range(min(len(rows), MOST_ROWS_NOTED)) if env not in unread]
    precision.note(stack, rows, noted)


class Lockstep(Batch):
    """Few environments end in a step, so sets of their indexes are quicker than arrays of flags.

    An environment idles while it is `resetting`, in the step that NEXT_STEP takes for that, and
    while it is `waiting`. Unless the mode is DISABLED, one cannot be reset alone. So once eligo's
    own time limit has cut an episode off, each waits at its episode's end, until all do.
    """

    def make(self, seed: int, video: str) -> None:
        seed_globals(seed)
        seed_devices(seed)
        seed_forks(seed)
        with self.source.explained():
            env = self.env = vectors.make(self.spec, self.source.pickled, self.count)
        self.envs.append(env)
        self.mode = vectors.mode_of(env)
        self.keeps_previous = word(self.spec.get("final_observation", "exact")) == "previous"
        if self.keeps_previous and self.mode is not Mode.SAME_STEP:
            raise Fault(
                f"env.final_observation is previous, but in the reset mode {self.mode.name} a step"
                " returns the true last observation; remove that key"
            )
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.is_pool = isinstance(env, vectors.Pool)
        self.time_limit = (
            env.time_limit if self.is_pool else int(self.spec.get("max_episode_steps", 0))
        )
        describe_task(self.observation_space, self.action_space, False)  # Names a bad space.
        seed_spaces(env, seed)

    def attach(self, places: str) -> None:
        super().attach(places)
        self.all_rewards, self.all_endings = np.asarray(self.rewards), np.asarray(self.endings)
        self.after_reset = np.empty_like(self.observations)
        self.write = stack_writer(self.observation_space, self.observations)
        if self.in_trial:
            self.write = partial(write_and_note, self.write, self.precision, self.observations)
        self.write_after_reset = stack_writer(self.observation_space, self.after_reset)
        self.read_actions = stack_reader(self.action_space, self.choices, self.amounts)
        has_finals = self.mode is Mode.SAME_STEP and not self.keeps_previous
        is_wrapped = bool(making.layers(self.env))
        self.raw_ends = signs.RawEnds(self.observation_space, has_finals and is_wrapped)
        self.innermost = vectors.Innermost(self.env, self.raw_ends.note)
        self.ends_are_starts = signs.EndsAreStarts()
        # Outside NEXT_STEP, the RecordEpisodeStatistics of Gymnasium 1.2 miscounts.
        counts = self.mode is Mode.NEXT_STEP or not any(
            isinstance(layer, RecordEpisodeStatistics) for layer in making.layers(self.env)
        )
        self.totals = ["episode"] if counts else []
        self.info_keys = {*self.reductions, "is_success", *self.totals}
        read = {*self.info_keys, masks.KEY, "final_info"}
        self.fetched_keys = read | {f"_{key}" for key in (*read, *FINAL_KEYS)}

    def advance(self) -> None:
        if self.orders[0] == RESET:
            self._begin(self.seeds[0])
        else:
            self._step()

    def _begin(self, seed: int | None) -> None:
        if seed is not None:
            seed_devices(seed)
        observations, infos = reset(self.env, seed)
        self.send = arrays.sender(observations)
        observations, infos = self._fetch(observations, infos)
        self.resetting: set[int] = set()
        self.waiting: set[int] = set()
        self.just_done: set[int] = set()
        self.clock = 0
        self.began = np.zeros(self.count, np.int64)  # The clock at each episode's start.
        self.write(observations, ())
        self._take_masks((), observations, infos)

    def _step(self) -> None:
        observations, terminated, done, infos = self._take_step()
        same_step = self.mode is Mode.SAME_STEP
        if self.mode is not Mode.NEXT_STEP:
            self._check_first_steps(done)
        before = self._doubtful_ends(done, terminated)
        if same_step and done:
            self._keep_finals(infos, done - self.waiting, terminated)
        self.write(observations, () if same_step else terminated)
        self.clock += 1
        self.all_endings.fill(GOES_ON)
        idle = self.resetting | self.waiting
        for env in idle:
            self.rewards[env], self.endings[env], self.began[env] = 0, IDLE, self.clock
        if self.reductions:
            for env in set(range(self.count)) - idle:
                self.episodes[env].step(self._info(infos, env, env in done))

        cut = where(self.began == self.clock - self.time_limit) - done if self.time_limit else set()
        ended = (done | cut) - idle
        for env in ended:
            self.endings[env] = TERMINATED if env in terminated else TRUNCATED
            self.began[env] = self.clock
            self.episodes[env].end(self._info(infos, env, env in done))
            self.episodes[env].begin()
            was_reset = same_step and env in done
            if not was_reset:
                self.last_observations[env] = self.observations[env]
            if self.masked and env not in terminated:
                read = partial(self._last_mask, env, observations, infos, was_reset)
                self._keep_last_mask(env, read)

        if self.mode is Mode.DISABLED:
            self._take_masks(ended, observations, infos)
            if ended:
                self._reset_some(ended)
                self._check_ends(before, observations, infos)
            return
        raw = self.raw_ends
        if raw.possible and raw.holds(
            (ended & done) - terminated, self.observations, self.last_observations
        ):
            raise Fault(
                f'a wrapper changes its observations, but not info["{FINAL_KEYS[0]}"], which eligo'
                " bootstraps from; change that alike, or use the reset mode NEXT_STEP"
            )
        if before:
            self._check_ends(before, observations, infos)
        self.resetting = set() if same_step else done
        self._take_masks(self.resetting, observations, infos)
        if self.masked:
            self.masks[list(self.resetting)] = 1
        if cut or self.waiting:
            self.waiting |= ended
            if len(self.waiting) == self.count:
                self._begin(None)

    def _take_step(self) -> tuple[Any, set[int], set[int], Any]:
        """Keeps the rewards. Returns observations, who terminated, who is done, and infos."""
        result = self.env.step(self.send(self.read_actions()))
        try:
            observations, rewards, terminated, truncated, infos = result
        except (TypeError, ValueError):
            raise Fault(BAD_STEP) from None
        if type(infos) is not dict:
            if isinstance(infos, (list, tuple)):
                raise Fault("info must be one dict of arrays, not a list of dicts")
            infos = as_info(infos)
        shape = (self.count,)
        observations, infos = self._fetch(observations, infos)
        paid, terminated, truncated = arrays.to_host((rewards, terminated, truncated))
        self.all_rewards[...] = shaped(paid, shape, "the reward")
        terminated = where(shaped(terminated, shape, "terminated"))
        done = terminated | where(shaped(truncated, shape, "truncated"))
        if self.mode is not Mode.SAME_STEP and not infos.keys().isdisjoint(FINAL_KEYS):
            raise self._other_mode("info has a final observation")
        # A wrapper may well pay for every step, and EnvPool's mode is known.
        checked = not self.is_pool and self.innermost.gave(1, rewards)
        if checked and any(self.rewards[env] or env in done for env in self.resetting):
            raise self._other_mode(
                "the step after an episode's end, which must only reset, gave a reward or ended one"
            )
        return observations, terminated, done, infos

    def _fetch(self, observations: Any, infos: Any) -> tuple[Any, Any]:
        return arrays.to_host(observations), arrays.infos_to_host(infos, self.fetched_keys)

    def _other_mode(self, sign: str, advice: str = IF_SAME_STEP) -> Fault:
        return Fault(f'metadata["{MODE_KEY}"] is {self.mode.name}, but {sign}; {advice}')

    def _check_first_steps(self, done: set[int]) -> None:
        """Whether the step after an episode's end is a first step like any other."""
        after, self.just_done = self.just_done, done
        if self.clock == 0:
            self.pays = signs.OnlyAfterReset(self.count, np.count_nonzero(self.all_rewards))
            self.goes_on = signs.OnlyAfterReset(self.count, self.count - len(done))
        elif self.pays.possible and self.pays.holds([self.rewards[env] != 0 for env in after]):
            raise self._other_mode(
                "the step after an episode's end never pays, though the first after reset() does",
                "if that step only resets, the mode is NEXT_STEP",
            )
        elif self.goes_on.possible and self.goes_on.holds([env not in done for env in after]):
            raise self._other_mode(
                "once an episode has ended, every step ends one",
                'if it waits for reset(options={"reset_mask": …}), the mode is DISABLED',
            )

    def _doubtful_ends(self, done: set[int], terminated: set[int]) -> dict[int, Any]:
        """The observation before each truncating step, until one has shown its true last."""
        if self.mode is Mode.NEXT_STEP or self.keeps_previous or not self.ends_are_starts.possible:
            return {}
        return {env: self.observations[env].copy() for env in done - terminated - self.waiting}

    def _check_ends(self, before: dict[int, Any], observations: Any, infos: Any) -> None:
        final = next((infos[key] for key in FINAL_KEYS if key in infos), None)
        one_buffer = bool(before) and arrays.share_memory(arrays.to_host(final), observations)
        for env, earlier in before.items():
            last, first = self.last_observations[env], self.observations[env]
            if not self.ends_are_starts.holds(earlier, last, first, one_buffer):
                continue
            if self.mode is Mode.DISABLED:
                raise self._other_mode(
                    "a step that truncates an episode shows the next one's start"
                )
            raise Fault(
                f'info["{FINAL_KEYS[0]}"] is the first observation of the next episode, and not the'
                " last of the truncated one, which eligo bootstraps from; copy it before the reset"
                " overwrites it, or set env.final_observation: previous to do without"
            )

    def _info(self, infos: Any, env: int, done: bool) -> dict[str, Any]:
        """Of its step, and not of the reset that may have followed."""
        if not (done and has(infos, "final_info", env)):
            return info_of(infos, env, self.info_keys)
        final = infos["final_info"]
        own = info_of(final, env, self.info_keys) if isinstance(final, Mapping) else final[env]
        return {**info_of(infos, env, self.totals), **as_info(own)}

    def _keep_finals(self, infos: Any, done: set[int], terminated: set[int]) -> None:
        """Under SAME_STEP, while `observations` are still those from before the step."""
        if self.keeps_previous:
            rows = list(done)
            self.last_observations[rows] = self.observations[rows]
            return
        finals = {key: arrays.to_host(infos[key]) for key in FINAL_KEYS if key in infos}
        for env in done:
            key = next((key for key in finals if has(infos, key, env)), None)
            final = None if key is None else row_of(finals[key], env, self.observation_space)
            if final is None and env not in terminated:
                raise Fault(
                    f'its reset mode is SAME_STEP, and with no info["{FINAL_KEYS[0]}"] it hides the'
                    " last observation of a truncated episode, which eligo bootstraps from; put it"
                    " there, or set env.final_observation: previous to bootstrap from the one"
                    " before, or say NEXT_STEP if it resets a step later"
                )
            self._keep_last(env, final, env in terminated)

    def _last_mask(self, env: int, observations: Any, infos: Any, was_reset: bool) -> Any:
        if not was_reset:
            return row_of(arrays.to_host(self._read_mask(self.env, observations, infos)), env)
        if self.keeps_previous:
            return self.masks[env]
        finals = next(arrays.to_host(infos[key]) for key in FINAL_KEYS if has(infos, key, env))
        final = infos.get("final_info", {})
        info = info_of(final, env, [masks.KEY]) if isinstance(final, Mapping) else final[env]
        return self._read_mask(None, row_of(finals, env, self.observation_space), info)

    def _reset_some(self, chosen: set[int]) -> None:
        mask = np.zeros(self.count, bool)
        mask[list(chosen)] = True
        others = np.flatnonzero(~mask)
        given, infos = reset(self.env, None, options={"reset_mask": self.send(mask.copy())})
        observations, infos = self._fetch(given, infos)
        self.write_after_reset(observations, others)
        if self.innermost.gave(0, given) and not np.array_equal(
            self.after_reset[others], self.observations[others], equal_nan=True
        ):
            raise Fault(
                'its reset mode is DISABLED, but reset(options={"reset_mask": …}) changed the'
                " observations of environments outside that mask"
            )
        self.observations[mask] = self.after_reset[mask]
        self._take_masks(others, observations, infos)

    def _take_masks(self, left_out: Iterable[int], observations: Any, infos: Any) -> None:
        from_info = masks.SOURCES["info"]
        if not self.masked:
            if masks.KEY in infos and self.refuses_late_masks:
                raise masks.uneven(from_info)
            return
        chosen = np.ones(self.count, bool)
        chosen[list(left_out)] = False
        if not chosen.any():
            return
        stack = arrays.to_host(self._read_mask(self.env, observations, infos))
        if self.mask_source is from_info and not has(infos, masks.KEY, chosen):
            raise masks.uneven(from_info)
        if (
            isinstance(stack, np.ndarray)
            and stack.dtype != object
            and stack.size == self.masks.size
        ):
            assert self.mask_source
            rows = stack.reshape(self.masks.shape)[chosen]
            self.masks[chosen] = masks.as_flags(rows, self.mask_source.name)
            return
        for env in where(chosen):
            self.masks[env] = self.flatten_mask(row_of(stack, env))


def where(flags: Any) -> set[int]:
    return set(flags.nonzero()[0].tolist())

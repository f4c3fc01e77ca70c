"""A batch that is one VectorEnv, in any of its reset modes (docs/environments.md)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from eligo_bridge import masks, vectors
from eligo_bridge.actions import stack_reader
from eligo_bridge.batch import (
    BAD_STEP,
    IDLE,
    RESET,
    TERMINATED,
    TRUNCATED,
    Batch,
    as_info,
    reset,
    seed_globals,
    seed_spaces,
)
from eligo_bridge.faults import Fault
from eligo_bridge.spaces import describe_task
from eligo_bridge.stacks import has, info_of, row_of, shaped, stack_writer
from eligo_bridge.vectors import MODE_KEY, Mode

FINAL_KEYS = ("final_obs", "final_observation")  # Gymnasium's, and its earlier name.


class Lockstep(Batch):
    """Flags and counts here are arrays, with one for each environment.

    An environment idles while it is `resetting`, in the step that NEXT_STEP takes for that, and
    while it is `waiting`. Unless the mode is DISABLED, one cannot be reset alone. So once eligo's
    own time limit has cut an episode off, each waits at its episode's end, until all do.
    """

    def make(self, seed: int, video: str) -> None:
        seed_globals(seed)
        with self.source.explained():
            env = self.env = vectors.make(self.spec, self.source.pickled, self.count)
        self.envs.append(env)
        self.mode = vectors.mode_of(env)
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
        self.write_after_reset = stack_writer(self.observation_space, self.after_reset)
        self.read_actions = stack_reader(self.action_space, self.choices, self.amounts)
        self.nobody = np.zeros(self.count, bool)
        self.info_keys = {*self.reductions, "is_success", "episode"}
        # A wrapper may well change every reward or observation.
        self.is_bare = self.env is self.env.unwrapped and not self.is_pool

    def advance(self) -> None:
        if self.orders[0] == RESET:
            self._begin(self.seeds[0])
        else:
            self._step()

    def _begin(self, seed: int | None) -> None:
        observations, infos = reset(self.env, seed)
        self.resetting = self.waiting = self.nobody
        self.lengths = np.zeros(self.count, np.int64)
        self.write(observations, ~self.nobody)
        self._take_masks(~self.nobody, observations, infos)

    def _step(self) -> None:
        observations, rewards, terminated, truncated, infos = self._take_step()
        done = terminated | truncated
        idle = self.resetting | self.waiting
        self.lengths += ~idle
        cut = (self.lengths == self.time_limit) & ~done if self.time_limit else self.nobody
        ended = (done | cut) & ~idle
        self.all_rewards[...] = np.where(idle, 0, rewards)
        self.all_endings[...] = np.where(
            idle, IDLE, np.where(terminated, TERMINATED, ended * TRUNCATED)
        )
        self.write(observations, ~terminated | (self.mode is Mode.SAME_STEP))

        if self.reductions:
            for env in np.flatnonzero(~idle):
                self.episodes[env].step(self._info(infos, env, done[env]))
        for env in np.flatnonzero(ended):
            self.lengths[env] = 0
            self.episodes[env].end(self._info(infos, env, done[env]))
            self.episodes[env].begin()
            if self.mode is Mode.SAME_STEP and done[env]:
                self._keep_last(env, self._final(infos, env, terminated[env]), terminated[env])
            else:
                self.last_observations[env] = self.observations[env]

        if self.mode is Mode.DISABLED:
            self._take_masks(~ended, observations, infos)
            if ended.any():
                self._reset_some(ended)
            return
        if self.mode is Mode.NEXT_STEP:
            self.resetting = done
        if self.masked:
            self.masks[self.resetting] = 1
        self._take_masks(~self.resetting, observations, infos)
        if self.time_limit and (cut | self.waiting).any():
            self.waiting = self.waiting | ended
            if self.waiting.all():
                self._begin(None)

    def _take_step(self) -> tuple[Any, Any, Any, Any, Any]:
        result = self.env.step(self.read_actions())
        try:
            observations, rewards, terminated, truncated, infos = result
        except (TypeError, ValueError):
            raise Fault(BAD_STEP) from None
        if isinstance(infos, (list, tuple)):
            raise Fault("info must be one dict of arrays, not a list of dicts")
        infos, shape = as_info(infos), (self.count,)
        rewards = shaped(rewards, shape, "the reward")
        terminated = shaped(terminated, shape, "terminated").astype(bool)
        truncated = shaped(truncated, shape, "truncated").astype(bool)
        if self.mode is not Mode.SAME_STEP and not infos.keys().isdisjoint(FINAL_KEYS):
            raise self._other_mode("info has a final observation")
        if self.is_bare and (self.resetting & (terminated | truncated | (rewards != 0))).any():
            raise self._other_mode("the step after an episode's end gave a reward or ended one")
        return observations, rewards, terminated, truncated, infos

    def _other_mode(self, sign: str) -> Fault:
        return Fault(
            f'metadata["{MODE_KEY}"] is {self.mode.name}, but {sign}; if it resets in the step that'
            " ends an episode, that is SAME_STEP"
        )

    def _info(self, infos: Any, env: int, done: bool) -> dict[str, Any]:
        """Of its step, and not of the reset that may have followed."""
        if not (done and has(infos, "final_info", env)):
            return info_of(infos, env, self.info_keys)
        final = infos["final_info"]
        own = info_of(final, env, self.info_keys) if isinstance(final, Mapping) else final[env]
        return {**info_of(infos, env, ["episode"]), **as_info(own)}

    def _final(self, infos: Any, env: int, terminated: bool) -> Any:
        key = next((key for key in FINAL_KEYS if has(infos, key, env)), None)
        observation = None if key is None else row_of(infos[key], env, self.observation_space)
        if observation is None and not terminated:
            raise Fault(
                f'its reset mode is SAME_STEP, and with no info["{FINAL_KEYS[0]}"] it hides the'
                " last observation of a truncated episode, which eligo bootstraps from; put it"
                " there, or use the mode NEXT_STEP or DISABLED"
            )
        return observation

    def _reset_some(self, chosen: Any) -> None:
        observations, infos = reset(self.env, None, options={"reset_mask": chosen.copy()})
        self.write_after_reset(observations, chosen)
        others = self.after_reset[~chosen], self.observations[~chosen]
        if self.is_bare and not np.array_equal(*others, equal_nan=True):
            raise Fault(
                'its reset mode is DISABLED, but reset(options={"reset_mask": …}) changed the'
                " observations of environments outside that mask"
            )
        self.observations[chosen] = self.after_reset[chosen]
        self._take_masks(chosen, observations, infos)

    def _take_masks(self, chosen: Any, observations: Any, infos: Any) -> None:
        from_info = masks.SOURCES["info"]
        if not self.masked:
            if masks.KEY in infos and self.refuses_late_masks:
                raise masks.uneven(from_info)
        elif chosen.any():
            stack = self._read_mask(self.env, observations, infos)
            if self.mask_source is from_info and not has(infos, masks.KEY, chosen):
                raise masks.uneven(from_info)
            if (
                isinstance(stack, np.ndarray)
                and stack.dtype != object
                and stack.size == self.masks.size
            ):
                self.masks[chosen] = stack.reshape(self.masks.shape)[chosen] != 0
                return
            for env in np.flatnonzero(chosen):
                self.masks[env] = self.flatten_mask(row_of(stack, env))

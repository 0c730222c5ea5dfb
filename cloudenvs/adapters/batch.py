"""Steps all of an engine's environments at once, for the vector and SB3 adapters."""

from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from cloudenvs.adapters.base import EngineAdapter
from cloudenvs.engine.engine import ObservationArrays
from cloudenvs.engine.loops import ACTION_OUT_OF_RANGE
from cloudenvs.errors import InputError
from cloudenvs.jit import BoolArray, Float64Array, Int8Array
from cloudenvs.parallel import MAX_THREADS, get_thread_pool, split_range
from cloudenvs.validation import MAX_SEED, validate_int_range

_BOOL, _INT64 = np.dtype(np.bool_), np.dtype(np.int64)  # looked up once, not at every step

# The observations, the rewards, terminated, truncated, their union (None if no episode ended), the
# observations before any reset of a truncated episode, and what `info_terms` adds to the info. A named tuple
# would add a tenth to the step of a small batch.
type BatchStep = tuple[
    ObservationArrays, Float64Array, BoolArray, BoolArray, BoolArray | None, ObservationArrays, dict[str, Any]
]


class BatchAdapter(EngineAdapter):
    """Base of the adapters that take an array of actions."""

    def _configure_batch(self, threads: int, same_step: bool, max_episode_steps: int | None) -> None:
        engine, self._same_step = self.engine, same_step
        engine.is_batched = True
        self._own_range, *self._other_ranges = split_range(
            engine.num_envs, validate_int_range("threads", threads, 1, MAX_THREADS)
        )
        self._max_episode_steps = max_episode_steps
        if max_episode_steps is not None:
            validate_int_range("max_episode_steps", max_episode_steps, 1, MAX_SEED)
        self._has_step_extensions = engine.has_step_extensions or max_episode_steps is not None

    def action_masks(self) -> Int8Array:
        """Return a row per environment, with 1 for each valid action and 0 for the others."""
        return self.engine.compute_action_masks()

    def _step_batch(self, actions: Any) -> BatchStep:
        """Step every environment. The caller holds the engine's lock."""
        if self._has_step_extensions:
            return self._step_with_extensions(actions)
        arrays, rewards, terminated, terminated_count = self._run_step(actions, self._same_step)
        ended, truncated = terminated.copy() if terminated_count else None, np.zeros(len(rewards), _BOOL)
        return arrays, rewards, terminated, truncated, ended, arrays, {}

    def _step_with_extensions(self, actions: Any) -> BatchStep:
        """Apply the options that need each state before its reset. The compiled step stays free of them."""
        engine, limit = self.engine, self._max_episode_steps or MAX_SEED
        step_counts, done = engine.states.get_column("step_count"), engine.states.get_column("done")
        was_truncated = (step_counts >= limit) & ~done
        arrays, rewards, terminated, _ = self._run_step(actions, same_step=False)
        if was_truncated.any():  # with next-step autoreset, this step only resets them
            rewards[was_truncated], terminated[was_truncated] = 0.0, False
            arrays = engine.reset(None, was_truncated)
        info, truncated = engine.extend_step(rewards), step_counts >= limit
        ended, last_arrays = terminated | truncated, arrays
        if not ended.any():
            return arrays, rewards, terminated, truncated, None, arrays, info
        if self._same_step:
            arrays = engine.reset(None, ended)
            engine.extend_step(np.zeros(engine.num_envs))
        return arrays, rewards, terminated, truncated, ended, last_arrays, info

    def _reset_batch(self, *arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Call `Engine.reset`, and return the observations and their info."""
        engine = self.engine
        with engine.lock:
            observations, info = engine.build_observation(*engine.reset(*arguments))
            return observations, info | engine.extend_step(np.zeros(engine.num_envs))

    def _run_step(
        self, actions: Any, same_step: bool
    ) -> tuple[ObservationArrays, Float64Array, BoolArray, int]:
        engine = self.engine
        if not engine.has_started:
            engine.require_started()
        actions = np.asarray(actions)
        if actions.shape != (engine.num_envs,) or actions.dtype.kind not in "iu":
            given = f"{actions.dtype} of {actions.shape}"
            raise InputError(f"Actions must be integers of shape ({engine.num_envs},), not {given}.")
        arrays = engine.allocate_observations()
        rewards, terminated = np.empty(engine.num_envs), np.empty(engine.num_envs, _BOOL)
        step = engine.loops.step_batch
        # The copy is private, so no other thread can change an action once it has been checked.
        arguments = (same_step, actions.astype(_INT64), *arrays, rewards, terminated, engine.metrics)
        if self._other_ranges:
            pool = get_thread_pool(len(self._other_ranges))
            futures: list[Future[int]] = []
            try:
                futures += (
                    pool.submit(step, engine.states, *env_range, *arguments)
                    for env_range in self._other_ranges
                )
                terminated_count = step(engine.states, *self._own_range, *arguments)
                terminated_count += sum(future.result() for future in futures)
            except KeyboardInterrupt:
                wait(futures)  # no kernel may outlive the lock
                raise
        else:
            terminated_count = step(engine.states, *self._own_range, *arguments)
        if terminated_count <= ACTION_OUT_OF_RANGE:
            env = np.flatnonzero((actions < 0) | (actions >= engine.action_count))[0]
            raise InputError(
                f"Action {actions[env]} of environment {env} is outside 0 to {engine.action_count - 1}."
            )
        return arrays, rewards, terminated, terminated_count

    def _get_final_observation(self, env: int, truncated: BoolArray, last_arrays: ObservationArrays) -> Any:
        """Return the last observation of the episode that environment `env` has just ended."""
        if truncated[env]:
            return self.engine.build_observation(*(array[env].copy() for array in last_arrays))[0]
        return self.engine.build_terminal_observation()

"""Runs episodes of a batched policy side by side. An environment that finishes takes the next seed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from cloudenvs.adapters.batch import BatchAdapter
from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.engine.engine import Engine
from cloudenvs.errors import InputError, PolicyError, make_policy_error
from cloudenvs.jit import BoolArray, Float64Array, Int8Array, Int64Array
from cloudenvs.policies.batch_policies import BatchSelector
from cloudenvs.policies.observation_options import ObservationOptions, validate_episode_end

MAX_BATCH_SIZE = 512
MAX_BATCH_OBSERVATION_BYTES = 4 * 2**20  # a network's activations are many times larger
MAX_BATCH_STATE_BYTES = 256 * 2**20


def choose_batch_size(engine: Engine, has_wrappers: bool) -> int:
    """Return how many environments like the single one of `engine` to step at once.

    Args:
        engine: One environment.
        has_wrappers: Whether each environment gets its own engine, and so its own copy of the trace.
    """
    observation_bytes = sum(array.nbytes for array in engine.allocate_observations())
    state_bytes = engine.states.rows.nbytes + has_wrappers * engine.states.block.nbytes
    limits = MAX_BATCH_OBSERVATION_BYTES // observation_bytes, MAX_BATCH_STATE_BYTES // state_bytes
    return max(1, min(MAX_BATCH_SIZE, *limits))


class NativeBatch(BatchAdapter):
    """The environments of `engine`, stepped in one compiled call."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.size = engine, engine.num_envs
        self._configure_batch(threads=1, same_step=False, max_episode_steps=None)

    def start_episodes(self, rows: Int64Array, seeds: Int64Array) -> None:
        """Reset the environments `rows` with `seeds`."""
        all_seeds, reset_mask = np.full(self.size, None), np.zeros(self.size, np.bool_)
        all_seeds[rows], reset_mask[rows] = seeds, True
        self._arrays = self.engine.reset(list(all_seeds), None if reset_mask.all() else reset_mask)

    def get_observations(self) -> tuple[Any, Int8Array]:
        """Return the observations and the action masks of all environments."""
        return self.engine.build_observation(*self._arrays)[0], self._arrays[2]

    def step_rows(self, rows: Int64Array, actions: Any) -> BoolArray:
        """Apply `actions` to the environments `rows`, and return which of them finished their episode."""
        if actions.dtype.kind not in "iu" or actions.ndim > 1:
            raise InputError(
                f"It returned {actions.dtype} of shape {actions.shape}; expected integer actions."
            )
        all_actions = np.zeros(self.size, np.int64)
        all_actions[rows] = actions
        self._arrays, _, terminated, *_ = self._step_batch(all_actions)
        return terminated[rows]

    def get_metrics(self, rows: Int64Array) -> Float64Array:
        """Return the metrics of the episodes that the environments `rows` have just finished."""
        return self.engine.metrics[rows]


class WrappedBatch:
    """Single environments `envs`, each in the wrappers of `options`. Its methods are `NativeBatch`'s."""

    def __init__(self, envs: list[CloudEnv], options: ObservationOptions) -> None:
        self.envs, self.options, self.size = envs, options, len(envs)
        self._wrapped_envs: dict[int, Any] = {}
        self._observations: list[Any] = [None] * len(envs)

    def start_episodes(self, rows: Int64Array, seeds: Int64Array) -> None:
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            self._wrapped_envs[row] = self.options.wrap_env(self.envs[row])
            self._observations[row], _ = self._wrapped_envs[row].reset(seed=seed)

    def get_observations(self) -> tuple[Any, Int8Array]:
        space = self._wrapped_envs[0].observation_space
        output: Any = create_empty_array(space, self.size)
        observations = concatenate(space, self._observations, output)
        return observations, np.array([env.action_masks() for env in self.envs])

    def step_rows(self, rows: Int64Array, actions: Any) -> BoolArray:
        has_ended = np.zeros(len(rows), np.bool_)
        for index, (row, action) in enumerate(zip(rows.tolist(), actions, strict=True)):
            self._observations[row], _, terminated, truncated, _ = self._wrapped_envs[row].step(action)
            if terminated or truncated:
                validate_episode_end(self.envs[row])
                has_ended[index] = True
        return has_ended

    def get_metrics(self, rows: Int64Array) -> Float64Array:
        return np.array([self.envs[row].engine.metrics[0] for row in rows])


def run_batched_episodes(
    batch: NativeBatch | WrappedBatch,
    start_policy: Callable[[int], BatchSelector],
    seeds: Int64Array,
    label: str,
) -> Float64Array:
    """Run an episode for each seed, and return a row of metrics for each.

    Args:
        batch: At most as many environments as seeds.
        start_policy: Takes the batch size, and returns the policy's selector.
        seeds: The episodes' seeds.
        label: The policy's name in error messages.
    """
    rows = np.arange(batch.size)  # the environments that are running an episode
    episode_indices, started_count = rows.copy(), batch.size
    episode_starts = np.ones(batch.size, np.bool_)
    metrics: dict[int, Float64Array] = {}
    batch.start_episodes(rows, seeds[rows])
    try:
        select_actions = start_policy(batch.size)
        while len(rows):
            actions = np.asarray(select_actions(*batch.get_observations(), episode_starts, rows))
            if actions.shape[:1] != rows.shape:
                raise InputError(f"It returned shape {actions.shape} for {len(rows)} observations.")
            finished_rows = rows[batch.step_rows(rows, actions)]
            episode_starts = np.zeros(batch.size, np.bool_)
            if not len(finished_rows):
                continue
            metrics.update(
                zip(episode_indices[finished_rows].tolist(), batch.get_metrics(finished_rows), strict=True)
            )
            refilled_rows, idle_rows = np.split(finished_rows, [len(seeds) - started_count])
            rows = np.setdiff1d(rows, idle_rows, assume_unique=True)
            if len(refilled_rows):
                episode_indices[refilled_rows] = started_count + np.arange(len(refilled_rows))
                started_count += len(refilled_rows)
                episode_starts[refilled_rows] = True
                batch.start_episodes(refilled_rows, seeds[episode_indices[refilled_rows]])
    except (Exception, SystemExit) as error:
        running_seeds = seeds[episode_indices[rows]]
        failure = make_policy_error(label, int(running_seeds.min()), error)
        note = f" (It ran in a batch of {len(rows)} episodes, up to seed {running_seeds.max()}.)"
        raise PolicyError(f"{failure}{note * (len(rows) > 1)}") from error
    return np.array([metrics[index] for index in range(len(seeds))])

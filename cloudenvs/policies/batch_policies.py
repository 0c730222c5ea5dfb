"""Policies that decide for a batch of environments in one call."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from typing import Any, override

import numpy as np

from cloudenvs.errors import InputError
from cloudenvs.jit import BoolArray, Int8Array, Int64Array
from cloudenvs.policies.observation_options import Env

BATCH_MARKER = "is_batch_policy"  # the attribute that `batch_policy` sets

# Takes the observations, action masks and episode starts of all environments, and the indices of those that
# are running an episode. Returns an action for each of those indices.
type BatchSelector = Callable[[Any, Int8Array, BoolArray, Int64Array], Any]
# One wrapper's preprocessing. It takes a batch of observations, and which of them start an episode.
type Transform = Callable[[Any, BoolArray], Any]
type TransformFactory = Callable[[int], Transform]  # takes the batch size, and can be pickled


def batch_policy[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function of a batch of observations as a policy, so that `evaluate` runs many episodes at once.

    Args:
        function: Takes observations with a leading batch axis, and returns an integer action for each row.
            If it has a parameter `action_masks`, it gets the masks too. The batch size varies between calls,
            and an action must depend on its own row only.
    """
    if isinstance(function, type) or not callable(function):
        raise InputError(f"batch_policy takes a function of a batch of observations, not {function!r:.80}.")

    @wraps(function, updated=())
    def select_actions(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    select_actions.__name__ = getattr(function, "__name__", type(function).__name__)
    setattr(select_actions, BATCH_MARKER, True)
    return select_actions  # type: ignore[return-value]


def index_observations(observations: Any, index: Any) -> Any:
    """Apply `index` to the leading axis of each array in `observations`."""
    if isinstance(observations, dict):
        return {key: index_observations(value, index) for key, value in observations.items()}
    if isinstance(observations, tuple):
        return tuple(index_observations(value, index) for value in observations)
    return np.asarray(observations)[index]


def select_rows(observations: Any, rows: Int64Array, batch_size: int) -> Any:
    """Return `rows` of `observations`, without a copy if they are all `batch_size` rows."""
    return observations if len(rows) == batch_size else index_observations(observations, rows)


class BatchedPolicy(ABC):
    """A policy that takes batches. Replays and records, which run one episode, give it batches of one."""

    @abstractmethod
    def start_batch(self, env: Env, batch_size: int) -> BatchSelector:
        """Return a selector that holds the state of `batch_size` environments like `env`."""

    def start_episode(self, env: Env) -> Callable[[Any], Any]:
        """Return a function from observation to action, which holds the state of one episode of `env`."""
        select_actions, get_mask = self.start_batch(env, 1), env.unwrapped.action_masks  # type: ignore[attr-defined]
        episode_starts = np.array([True])

        def select_action(observation: Any) -> Any:
            nonlocal episode_starts
            batch = index_observations(observation, np.newaxis)
            (action,) = select_actions(batch, get_mask()[np.newaxis], episode_starts, np.array([0]))
            episode_starts = np.array([False])
            return action

        return select_action


@dataclass(frozen=True)
class BatchFunction(BatchedPolicy):
    """A `function` from `batch_policy`."""

    function: Callable[..., Any]

    @override
    def start_batch(self, env: Env, batch_size: int) -> BatchSelector:
        takes_masks = "action_masks" in signature(self.function).parameters

        def select_actions(observations: Any, masks: Int8Array, _: BoolArray, rows: Int64Array) -> Any:
            arguments = {"action_masks": masks[rows]} if takes_masks else {}
            return self.function(select_rows(observations, rows, batch_size), **arguments)

        return select_actions

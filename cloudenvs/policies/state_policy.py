"""`@state_policy`: policies that read the whole observable state of the cluster."""

from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError

type StateFunction = Callable[[Any, NDArray[np.int8]], int]


class StatePolicy:
    """What `state_policy` returns for `function`."""

    def __init__(self, function: StateFunction) -> None:
        self.function, self.__name__ = function, getattr(function, "__name__", type(function).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        # The decorator has taken the function's name in its module, so pickle cannot import the function.
        return _restore_state_policy, (cloudpickle.dumps(self.function),)

    def __call__(self, state: Any, action_mask: NDArray[np.int8] | None = None) -> int:
        """Return the function's action for a cluster `state` and its `action_mask`."""
        if action_mask is None:
            raise InputError(
                f"{self.__name__} is a state policy. Call it with get_cluster_state() and the action mask."
            )
        return self.function(state, action_mask)

    def start_episode(self, env: Any) -> Callable[[Any], int]:
        """Reset the function, and return the policy's step function for `env`."""
        if hasattr(self.function, "reset"):
            self.function.reset()
        adapter = env.unwrapped
        return lambda _: self.function(adapter.get_cluster_state(), adapter.action_masks())


def _restore_state_policy(payload: bytes) -> StatePolicy:
    return StatePolicy(cloudpickle.loads(payload))


def state_policy(function: StateFunction) -> StatePolicy:
    """Make a policy of a Python function that reads the cluster state. `evaluate` and `bench` accept it.

    Args:
        function: Takes the result of `get_cluster_state()` and the action mask, and returns an action. If
            it has a `reset` method, that is called before each episode.
    """
    if not callable(function) or isinstance(function, type):
        raise InputError(f"state_policy takes a function of (state, action_mask), not {function!r:.80}.")
    return StatePolicy(function)

"""The arguments `observation=` and `wrappers=`, which determine what a Python policy observes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.errors import InputError, make_unknown_choice_error

type Env = gymnasium.Env[Any, Any]
type Wrapper = Callable[[Any], Env]


@dataclass(frozen=True)
class ObservationOptions:
    """The `observation` format, or None to infer it, and the Gymnasium `wrappers`, innermost first."""

    observation: str | None = None
    wrappers: Sequence[Wrapper] = ()

    def __post_init__(self) -> None:
        if self.observation not in (None, "dict", "flat"):
            raise make_unknown_choice_error("observation", self.observation, ("dict", "flat"))
        if not isinstance(self.wrappers, list | tuple):
            raise InputError(
                "wrappers must be a list of Gymnasium wrapper classes or of functions of an environment, "
                f"not {self.wrappers!r:.80}."
            )
        for index, wrapper in enumerate(self.wrappers):
            target = getattr(wrapper, "func", wrapper)  # of a functools.partial
            is_vector_wrapper = (
                isinstance(target, type)
                and hasattr(target, "step")
                and (not issubclass(target, gymnasium.Env))
            )
            if is_vector_wrapper or not callable(wrapper):
                raise InputError(
                    f"wrappers[{index}] is {wrapper!r:.120}; expected a wrapper class for a single "
                    "environment, as in gymnasium.wrappers, or a function of an environment."
                )

    def wrap_env(self, env: CloudEnv) -> Env:
        """Return `env` in new wrappers. Each episode gets its own, so that none depends on an earlier one."""
        wrapped: Env = env
        for index, wrapper in enumerate(self.wrappers):
            name = f"wrappers[{index}] ({getattr(wrapper, '__name__', type(wrapper).__name__)})"
            try:
                wrapped = wrapper(wrapped)
            except Exception as error:
                raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
            if not isinstance(wrapped, gymnasium.Env) or wrapped.unwrapped is not env:
                raise InputError(f"{name} returned {wrapped!r:.80}; expected a wrapper of its argument.")
        return wrapped


def validate_episode_end(env: CloudEnv) -> None:
    """Raise `InputError` if a wrapper has reported the end of an episode that is still running in `env`."""
    state: Any = env.engine.states
    if not state.done:
        raise InputError("One of wrappers ended the episode early, so it has no cost. Remove that wrapper.")

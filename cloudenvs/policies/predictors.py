"""Calls a model's `predict` as SB3's `evaluate_policy` does."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from gymnasium import spaces

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.errors import PolicyError
from cloudenvs.jit import BoolArray, Int8Array, Int64Array
from cloudenvs.policies.batch_policies import BatchedPolicy, BatchSelector, TransformFactory, select_rows
from cloudenvs.policies.observation_options import Env, ObservationOptions
lazy from cloudenvs.policies.sb3_wrappers import read_preprocessing, strip_training_state

_SB3_ALGORITHM_MODULE, _SB3_POLICY_MODULE = (
    "stable_baselines3.common.base_class",
    "stable_baselines3.common.policies",
)


@dataclass(frozen=True)
class Predictor:
    """A `model` whose `predict` takes one observation from `observation_space`."""

    model: Any
    observation_space: spaces.Space[Any] | None

    def infer_observation(self, create_env: Callable[[str], CloudEnv]) -> str:
        """Return "dict" or "flat", as the model requires. `create_env` takes either."""
        is_box = isinstance(self.observation_space, spaces.Box)
        return "flat" if is_box and not self._needs_flattening(create_env("dict")) else "dict"

    def start_episode(self, env: Env) -> Callable[[Any], Any]:
        """Return a function from observation to action, which holds the state of one episode of `env`."""
        predict, needs_flattening = self._bind_predict(), self._needs_flattening(env)
        state, is_episode_start = None, True

        def select_action(observation: Any) -> Any:
            nonlocal state, is_episode_start
            if needs_flattening:
                observation = spaces.flatten(env.observation_space, observation)
            get_mask = env.unwrapped.action_masks  # type: ignore[attr-defined]
            action, state = predict(observation, state, np.array([is_episode_start]), get_mask)
            is_episode_start = False
            return action

        return select_action

    def _bind_predict(self) -> Callable[..., tuple[Any, Any]]:
        """Return a function that calls `predict` with the optional arguments that the model takes."""
        parameters = inspect.signature(self.model.predict).parameters
        has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

        def predict(observation: Any, state: Any, starts: BoolArray, get_masks: Callable[[], Any]) -> Any:
            recurrent = {"state": state, "episode_start": starts}
            arguments = {name: value for name, value in recurrent.items() if has_kwargs or name in parameters}
            if "action_masks" in parameters:
                arguments["action_masks"] = get_masks()
            return self.model.predict(observation, deterministic=True, **arguments)

        return predict

    def _needs_flattening(self, env: Env) -> bool:
        """Return whether the model's input is that of `FlattenObservation`, which includes the mask."""
        space = env.observation_space
        return isinstance(space, spaces.Dict) and self.observation_space == spaces.flatten_space(space)


@dataclass(frozen=True)
class SB3Predictor(BatchedPolicy, Predictor):
    """An SB3 algorithm or policy, and the `transforms` from `observation_space` to its input."""

    transforms: Sequence[TransformFactory] = ()

    def __getstate__(self) -> dict[str, Any]:
        is_algorithm = _has_base_in(self.model, _SB3_ALGORITHM_MODULE)
        return vars(self) | {"model": strip_training_state(self.model) if is_algorithm else self.model}

    def validate_env(self, label: str, env: Env) -> None:
        """Raise `PolicyError` unless the model `label` was trained on observations like those of `env`."""
        given: Any = spaces.flatten_space(env.observation_space)
        trained: Any = spaces.flatten_space(self.observation_space or env.observation_space)
        advice = "Pass the config, observation= and wrappers= that it was trained with."
        policy = getattr(self.model, "policy", self.model)
        is_resizable = getattr(policy, "accepts_any_action_count", False) and not self.transforms
        if given.shape != trained.shape and not is_resizable:
            raise PolicyError(
                f"Model {label!r} takes observations of {trained.shape[0]} values, "
                f"not {given.shape[0]}. {advice}"
            )
        # Gymnasium's rescaling wrappers change the bounds, and a saved model has no other record of them.
        if given.high.max() != trained.high.max() and _has_base_in(self.model, _SB3_ALGORITHM_MODULE):
            raise PolicyError(
                f"Model {label!r} has observations bounded by {trained.high.max():g}; "
                f"expected {given.high.max():g}. {advice}"
            )

    @override
    def start_batch(self, env: Env, batch_size: int) -> BatchSelector:
        predict, transforms = self._bind_predict(), [create(batch_size) for create in self.transforms]
        flattened_keys = list(env.observation_space) if self._needs_flattening(env) else []  # type: ignore[call-overload]
        state = None

        def select_actions(observations: Any, masks: Int8Array, starts: BoolArray, rows: Int64Array) -> Any:
            nonlocal state
            if flattened_keys:
                observations = np.hstack(
                    [observations[key].reshape(batch_size, -1) for key in flattened_keys]
                )
            for transform in transforms:
                observations = transform(observations, starts)
            if state is not None:  # a recurrent state has a row for every environment
                actions, state = predict(observations, state, starts, lambda: masks)
                return actions[rows]
            running = select_rows(observations, rows, batch_size)
            actions, state = predict(running, None, starts[rows], lambda: masks[rows])
            return actions

        return select_actions


def create_predictor(label: str, model: Any, options: ObservationOptions) -> Predictor:
    """Wrap `model`, with the preprocessing of its SB3 environment.

    Args:
        label: The model's name in errors.
        model: An object with `predict`.
        options: If it has wrappers, they stand for those below the model's `VecEnv`.
    """
    if _has_base_in(model, _SB3_ALGORITHM_MODULE):
        return SB3Predictor(model, *read_preprocessing(label, model, bool(options.wrappers)))
    predictor_class = SB3Predictor if _has_base_in(model, _SB3_POLICY_MODULE) else Predictor
    return predictor_class(model, getattr(model, "observation_space", None))


def _has_base_in(model: Any, module: str) -> bool:
    # Not isinstance: importing SB3 is slow, and it may not be installed.
    return any(base.__module__ == module for base in type(model).__mro__)

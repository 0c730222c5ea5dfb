"""Reproduces the observation preprocessing of an SB3 model's environment, for any batch of environments."""

import copy
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from cloudenvs.errors import InputError
from cloudenvs.jit import BoolArray
from cloudenvs.policies.batch_policies import Transform, TransformFactory

_PASS_THROUGH_VEC_WRAPPERS = (vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)
_SUPPORTED_GYM_WRAPPERS = (
    Monitor,
    wrappers.FlattenObservation,  # recognized later by its observation space, which a saved model retains
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.TimeLimit,
)
# They are large or cannot be unpickled, and `predict` does not use them.
_TRAINING_ATTRIBUTES = ("env", "_vec_normalize_env", "rollout_buffer", "replay_buffer", "_logger")


def _create_normalizer(payload: bytes, batch_size: int) -> Transform:
    statistics = cloudpickle.loads(payload)  # a frozen copy of a VecNormalize, without its environment
    return lambda observations, _: statistics.normalize_obs(observations)


def _create_key_extractor(key: str, batch_size: int) -> Transform:
    return lambda observations, _: observations[key]


def _create_frame_stack(frame_count: int, space: Any, channels_order: Any, batch_size: int) -> Transform:
    stack = vec_env.StackedObservations(batch_size, frame_count, space, channels_order)

    def stack_frames(observations: Any, episode_starts: BoolArray) -> Any:
        for inner in getattr(stack, "sub_stacked_observations", {None: stack}).values():
            inner.stacked_obs[episode_starts] = 0
        return stack.update(observations, np.zeros(batch_size, np.bool_), [{}] * batch_size)[0]

    return stack_frames


def read_preprocessing(
    label: str, model: Any, has_wrappers: bool
) -> tuple[spaces.Space[Any], list[TransformFactory]]:
    """Return the observation space below the VecEnv wrappers of `model`, and their transforms.

    The innermost transform comes first. `label` names the model in errors. With `has_wrappers`, the user
    supplies the Gymnasium wrappers, so those of the model are not checked.

    Raises:
        InputError: If a wrapper cannot be reproduced, or the model's `VecNormalize` is missing.
    """
    env = model.get_env()
    # `save` omits the environment. An on-policy model stores `_last_original_obs` only behind VecNormalize.
    used_vec_normalize = isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None
    if used_vec_normalize and model.get_vec_normalize_env() is None:
        raise InputError(
            f"Model {label!r} was trained behind VecNormalize, whose statistics model.save does not store. "
            "Attach them with model.set_env(VecNormalize.load(path, env)). If only rewards were normalized, "
            "pass model.policy."
        )
    if env is None:
        return model.observation_space, []
    transforms: list[TransformFactory] = []
    while isinstance(env, vec_env.VecEnvWrapper):
        if not any(
            _is_unmodified_instance(env, wrapper_class) for wrapper_class in _PASS_THROUGH_VEC_WRAPPERS
        ):
            transforms.insert(0, _create_transform(label, env))
        env = env.venv
    if not has_wrappers:
        _validate_gym_wrappers(label, env)
    return env.observation_space, transforms


def strip_training_state(model: Any) -> Any:
    """Return a shallow copy of `model` that can predict and can be pickled."""
    stripped = copy.copy(model)
    vars(stripped).update(dict.fromkeys(_TRAINING_ATTRIBUTES))
    return stripped


def _is_unmodified_instance(wrapper: Any, wrapper_class: type[Any]) -> bool:
    return isinstance(wrapper, wrapper_class) and all(
        getattr(type(wrapper), name) is getattr(wrapper_class, name)
        for name in ("reset", "step", "step_async", "step_wait")
    )


def _create_transform(label: str, wrapper: Any) -> TransformFactory:
    if _is_unmodified_instance(wrapper, vec_env.VecNormalize):
        return partial(_create_normalizer, cloudpickle.dumps(wrapper))
    if _is_unmodified_instance(wrapper, vec_env.VecExtractDictObs):
        return partial(_create_key_extractor, wrapper.key)
    if _is_unmodified_instance(wrapper, vec_env.VecFrameStack):
        stack = wrapper.stacked_obs
        return partial(
            _create_frame_stack, stack.n_stack, stack.observation_space, _get_channels_order(stack)
        )
    raise _make_unsupported_wrapper_error(label, type(wrapper))


def _get_channels_order(stack: vec_env.StackedObservations[Any]) -> Any:
    if isinstance(stack.observation_space, spaces.Dict):
        return {key: _get_channels_order(inner) for key, inner in stack.sub_stacked_observations.items()}
    return "first" if stack.channels_first else "last"


def _validate_gym_wrappers(label: str, env: vec_env.VecEnv) -> None:
    if isinstance(env, vec_env.DummyVecEnv):
        wrapper = env.envs[0]
        while isinstance(wrapper, gymnasium.Wrapper):
            # A wrapper that transforms observations has to override both `reset` and `step`.
            wrapper_class, base = type(wrapper), gymnasium.Wrapper
            overrides_both = wrapper_class.reset is not base.reset and wrapper_class.step is not base.step
            is_transform = overrides_both or isinstance(wrapper, gymnasium.ActionWrapper)
            if is_transform and not isinstance(wrapper, _SUPPORTED_GYM_WRAPPERS):
                raise _make_unsupported_wrapper_error(label, wrapper_class)
            wrapper = wrapper.env
    elif isinstance(env, vec_env.SubprocVecEnv) and not env.closed:
        is_flattened = env.env_is_wrapped(wrappers.FlattenObservation, 0)[0]
        if env.env_is_wrapped(gymnasium.ObservationWrapper, 0)[0] and not is_flattened:
            raise _make_unsupported_wrapper_error(label, gymnasium.ObservationWrapper)
        if env.env_is_wrapped(gymnasium.ActionWrapper, 0)[0]:
            raise _make_unsupported_wrapper_error(label, gymnasium.ActionWrapper)


def _make_unsupported_wrapper_error(label: str, wrapper_class: type) -> InputError:
    return InputError(
        f"The environment of model {label!r} has the wrapper {wrapper_class.__name__}, which evaluate cannot "
        "reproduce by itself. Pass a Gymnasium wrapper in wrappers=. For a VecEnv wrapper, pass a function "
        "that does the same around model.predict, or call model.set_env with an environment that lacks it."
    )

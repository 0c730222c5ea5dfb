"""The native `gymnasium.vector.VectorEnv` adapter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from cloudenvs.adapters.base import create_engine, validate_reset_options
from cloudenvs.adapters.batch import BatchAdapter
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import ObservationArrays
from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.jit import BoolArray, Float64Array
from cloudenvs.validation import MAX_SEED, validate_int_range

_AUTORESET_MODES = {
    spelling: mode
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    for spelling in (mode, mode.value)
}


class CloudVectorEnv(BatchAdapter, VectorEnv[Any, Any, Any]):
    """Many environments, stepped and reset inside one compiled call. `gymnasium.make_vec` builds it.

    Args:
        env_id: The environment's name or Gymnasium id.
        num_envs: The size of the batch.
        threads: How many threads share each step. Results do not depend on it.
        autoreset_mode: "NextStep" or "SameStep".
        render_mode: "rgb_array", "ansi" or None.
        max_episode_steps: Truncates episodes after this many steps.
        **settings: As for `CloudEnv`.
    """

    def __init__(
        self,
        env_id: str | EnvDefinition,
        num_envs: int = 1,
        threads: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        if autoreset_mode not in _AUTORESET_MODES:
            raise make_unknown_choice_error("autoreset mode", autoreset_mode, ("NextStep", "SameStep"))
        mode = _AUTORESET_MODES[autoreset_mode]
        self._attach_engine(create_engine(env_id, num_envs, **settings), render_mode)
        self._configure_batch(threads, mode is AutoresetMode.SAME_STEP, max_episode_steps)
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        self.num_envs = self.engine.num_envs
        self.single_action_space = self.engine.build_action_space()
        self.single_observation_space = self.engine.build_observation_space()
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, and return the observations and info.

        Args:
            seed: Environment i gets `seed + i`, or entry i of a list.
            options: "reset_mask" selects the environments to reset. "variant" selects a variant by its
                index, or one per environment, for these episodes.
        """
        validate_reset_options(options, ("reset_mask", "variant"))
        options = options or {}
        reset_mask = options.get("reset_mask")
        if reset_mask is not None:
            reset_mask = np.asarray(reset_mask)
            if reset_mask.shape != (self.num_envs,) or reset_mask.dtype != np.bool_:
                raise InputError(f"reset_mask must be a bool array of shape ({self.num_envs},).")
        observations, info = self._reset_batch(self._expand_seeds(seed), reset_mask, options.get("variant"))
        if isinstance(seed, int):
            super().reset(seed=seed)
        return observations, self._add_info_masks(info)

    def _expand_seeds(self, seed: Any) -> Sequence[int | None] | None:
        if seed is None:
            return None
        if np.ndim(seed) == 0:
            first = validate_int_range("seed", seed, 0, MAX_SEED)
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise InputError(f"Got {len(seed)} seeds for {self.num_envs} environments.")
        return list(seed)

    def step(self, actions: Any) -> tuple[Any, Float64Array, BoolArray, BoolArray, dict[str, Any]]:
        """Return the observations, rewards, terminated, truncated and info.

        Args:
            actions: An integer per environment.
        """
        with self.engine.lock:
            arrays, rewards, terminated, truncated, ended, last_arrays, term_info = self._step_batch(actions)
            observations, info = self.engine.build_observation(*arrays)
            if info or term_info:
                info = self._add_info_masks(info | term_info)
            if ended is not None:
                # With `info_terms`, the metrics are in the info already.
                end_info = self._add_info_masks(term_info) if term_info else {}
                if not term_info and terminated.any():
                    end_info = self._build_metrics_info(terminated.copy())
                if self._same_step:
                    end_info = self._build_final_info(end_info, ended, truncated, last_arrays)
                info |= end_info
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        """Return a frame per environment, or None without a render mode."""
        return tuple(self._render_frame(env) for env in range(self.num_envs)) if self.render_mode else None

    def _add_info_masks(self, info: dict[str, Any]) -> dict[str, Any]:
        """Mark every key as present in every environment, as Gymnasium's vector info requires."""
        values = {
            key: self._add_info_masks(value) if type(value) is dict else value for key, value in info.items()
        }
        return values | {f"_{key}": np.ones(self.num_envs, np.bool_) for key in info}

    def _build_metrics_info(self, terminated: BoolArray) -> dict[str, Any]:
        names = self.engine.metric_names
        envs = terminated.nonzero()[0]
        columns = np.zeros((len(names), self.num_envs))
        columns[:, envs] = self.engine.metrics[envs].T
        metrics = dict(zip(names, columns, strict=True)) | {f"_{name}": terminated for name in names}
        return {"metrics": metrics, "_metrics": terminated}

    def _build_final_info(
        self, info: dict[str, Any], ended: BoolArray, truncated: BoolArray, last_arrays: ObservationArrays
    ) -> dict[str, Any]:
        observations = np.full(self.num_envs, None, object)
        for env in ended.nonzero()[0].tolist():
            observations[env] = self._get_final_observation(env, truncated, last_arrays)
        if self.engine.is_flat:
            masks = last_arrays[2] * truncated[:, None]
            masks[ended & ~truncated, 0] = 1
            info |= {"action_mask": masks, "_action_mask": ended}
        return {"final_obs": observations, "_final_obs": ended, "final_info": info, "_final_info": ended}

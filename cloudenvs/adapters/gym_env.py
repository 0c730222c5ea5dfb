"""The `gymnasium.Env` adapter."""

from operator import index
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from cloudenvs.adapters.base import (
    RENDER_METADATA,
    EngineAdapter,
    create_engine,
    get_env_info,
    validate_reset_options,
)
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import FLOAT32, INT8, Engine
from cloudenvs.engine.snapshot import Snapshot
from cloudenvs.errors import InputError
from cloudenvs.jit import Int8Array


class CloudEnv(EngineAdapter, gymnasium.Env[Any, Any]):
    """One environment. `gymnasium.make` passes its keyword arguments here.

    Args:
        env_id: The environment's name or Gymnasium id.
        render_mode: "rgb_array", "ansi" or None.
        **settings: `scenario` (a named config), `trace` (a workload from `load_trace`), `observation` ("dict"
            or "flat"), `reward_weights` (`{term: weight}`, which leaves `cost` unchanged), `variants` (dicts
            of config keys, `scenario` and `trace`, of which each episode draws one), `reward_baseline` (a
            policy whose cost on the same seed is added to the rewards), `info_terms` (adds `reward_terms` and
            `elapsed_s` to every info), and any config key on the environment's page.
    """

    metadata = RENDER_METADATA

    def __init__(
        self, env_id: str | EnvDefinition | Engine, render_mode: str | None = None, **settings: Any
    ) -> None:
        engine = env_id if isinstance(env_id, Engine) else create_engine(env_id, 1, **settings)
        self._attach_engine(engine, render_mode)
        self.action_space = engine.build_action_space()
        self.observation_space = engine.build_observation_space()
        self._has_step_extensions = engine.has_step_extensions
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return its first observation and info.

        Args:
            seed: Fixes the workload, hardware and failures. None derives a training seed from the last one.
            options: "variant" selects a variant by its index, for this episode.
        """
        validate_reset_options(options, ("variant",))
        engine = self.engine
        with engine.lock:
            candidates, context, masks = engine.reset([seed], None, (options or {}).get("variant"))
            observation, info = engine.build_observation(candidates[0], context[0], masks[0])
            self._is_running = True
            if self._has_step_extensions:
                info |= get_env_info(engine.extend_step(np.zeros(1)), 0)
        super().reset(seed=None if seed is None else int(seed))
        return observation, info

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the observation, reward, terminated, truncated and info. The last info has "metrics".

        Args:
            action: An index into the candidates. A masked one is replaced by a random valid one.
        """
        engine = self.engine
        if type(action) is not int:
            action = _convert_action(action)
        if not 0 <= action < engine.action_count:
            raise InputError(f"Action {action} is outside 0 to {engine.action_count - 1}.")
        candidates = np.empty(engine.candidates_shape, FLOAT32)
        context = np.empty(engine.context_size, FLOAT32)
        mask = np.empty(engine.action_count, INT8)
        with engine.lock:
            if not self._is_running:
                raise ResetNeeded("Call reset() before step(), and again after an episode ends.")
            reward, terminated = engine.loops.step_single(
                engine.states, action, candidates, context, mask, engine.metrics
            )
            observation, info = engine.build_observation(candidates, context, mask)
            if self._has_step_extensions:
                rewards = np.array([reward])
                info |= get_env_info(engine.extend_step(rewards), 0)
                reward = rewards.item()
            if terminated:
                self._is_running = False
                info["metrics"] = engine.label_metrics(engine.metrics[0])
        return observation, reward, terminated, False, info

    def restore_snapshot(self, snapshot: Snapshot, future_seed: int | None = None) -> Any:
        with self.engine.lock:
            observation = super().restore_snapshot(snapshot, future_seed)
            self._is_running = not self.engine.states.done
        return observation

    def render(self) -> Any:
        """Return the current state as an RGB array or as text, according to `render_mode`."""
        return self._render_frame(0)

    def action_masks(self) -> Int8Array:
        """Return 1 for each valid action and 0 for the others, as MaskablePPO expects."""
        return self.engine.compute_action_masks()[0]


def _convert_action(action: Any) -> int:
    try:
        if type(action) is not bool and not getattr(action, "ndim", 0):
            return index(action)
    except TypeError:
        pass
    raise InputError(f"An action must be one integer, not {action!r:.80}.")

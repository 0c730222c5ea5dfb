"""The Stable-Baselines3 `VecEnv` adapter."""

import time
from typing import Any

import numpy as np

from cloudenvs.adapters.base import create_engine, get_env_info, validate_reset_options
from cloudenvs.adapters.batch import BatchAdapter
from cloudenvs.engine.engine import Engine
from cloudenvs.validation import FIRST_TRAINING_SEED, MAX_SEED, validate_int_range

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError as error:
    raise ImportError(
        "make_sb3_vec needs Stable-Baselines3: install cloudenvs with its [train] extra."
    ) from error


class CloudVecEnv(BatchAdapter, VecEnv):
    """Many environments behind SB3's interface, with the episode statistics that `Monitor` would add."""

    def __init__(
        self, engine: Engine, threads: int, render_mode: str | None, max_episode_steps: int | None = None
    ) -> None:
        self._attach_engine(engine, render_mode)
        self._configure_batch(threads, True, max_episode_steps)
        self._returns = np.zeros(engine.num_envs)
        self._start_time = time.time()
        super().__init__(engine.num_envs, engine.build_observation_space(), engine.build_action_space())
        self._attach_engine(engine, render_mode)  # SB3 has overwritten `metadata`

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Hash `seed` to a training seed per environment, and return those.

        SB3's own `seed + i` would train on evaluation episodes, and on the same ones for nearby seeds.
        """
        entropy = None if seed is None else validate_int_range("seed", seed, 0, MAX_SEED)
        words = np.random.SeedSequence(entropy).generate_state(self.num_envs, np.uint64)
        self._seeds = [word >> 2 | FIRST_TRAINING_SEED for word in words.tolist()]
        return self._seeds

    def set_options(self, options: Any = None) -> None:
        """Set the options of the next reset: a dict, or one per environment. "variant" selects a variant."""
        options = options if isinstance(options, list) else [options] * self.num_envs
        for env_options in options:
            validate_reset_options(env_options, ("variant",))
        self._options = [dict(env_options or {}) for env_options in options]

    def reset(self) -> Any:
        variant = [options.get("variant") for options in self._options] if any(self._options) else None
        observations, info = self._reset_batch(self._seeds, None, variant)
        self._reset_options()
        self.reset_infos = self._split_info(info)
        self._reset_seeds()
        self._returns[:] = 0.0
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        with self.engine.lock:
            arrays, rewards, terminated, truncated, ended, last_arrays, term_info = self._step_batch(
                self._actions
            )
            observations, info = self.engine.build_observation(*arrays)
            self._returns += rewards
            infos, rewards = self._split_info(info | term_info), rewards.astype(np.float32)
            if ended is None:
                return observations, rewards, terminated, infos
            for env in ended.nonzero()[0].tolist():
                infos[env] |= self._build_final_info(env, bool(terminated[env]))
                infos[env]["terminal_observation"] = self._get_final_observation(env, truncated, last_arrays)
            self._returns[ended] = 0.0
        return observations, rewards, ended, infos

    def _split_info(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        if self.engine.has_info_terms:
            return [get_env_info(info, env) for env in range(self.num_envs)]
        if info:
            return [{"action_mask": mask} for mask in info["action_mask"]]
        return [{} for _ in range(self.num_envs)]

    def _build_final_info(self, env: int, terminated: bool) -> dict[str, Any]:
        episode = {
            "r": float(self._returns[env]),
            "l": self._max_episode_steps,
            "t": time.time() - self._start_time,
        }
        info: dict[str, Any] = {"episode": episode, "TimeLimit.truncated": not terminated}
        if terminated:
            info["metrics"] = self.engine.label_metrics(self.engine.metrics[env])
            episode["l"] = int(info["metrics"]["steps"])
        return info

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError("These environments are fixed once made: pass settings to make_sb3_vec.")

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if method_name != "action_masks":
            raise AttributeError(f"The only method of these environments is action_masks, not {method_name}.")
        masks = self.action_masks()
        return masks if indices is None else masks[list(self._get_indices(indices))]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        return [self._render_frame(env) for env in range(self.num_envs)]

    def render(self, mode: str | None = None) -> Any:
        """Return one tiled image, or for `render_mode="ansi"` the text of all environments."""
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n\n".join(self.get_images())
        return super().render(mode)

    def close(self) -> None:
        pass


def make_sb3_vec(
    env_id: str,
    num_envs: int = 1,
    threads: int = 1,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    **settings: Any,
) -> CloudVecEnv:
    """Make a Stable-Baselines3 `VecEnv`. All its episodes come from the training range of seeds.

    Args:
        env_id: The environment's name or Gymnasium id.
        num_envs: The size of the batch.
        threads: How many threads share each step. Results do not depend on it.
        render_mode: "rgb_array", "ansi" or None.
        max_episode_steps: Truncates episodes after this many steps.
        **settings: As for `CloudEnv`.
    """
    return CloudVecEnv(create_engine(env_id, num_envs, **settings), threads, render_mode, max_episode_steps)

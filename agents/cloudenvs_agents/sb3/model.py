"""Builds a stock MaskablePPO around `CandidatePolicy`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from stable_baselines3.common.utils import LinearSchedule

from cloudenvs.adapters.sb3_vec_env import CloudVecEnv, make_sb3_vec
from cloudenvs.policies.registry import make_policy
from cloudenvs.registry import get_environment_name, load_definition
from cloudenvs.validation import MAX_SEED, validate_int_range
from cloudenvs_agents.sb3.buffer import SemiMarkovRolloutBuffer
from cloudenvs_agents.sb3.policy import CandidatePolicy
from cloudenvs_agents.sb3.settings import PpoSettings, get_settings

MAX_ROLLOUT_ROWS = 2_000_000  # large clusters get fewer environments, which bounds time and memory
SAMPLE_ENV_COUNT, SAMPLE_STEP_COUNT, MAX_SAMPLE_ROWS = 16, 1400, 500_000
VALUE_SCALE_STEP_COUNT = 50  # the critic's unit is the mean absolute reward of this many steps
_PPO_PARAMETERS = inspect.signature(MaskablePPO).parameters.keys() - {"policy", "env"}


def make_ppo(
    env_id: str,
    seed: int = 0,
    *,
    num_envs: int | None = None,
    net_arch: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    **config: Any,
) -> MaskablePPO:
    """Return an untrained MaskablePPO with `CandidatePolicy`, its `VecEnv`, and settings that learn.

    The learning rate falls linearly over each call of `learn`. Rewards and observations are not wrapped: the
    policy holds its own scales, so `save` stores all that it needs.

    Args:
        env_id: The environment's short name or Gymnasium id.
        seed: Seeds the initial weights and the training episodes.
        num_envs: The size of the batch. The default depends on the environment and its size.
        net_arch: The hidden layer widths, as for `CandidatePolicy`.
        **config: Config keys, arguments of `make_sb3_vec` (`scenario`, `trace`, `variants` and so on), and
            arguments of `MaskablePPO` (`gamma`, `verbose` and so on). In the built-in environments
            `reward_baseline` defaults to the best heuristic; None disables it.

    Raises:
        InputError: If an argument is unknown or invalid.
    """
    definition = load_definition(get_environment_name(env_id))
    settings = get_settings(definition.name)
    ppo_keys = (_PPO_PARAMETERS - definition.config_class.model_fields.keys()) & config.keys()
    options = {key: config.pop(key) for key in ppo_keys}
    options["policy_kwargs"] = {"net_arch": net_arch, **(options.get("policy_kwargs") or {})}
    reward_baseline = config.pop("reward_baseline", settings.reward_baseline)

    def create_envs(env_count: int, baseline: Any) -> CloudVecEnv:
        return make_sb3_vec(env_id, env_count, reward_baseline=baseline, **config)

    seed = validate_int_range("seed", seed, 0, MAX_SEED)
    return build_ppo(create_envs, settings, seed, reward_baseline, num_envs, options)


def build_ppo(
    create_envs: Callable[[int, Any], CloudVecEnv],
    settings: PpoSettings,
    seed: int,
    reward_baseline: Any,
    num_envs: int | None,
    options: dict[str, Any],
) -> MaskablePPO:
    """Return the model on `create_envs(num_envs, reward_baseline)`. `options` override `settings`."""
    sample_envs = create_envs(SAMPLE_ENV_COUNT, None)
    n_steps = validate_int_range("n_steps", options.get("n_steps", settings.n_steps), 1, MAX_ROLLOUT_ROWS)
    if num_envs is None:
        max_envs = MAX_ROLLOUT_ROWS // (n_steps * sample_envs.engine.action_count)
        num_envs = min(settings.num_envs, max(max_envs, 2))
    envs = create_envs(num_envs, reward_baseline)
    learning_rate = settings.learning_rate
    defaults: dict[str, Any] = {
        "learning_rate": LinearSchedule(learning_rate, learning_rate * settings.final_lr_fraction, 1.0),
        "n_steps": n_steps,
        "batch_size": max(num_envs * n_steps // settings.batch_count, 2),
        "n_epochs": settings.n_epochs,
        "gamma": settings.gamma,
        "gae_lambda": settings.gae_lambda,
        "ent_coef": settings.ent_coef,
        "rollout_buffer_class": SemiMarkovRolloutBuffer,
        "device": "cpu",
    }
    if "optimizer_class" not in options["policy_kwargs"]:
        options["policy_kwargs"].setdefault("optimizer_kwargs", {"fused": True})
    model = MaskablePPO(CandidatePolicy, envs, seed=seed % 2**32, **defaults | options)
    envs.seed(seed)  # SB3 takes only 32 bits

    policy: Any = model.policy
    observations, reward_scale = _sample_steps(sample_envs, settings.heuristic, seed)
    policy.scorer.fit_normalization(observations)
    if settings.no_op_bonus:
        bonus = settings.no_op_bonus / policy.inverse_temperature
        policy.scorer.add_flag_bonus(envs.candidate_features.index("is_pass"), bonus)
    # Scaling the critic's output and its loss is equivalent to dividing the rewards by `value_scale`.
    value_scale = VALUE_SCALE_STEP_COUNT * reward_scale or 1.0
    policy.value_scale.fill_(value_scale)
    model.vf_coef /= value_scale**2
    return model


def _sample_steps(envs: CloudVecEnv, policy_name: str, seed: int) -> tuple[dict[str, NDArray[Any]], float]:
    """Run `policy_name` in `envs`. Return a sample of the observations, and the mean absolute reward."""
    policy, row_count = make_policy(policy_name, envs), envs.num_envs * envs.engine.action_count
    sample_count = min(max(MAX_SAMPLE_ROWS // row_count, 1), SAMPLE_STEP_COUNT)
    sampled_steps = set(np.random.default_rng(seed).choice(SAMPLE_STEP_COUNT, sample_count, replace=False))
    envs.seed(seed)
    envs.reset()
    batches, reward_sum = [], 0.0
    for step in range(SAMPLE_STEP_COUNT):
        observations: Any
        observations, rewards, _, _ = envs.step(policy.select_action())
        reward_sum += float(np.abs(rewards).mean())
        if step in sampled_steps:
            batches.append(observations)
    sample = {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return sample, reward_sum / SAMPLE_STEP_COUNT

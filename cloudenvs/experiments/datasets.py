"""Writes a policy's episodes as a Minari dataset, for offline RL."""

import json
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
lazy import minari
lazy from minari.data_collector import EpisodeBuffer
lazy from minari.storage import get_dataset_path

from cloudenvs.adapters.gym_vector_env import CloudVectorEnv
from cloudenvs.errors import InputError
from cloudenvs.experiments.episodes import build_episode_seeds
from cloudenvs.experiments.evaluation import evaluate
from cloudenvs.jit import Int64Array
from cloudenvs.policies.references import Policy, resolve_policy
from cloudenvs.policies.registry import describe_policies, list_default_policies
from cloudenvs.policies.runners import iterate_episode
from cloudenvs.registry import load_definition
from cloudenvs.validation import FIRST_TRAINING_SEED
lazy from cloudenvs.traces import Trace

BATCH_BYTES = 64 * 2**20  # of the observations that are replayed together
MAX_REFERENCE_EPISODES = 100


def collect_dataset(
    env_id: str,
    policy: Policy,
    dataset_id: str,
    episodes: int = 100,
    seed: int = FIRST_TRAINING_SEED,
    scenario: str | None = None,
    trace: Trace | None = None,
    observation: str = "dict",
    **config: Any,
) -> minari.MinariDataset:
    """Run a policy, and save its episodes as a local Minari dataset. It needs the `[datasets]` extra.

    The infos are those of `info_terms=True`. A masked action is stored as the valid one that replaced it.
    The reference scores are the mean returns of `random` and of the best baseline on the first 100 seeds.

    Args:
        env_id: The environment's name or Gymnasium id.
        policy: Any one policy that `evaluate` takes.
        dataset_id: Minari's id, such as "provisioning/size-aware-v0".
        episodes: The number of episodes.
        seed: The first seed, as for `evaluate`. The default starts the training range, so that an agent
            trained on the dataset has not seen the episodes that it is evaluated on.
        scenario: The named config to start from, as for `evaluate`.
        trace: A trace from `load_trace`, or None to generate the workload.
        observation: "dict", or "flat" with the mask in the infos.
        **config: Config keys that override the scenario's.

    Raises:
        InputError: If an argument is invalid, or the dataset exists. A failure leaves no partial dataset.
    """
    _validate_dataset_id(dataset_id)
    definition, seeds = load_definition(env_id), build_episode_seeds(episodes, seed)
    scenario, runner = definition.select_scenario(scenario, config, trace), resolve_policy(definition, policy)
    references = _compute_reference_returns(
        env_id, len(seeds), seed, scenario=scenario, trace=trace, **config
    )
    with runner.activate_scope():
        source_env, step_policy = runner.create_env(
            definition, definition.create_config(scenario, config), trace
        )
        settings = {
            "scenario": scenario,
            "trace": trace,
            "observation": observation,
            "info_terms": True,
            **config,
        }
        settings |= getattr(runner.policy, "config", {}) if runner.is_thread_safe else {}
        env, state = gymnasium.make(definition.id, **settings), source_env.engine.states

        def iterate_buffers() -> Iterator[EpisodeBuffer]:
            batch: dict[int, Int64Array] = {}
            step_bytes = 4 * gymnasium.spaces.flatdim(env.observation_space)
            for episode_seed in seeds.tolist():
                steps = iterate_episode(source_env, step_policy, episode_seed, runner.label)
                batch[episode_seed] = np.array([state.last_action for _ in steps][1:])
                if (
                    len(batch) * max(map(len, batch.values())) * step_bytes > BATCH_BYTES
                    or episode_seed == seeds[-1]
                ):
                    yield from _replay_batch(CloudVectorEnv(definition, len(batch), **settings), batch)
                    batch = {}

        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about optional metadata
                dataset = minari.create_dataset_from_buffers(
                    dataset_id,
                    [],
                    env if _is_json(env.spec and env.spec.kwargs) else None,
                    algorithm_name=runner.label,
                    action_space=env.action_space,
                    observation_space=env.observation_space,
                    description=f"{definition.id}, {scenario}. Reference scores: {', '.join(references)}.",
                    data_format="arrow",
                )
            # Minari would add up the sizes of all files after each episode, which takes quadratic time.
            with patch.object(dataset.storage, "get_size", lambda: 0.0):
                dataset.storage.update_episodes(iterate_buffers())
        except BaseException:
            shutil.rmtree(get_dataset_path(dataset_id), ignore_errors=True)
            raise
    dataset.storage.update_metadata(
        {
            "dataset_size": dataset.storage.get_size(),
            "ref_min_score": references["random"],
            "ref_max_score": max(references.values()),
            "num_episodes_average_score": min(len(seeds), MAX_REFERENCE_EPISODES),
        }
    )
    return minari.load_dataset(dataset_id)


def _validate_dataset_id(dataset_id: str) -> None:
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except ImportError as error:
        raise InputError(
            "collect_dataset needs Minari: install cloudenvs with its [datasets] extra."
        ) from error
    except TypeError, ValueError:
        raise InputError(f"dataset_id must look like 'namespace/name-v0', not {dataset_id!r}.") from None
    if os.path.lexists(get_dataset_path(dataset_id)):
        raise InputError(
            f"The dataset {dataset_id!r} exists. Choose another dataset_id, or delete it with Minari."
        )


def _is_json(value: Any) -> bool:
    """Minari stores an environment's arguments as JSON, so it cannot recover one with a trace or a table."""
    with suppress(TypeError):
        return bool(json.dumps(value))
    return False


def _compute_reference_returns(env_id: str, episodes: int, seed: int, **settings: Any) -> dict[str, float]:
    """Return the mean returns of `random` and of the best baseline."""
    names = [name for name, kind, _ in describe_policies(env_id) if kind != "learned"]
    baselines = [name for name in names if name in (*list_default_policies(env_id), "random")]
    table = evaluate(env_id, baselines, min(episodes, MAX_REFERENCE_EPISODES), seed, **settings)
    returns = -table.groupby("policy")["cost"].mean()
    return {name: float(returns[name]) for name in ("random", str(returns.idxmax()))}


def _replay_batch(envs: CloudVectorEnv, actions_by_seed: Mapping[int, Int64Array]) -> Iterator[EpisodeBuffer]:
    """Replay an episode in each of `envs`, which is far faster than collecting observations one by one."""
    padded_actions = np.zeros((max(map(len, actions_by_seed.values())), envs.num_envs), np.int64)
    for env, actions in enumerate(actions_by_seed.values()):
        padded_actions[: len(actions), env] = actions
    first_observations, first_info = envs.reset(seed=list(actions_by_seed))
    step_observations, step_rewards, _, _, step_infos = zip(*map(envs.step, padded_actions), strict=True)
    observations, infos = (
        _stack_steps([first_observations, *step_observations]),
        _stack_steps([first_info, *step_infos]),
    )
    rewards = np.stack(step_rewards, axis=1)
    for env, (seed, actions) in enumerate(actions_by_seed.items()):
        length = len(actions)
        arrays: dict[str, Any] = {
            "observations": _slice_episode(observations, env, length + 1),
            "infos": _slice_episode(infos, env, length + 1),
            "actions": actions,
            "rewards": rewards[env, :length],
            "terminations": np.arange(length) == length - 1,
            "truncations": np.zeros(length, np.bool_),
        }
        yield EpisodeBuffer(seed=seed, **arrays)


def _stack_steps(steps: list[Any]) -> Any:
    """Stack nested dicts of batches along a new time axis, without Gymnasium's `_key` masks."""
    if isinstance(steps[0], dict):
        return {
            key: _stack_steps([step[key] for step in steps]) for key in steps[0] if not key.startswith("_")
        }
    return np.stack(steps, axis=1)


def _slice_episode(values: Any, env: int, length: int) -> Any:
    if isinstance(values, dict):
        return {key: _slice_episode(value, env, length) for key, value in values.items()}
    # Minari writes a 1-D array in the infos, but cannot read it back.
    return values[env, :length] if values.ndim > 2 else values[env, :length].tolist()

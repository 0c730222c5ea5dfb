"""Checks that an environment keeps the contract on which adapters, evaluation and training rely."""

import pickle
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import check_env, data_equivalence

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.adapters.gym_vector_env import CloudVectorEnv
from cloudenvs.engine.definition import EnvDefinition

type Transition = tuple[Any, int, float, dict[str, Any]]  # observation, action, reward, info


def check_environment(
    env_id: str | EnvDefinition, episodes: int = 3, max_steps: int = 1_000_000, **settings: Any
) -> None:
    """Run an environment under random valid actions, and check it against the engine's contract.

    Run it with the environment variable `NUMBA_BOUNDSCHECK=1`, so that an index out of range raises too.

    Args:
        env_id: The environment's name, Gymnasium id or definition.
        episodes: How many seeds to try.
        max_steps: An episode must end within this many steps.
        **settings: The scenario, trace and config keys, as for `gymnasium.make`.

    Raises:
        AssertionError: If a rule is broken. The message names the rule and the seed.
    """
    env = CloudEnv(env_id, **settings)
    definition = env.engine.definition
    for metric in (*definition.summary_metrics, *definition.trade_off_metrics):
        _require(metric in definition.metric_descriptions, f"{metric!r} must be one of the metrics", 0)
    for seed in range(episodes):
        transitions = _run_random_episode(env, seed, max_steps)
        metrics = transitions[-1][-1]["metrics"]
        _require(bool(np.isfinite(list(metrics.values())).all()), f"metrics must be finite: {metrics}", seed)
        _require(metrics["cost"] >= 0, f"the cost must not be negative, but is {metrics['cost']}", seed)
        total_reward = sum(reward for _, _, reward, _ in transitions)
        _require(bool(np.isclose(total_reward, -metrics["cost"])), "rewards must sum to minus the cost", seed)
        if definition.compute_lower_bound:
            bound = definition.compute_lower_bound(env.engine.states)
            _require(bound <= metrics["cost"] * (1 + 1e-9), "the lower bound must not exceed the cost", seed)
        repeated = _run_random_episode(pickle.loads(pickle.dumps(env)), seed, max_steps)
        _require(data_equivalence(transitions, repeated, True), "a seed must fix the episode", seed)
        _compare_with_vector(CloudVectorEnv(definition, 2, **settings), transitions, seed)
    check_env(env, skip_render_check=True)


def _run_random_episode(env: CloudEnv, seed: int, max_steps: int) -> list[Transition]:
    generator, state = np.random.default_rng(seed), env.engine.states
    observation, _ = env.reset(seed=seed)
    _require(not state.done, "reset_state must end at a decision", seed)
    transitions: list[Transition] = []
    while not state.done:
        _require(len(transitions) < max_steps, f"an episode must end within max_steps={max_steps:,}", seed)
        _require(observation["action_mask"].any(), "at least one action must be valid", seed)
        _require(observation in env.observation_space, "features must be finite", seed)
        action, start_s = int(generator.choice(np.flatnonzero(observation["action_mask"]))), state.now_s
        next_observation, reward, _, _, info = env.step(action)
        _require(state.now_s >= start_s, "now_s must not decrease", seed)
        transitions.append((observation, action, reward, info))
        observation = next_observation
    return transitions


def _compare_with_vector(envs: CloudVectorEnv, transitions: list[Transition], seed: int) -> None:
    observations, _ = envs.reset(seed=[seed, seed])
    for expected, action, _, _ in transitions:
        is_equal = all((observations[key] == expected[key]).all() for key in expected)
        _require(is_equal, "environments in a batch must not affect each other", seed)
        observations = envs.step([action, action])[0]


def _require(condition: bool, rule: str, seed: int) -> None:
    if not condition:
        raise AssertionError(f"Contract violated on seed {seed}: {rule}.")

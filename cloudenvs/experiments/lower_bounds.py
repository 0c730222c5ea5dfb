"""Lower bounds on the cost of episodes, which hold for every policy."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, override

import numpy as np
import pandas as pd

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Variant
from cloudenvs.errors import InputError
from cloudenvs.experiments.descriptions import FIRST_VALID, describe_simulation
from cloudenvs.experiments.episodes import EpisodeSet, EpisodeTable, Traces, Variants, resolve_episodes
from cloudenvs.experiments.rollouts import ProgressCallback, run_episodes
from cloudenvs.policies.observation_options import Wrapper
from cloudenvs.policies.references import Policies
from cloudenvs.policies.runners import CompiledPolicyRunner, RolloutFunction
from cloudenvs.validation import Config
lazy from cloudenvs.traces import Trace


def lower_bounds(
    env_id: str,
    episodes: int | None = None,
    seed: int = 0,
    scenario: str | None = None,
    trace: Traces = None,
    threads: int = 1,
    progress: ProgressCallback | None = None,
    executor: Executor | None = None,
    *,
    variants: Variants = None,
    policies: Policies | None = None,
    observation: str | None = None,
    wrappers: Sequence[Wrapper] = (),
    **config: Any,
) -> pd.DataFrame:
    """Return a lower bound on the cost of each episode that `evaluate` runs with the same arguments.

    Args:
        env_id: The environment's name or Gymnasium id.
        episodes: The number of episodes for each trace, as in `evaluate`.
        seed: The first episode's seed.
        scenario: The named config to start from, as in `evaluate`.
        trace: A trace, `{name: trace}`, or None to generate the workload.
        threads: The number of threads.
        progress: Called as `progress(label, finished_count, total_count)` while episodes finish.
        executor: A `concurrent.futures.Executor` that computes the bounds.
        variants: What each episode draws from, as in `evaluate`.
        policies: Has no effect, since a bound holds for every policy. It lets one dictionary of keyword
            arguments serve both functions.
        observation: Has no effect either.
        wrappers: Has no effect either.
        **config: Config keys that override the scenario's.

    Returns:
        A row per episode: `trace` (if traces are named), `seed`, `variant` (with variants) and `lower_bound`.

    Raises:
        InputError: If an argument is invalid, or if the environment defines no lower bound.
    """
    episode_set, _ = resolve_episodes(env_id, episodes, seed, scenario, trace, config, variants)
    return _complete_bound_table(_create_bound_table(episode_set), threads, executor, progress)


def summarize_episodes(episodes: EpisodeSet, threads: int) -> tuple[list[str], float | None]:
    """Return what `episodes` simulate, and their mean lower bound if the environment defines one.

    Each episode runs once for both, on up to `threads` threads.
    """
    if (compute_lower_bound := episodes.definition.compute_lower_bound) is None:
        return describe_simulation(episodes), None
    table = _create_bound_table(episodes)

    def store_bound(trace_index: int, seed_index: int, state: Any) -> None:
        table.metrics[0, trace_index, seed_index] = compute_lower_bound(state)
        table.is_finished[0, trace_index, seed_index] = True

    paragraphs = describe_simulation(episodes, store_bound)
    return paragraphs, float(_complete_bound_table(table, threads)["lower_bound"].mean())


def _create_bound_table(episodes: EpisodeSet) -> EpisodeTable:
    return EpisodeTable(episodes, [_BoundRunner("lower bound", "", FIRST_VALID)], ["lower_bound"])


def _complete_bound_table(
    table: EpisodeTable,
    threads: int,
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    run_episodes(table, threads, executor, progress)
    if table.failures:
        raise next(iter(table.failures.values()))
    return table.to_frame().drop(columns=["policy", "kind"])


class _BoundRunner(CompiledPolicyRunner):
    """Returns each episode's lower bound in place of its metrics."""

    @override
    def create_rollout_function(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> RolloutFunction:
        if (compute_lower_bound := definition.compute_lower_bound) is None:
            raise InputError(f"Environment {definition.name!r} has no lower bound.")
        policy = self.bind_policy(definition, config, trace, variants)

        def compute_row(seed: int) -> list[float]:
            (metrics,) = policy.run_rollouts(np.array([seed]))
            bound = compute_lower_bound(policy.engine.get_state(0) if variants else policy.engine.states)
            return [bound, metrics[-1]] if variants else [bound]

        return lambda seeds: np.array([compute_row(seed) for seed in seeds.tolist()])

"""Evaluates policies on the same episodes."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from cloudenvs.experiments.descriptions import describe_simulation
from cloudenvs.experiments.episodes import EpisodeTable, Traces, Variants, resolve_episodes
from cloudenvs.experiments.rollouts import ProgressCallback, run_episodes
from cloudenvs.policies.observation_options import ObservationOptions, Wrapper
from cloudenvs.policies.references import Policies, resolve_policies


def evaluate(
    env_id: str,
    policies: Policies,
    episodes: int | None = None,
    seed: int = 0,
    scenario: str | None = None,
    trace: Traces = None,
    threads: int = 1,
    progress: ProgressCallback | None = None,
    executor: Executor | None = None,
    *,
    observation: str | None = None,
    wrappers: Sequence[Wrapper] = (),
    variants: Variants = None,
    **config: Any,
) -> pd.DataFrame:
    """Run every policy on the same episodes, and return their metrics.

    Args:
        env_id: The environment's name or Gymnasium id.
        policies: One policy, a list of them or `{label: policy}`. A policy is a name, `"name(key=value)"`,
            `"file.py:name"`, a saved agent's path, a scorer, a function of the observation, a `batch_policy`
            or an SB3 model.
        episodes: The number of episodes for each policy and trace. The default is 100, or 1 for "replay".
        seed: The first seed. Episode i is the one that `env.reset(seed=seed + i)` starts.
        scenario: The named config to start from. The default is "replay" for a trace on `machines` with no
            load or size set, and otherwise "default".
        trace: A trace from `load_trace`, or None to generate the workload. `{name: trace}` runs several, and
            adds a `trace` column.
        threads: The number of threads for compiled policies. Results do not depend on it.
        progress: Called as `progress(label, finished_count, total_count)` while episodes finish.
        executor: A `concurrent.futures.Executor` that runs the episodes, with the same results.
        observation: "dict" or "flat", for policies that run in Python. By default it follows a model's
            `observation_space`, or is "dict".
        wrappers: Gymnasium wrapper classes, or functions of an environment, through which Python policies
            act; innermost first. Each episode gets new ones. Compiled policies read the state instead.
        variants: Dicts of config keys, `scenario` and `trace`, of which each episode draws one by its seed.
            The table gains a `variant` column with its index.
        **config: Config keys that override the scenario's.

    Returns:
        A row per policy and episode: `policy`, `kind`, `seed`, `steps`, `cost`, then the other metrics. A
        policy that fails has no rows. It causes a warning, and `attrs["failures"]` holds the message.
        `attrs["scenario"]` names the scenario, and `attrs["simulation"]` states what was simulated.

    Raises:
        InputError: If an argument is invalid, or if every policy fails.
    """
    options = ObservationOptions(observation, wrappers)
    episode_set, scenario = resolve_episodes(env_id, episodes, seed, scenario, trace, config, variants)
    table = EpisodeTable(episode_set, resolve_policies(episode_set.definition, policies, options))
    run_episodes(table, threads, executor, progress)
    if len(table.failures) == len(table.runners):
        raise next(iter(table.failures.values()))
    for failure in table.failures.values():
        warnings.warn(f"{failure} It has no rows.", stacklevel=2)
    frame = table.to_frame()
    frame.attrs["failures"] = {label: str(failure) for label, failure in table.failures.items()}
    frame.attrs |= {"scenario": scenario, "simulation": describe_simulation(episode_set)}
    return frame

"""The episodes of an experiment, and the table that collects their metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cloudenvs.adapters.variants import resolve_variants
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Variant
from cloudenvs.errors import InputError, PolicyError, add_error_prefix
from cloudenvs.jit import Int64Array
from cloudenvs.policies.runners import PolicyRunner
from cloudenvs.registry import load_definition
from cloudenvs.validation import MAX_SEED, Config, validate_int_range
lazy from cloudenvs.traces import Trace

DEFAULT_EPISODES = 100
MAX_EPISODES = 10_000_000

type Traces = Trace | Mapping[str, Trace | None] | None
type Variants = Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class EpisodeSet:
    """Each of `seeds` on each of `traces`, in the environment `definition` with the validated `config`.

    A trace of None is the generated workload. A single unnamed trace has the key None. If `variants` has
    a trace's key, each of its episodes draws one of those variants in place of `config` and the trace.
    """

    definition: EnvDefinition
    config: Config
    seeds: Int64Array
    traces: Mapping[Any, Trace | None]
    variants: Mapping[Any, Sequence[Variant]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.traces:
            raise InputError("Give at least one trace, or None to generate the workload.")
        for name, shared_trace in self.traces.items():
            for index, (config, trace) in enumerate(self.variants.get(name, [(self.config, shared_trace)])):
                with add_error_prefix(f"In variants[{index}]: " if self.variants else ""):
                    if trace is not None and self.definition.trace_type is None:
                        raise InputError(f"Environment {self.definition.name!r} takes no trace.")
                    self.definition.build_allocation_spec(config, trace)

    def get_engine_arguments(self, trace_name: Any) -> dict[str, Any]:
        """Return the keyword arguments with which a runner creates its engine for the trace `trace_name`."""
        return {
            "definition": self.definition,
            "config": self.config,
            "trace": self.traces[trace_name],
            "variants": self.variants.get(trace_name, ()),
        }


def build_episode_seeds(episode_count: int, first_seed: int) -> Int64Array:
    """Return `episode_count` consecutive seeds from `first_seed`."""
    episode_count = validate_int_range("episodes", episode_count, 1, MAX_EPISODES)
    return validate_int_range("seed", first_seed, 0, MAX_SEED - episode_count) + np.arange(episode_count)


def resolve_trace_variants(
    definition: EnvDefinition,
    scenario: str | None,
    traces: Mapping[Any, Trace | None],
    config: Mapping[str, Any],
    variants: Variants,
) -> dict[Any, list[Variant]]:
    """Validate `variants` of `definition`, laid over `scenario`, `config` and each of `traces`."""
    if variants is None:
        return {}
    return {
        name: resolve_variants(definition, scenario, trace, config, variants)
        for name, trace in traces.items()
    }


def resolve_episodes(
    env_id: str,
    episodes: int | None,
    seed: int,
    scenario: str | None,
    trace: Traces,
    config: Mapping[str, Any],
    variants: Variants = None,
) -> tuple[EpisodeSet, str]:
    """Return the episodes and the name of their scenario.

    The arguments `env_id`, `episodes`, `seed`, `scenario`, `trace`, `config` and `variants` are `evaluate`'s.
    """
    definition = load_definition(env_id)
    traces: Mapping[Any, Trace | None] = trace if isinstance(trace, Mapping) else {None: trace}
    # A replay needs a trace in every episode.
    first_trace = (
        next(iter(traces.values()), None) if all(each is not None for each in traces.values()) else None
    )
    name = definition.select_scenario(scenario, config, first_trace)
    settings = definition.create_config(name, config)
    if episodes is None:
        episodes = (
            definition.get_episode_count(name) if name == "replay" and variants is None else DEFAULT_EPISODES
        )
    resolved_variants = resolve_trace_variants(definition, scenario, traces, config, variants)
    return EpisodeSet(
        definition, settings, build_episode_seeds(episodes, seed), traces, resolved_variants
    ), name


class EpisodeTable:
    """The metrics of several policies on the same episodes, indexed by policy, trace and seed.

    Args:
        episodes: The episodes.
        runners: The policies.
        columns: The names of the values that the runners return. By default, the environment's metrics.
            With variants, `variant` follows them.
    """

    def __init__(
        self, episodes: EpisodeSet, runners: Sequence[PolicyRunner], columns: Sequence[str] = ()
    ) -> None:
        self.episodes, self.runners = episodes, runners
        self.columns = [
            *(columns or episodes.definition.metric_descriptions),
            *["variant"] * bool(episodes.variants),
        ]
        shape = len(runners), len(episodes.traces), len(episodes.seeds)
        if (row_count := math.prod(shape)) > MAX_EPISODES:
            raise InputError(
                f"That is {row_count:,} episodes over all policies and traces; the limit is {MAX_EPISODES:,}."
            )
        self.metrics = np.empty((*shape, len(self.columns)))
        self.is_finished = np.zeros(shape, np.bool_)
        self.failures: dict[str, PolicyError] = {}  # by label

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each finished episode of each policy that has not failed."""
        has_failed = np.array([runner.label in self.failures for runner in self.runners])
        indices = np.nonzero(self.is_finished & ~has_failed[:, None, None])
        runner_indices, trace_indices, seed_indices = indices
        columns: dict[str, Any] = {
            "policy": pd.array([runner.label for runner in self.runners], dtype="str")[runner_indices],
            "kind": pd.array([runner.kind for runner in self.runners], dtype="str")[runner_indices],
        }
        if list(self.episodes.traces) != [None]:
            columns["trace"] = pd.array(list(map(str, self.episodes.traces)), dtype="str")[trace_indices]
        columns["seed"] = self.episodes.seeds[seed_indices]
        values = dict(zip(self.columns, self.metrics[indices].T, strict=True))
        integers = {
            name: values.pop(name).astype(np.int64) for name in ("variant", "steps") if name in values
        }
        return pd.DataFrame(columns | integers | values)

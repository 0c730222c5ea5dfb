"""What an algorithm trains on, and how its policies are validated."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.adapters.variants import resolve_variants
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Engine, Variant
from cloudenvs.errors import InputError, add_error_prefix
from cloudenvs.jit import Float32Array, Float64Array
from cloudenvs.parallel import MAX_THREADS, run_interruptibly, split_range
from cloudenvs.policies.registry import PolicyName, find_policy, list_default_policies, make_policy
from cloudenvs.registry import get_environment_name, load_definition
from cloudenvs.traces import Jobs, Trace, Usage, split_trace
from cloudenvs.validation import FIRST_TRAINING_SEED, MAX_SEED, Config, validate_int_range
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.network.compiled import DEFAULT_LAYER_WIDTHS, get_tensor_shapes

FIRST_VALIDATION_SEED = 2**61  # above the seeds that users evaluate on, and below those of training
TAIL_METRIC, MAX_TAIL_RATIO = "p99_s", 1.2  # relative to the best heuristic's
NORMALIZATION_STEP_COUNT, MAX_NORMALIZATION_VARIANTS = 20_000, 10
MAX_VALIDATION_EPISODES = 1_000_000

type TrainingTraces = Jobs | Usage | Sequence[Jobs | Usage] | Mapping[str, Jobs | Usage] | None


def sample_training_seed(rng: np.random.Generator) -> int:
    """Draw an episode seed from `rng`. It is never a validation seed or a benchmark's."""
    return FIRST_TRAINING_SEED + int(rng.integers(2**61))


def validate_minutes(minutes: float) -> None:
    """Raise `InputError` unless `minutes` is a usable time budget."""
    if not 0 < minutes < 1e6:
        raise InputError(f"minutes must be above 0 and below 1,000,000, not {minutes}.")


class TrainingVariant(NamedTuple):
    """A validated `config`, its training `trace`, and its `validation_trace` if that is another one."""

    config: Config
    trace: Trace | None
    validation_trace: Trace | None


@dataclass(frozen=True, eq=False)
class TrainingSetup:
    """The environment, data, seed and thread count of a run. `create_setup` builds one from users' values."""

    environment: str
    scenario: str = "default"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    trace: Trace | None = None
    validation_trace: Trace | None = None  # None validates on other episodes of `trace`
    seed: int = 0
    threads: int = 1
    distribution: Sequence[TrainingVariant] = ()  # replaces `config` and the traces
    validation_episodes: int | None = None  # over all variants; None takes the scenario's episode count

    @property
    def definition(self) -> EnvDefinition:
        """The environment's definition."""
        return load_definition(self.environment)

    @cached_property
    def config(self) -> Config:
        """The validated config."""
        return self.definition.create_config(self.scenario, self.overrides)

    @property
    def variants(self) -> Sequence[TrainingVariant]:
        """What episodes draw from: `distribution`, or else the one config and trace."""
        return self.distribution or [TrainingVariant(self.config, self.trace, self.validation_trace)]

    def create_engine(self, num_envs: int = 1, variant: int | None = None) -> Engine:
        """Allocate `num_envs` training environments of the variant with index `variant`, or of all."""
        config, trace, _ = self.variants[variant or 0]
        variants = [Variant(each.config, each.trace) for each in self.distribution if variant is None]
        return Engine(self.definition, config, trace, num_envs, variants=variants)

    @property
    def validation_episode_count(self) -> int:
        """The number of validation episodes of each variant."""
        total = self.validation_episodes or self.definition.get_episode_count(self.scenario)
        return math.ceil(total / len(self.variants))

    def _evaluate_variants(self, policy: PolicyName) -> pd.DataFrame:
        """Return the mean validation metrics of `policy`, with a row per variant."""
        spec, episode_count = find_policy(self.environment, policy), self.validation_episode_count
        seeds = FIRST_VALIDATION_SEED + np.arange(len(self.variants) * episode_count).reshape(
            -1, episode_count
        )
        bounds = split_range(episode_count, math.ceil(self.threads / len(seeds)))
        chunks = [(index, start, stop) for index in range(len(seeds)) for start, stop in bounds]

        def run_chunks(first: int, last: int) -> list[Float64Array]:
            metrics = []
            for index, start, stop in chunks[first:last]:
                config, trace, validation_trace = self.variants[index]
                engine = Engine(
                    self.definition, config.model_copy(update=spec.config), validation_trace or trace
                )
                metrics.append(spec.bind(engine).run_rollouts(seeds[index, start:stop]))
            return metrics

        results = run_interruptibly(
            [partial(run_chunks, *each) for each in split_range(len(chunks), self.threads)]
        )
        means = np.concatenate(list(chain(*results))).reshape(*seeds.shape, -1).mean(axis=1)
        return pd.DataFrame(means, columns=list(self.definition.metric_descriptions))

    def _average_variants(self, metrics: pd.DataFrame) -> pd.Series[float]:
        """Average `metrics`. On a distribution, the cost and the p99 are relative to each best baseline's."""
        if self.distribution:
            best = self._best_baseline_metrics.filter(["cost", TAIL_METRIC])
            ratios = 1 + (metrics[best.columns] - best) / best.abs().replace(0, 1)
            metrics = metrics.assign(**{name: ratios[name] for name in ratios.columns})
        return metrics.mean()

    def validate_policy(self, policy: PolicyName) -> pd.Series[float]:
        """Return the mean metrics of `policy` on the validation episodes."""
        return self._average_variants(self._evaluate_variants(policy))

    @cached_property
    def _baseline_kinds(self) -> dict[str, str]:
        kinds = {
            name: find_policy(self.environment, name).kind for name in list_default_policies(self.environment)
        }
        return {name: kind for name, kind in kinds.items() if kind != "learned"}

    @cached_property
    def _baseline_tables(self) -> dict[str, pd.DataFrame]:
        return {name: self._evaluate_variants(name) for name in self._baseline_kinds}

    @cached_property
    def _best_baseline_metrics(self) -> pd.DataFrame:
        rows = pd.concat(self._baseline_tables.values()).sort_values("cost", kind="stable")
        return rows[~rows.index.duplicated()].sort_index()

    @cached_property
    def baseline_metrics(self) -> pd.DataFrame:
        """The validation metrics of every baseline that is not learned, in order of cost."""
        rows = {name: self._average_variants(table) for name, table in self._baseline_tables.items()}
        return pd.DataFrame(rows).T.sort_values("cost", kind="stable")

    @cached_property
    def reference_policy(self) -> str:
        """The paper's policy, or the best baseline of an environment that has none."""
        papers = [name for name, kind in self._baseline_kinds.items() if kind == "paper"]
        return str((papers or self.baseline_metrics.index)[0])

    @property
    def baseline_costs(self) -> dict[str, float]:
        """The validation costs of the best baseline and of `reference_policy`."""
        costs = self.baseline_metrics["cost"]
        return {name: float(costs[name]) for name in (costs.index[0], self.reference_policy)}

    def compute_tail_excess(self, metrics: pd.Series[float]) -> float:
        """Return the fraction by which the p99 in `metrics` exceeds its limit; 0 without that metric."""
        limit = MAX_TAIL_RATIO * self.baseline_metrics.iloc[0].get(TAIL_METRIC, 0.0)
        return max(float(metrics[TAIL_METRIC] / limit) - 1.0, 0.0) if limit else 0.0

    def initialize_agent(self, layer_widths: Sequence[int] = DEFAULT_LAYER_WIDTHS) -> Agent:
        """Return random weights of `layer_widths`, with inputs normalized under `reference_policy`."""
        rng = np.random.default_rng(self.seed)
        tensors = {
            name: rng.normal(0, shape[0] ** -0.5, shape)
            * (name in ("from_row", "from_context", "second_weights"))
            for name, shape in get_tensor_shapes(self.definition, layer_widths).items()
        }
        tensors["output"] = rng.normal(0, 1 / layer_widths[0], tensors["output"].shape)
        for name, values in zip(("candidate", "context"), self._sample_features(rng), strict=True):
            std = values.std(axis=0, dtype=float)
            is_flag = np.isin(values, (0, 1)).all(axis=0)  # a rare flag would otherwise get a huge scale
            tensors[f"{name}_shift"] = values.mean(axis=0, dtype=float)
            tensors[f"{name}_scale"] = np.where(is_flag | (std < 1e-6), 2.0, 1 / np.maximum(std, 1e-6))
        return Agent(
            self.definition.name, {name: values.astype(np.float32) for name, values in tensors.items()}
        )

    def _sample_features(self, rng: np.random.Generator) -> tuple[Float32Array, Float32Array]:
        bounds, candidates, contexts = split_range(len(self.variants), MAX_NORMALIZATION_VARIANTS), [], []
        for variant, _ in bounds:
            env = CloudEnv(self.create_engine(variant=variant))
            policy = make_policy(self.reference_policy, env)
            observation, _ = env.reset(seed=sample_training_seed(rng))
            for _ in range(NORMALIZATION_STEP_COUNT // len(bounds)):
                valid_rows = observation["candidates"][observation["action_mask"] == 1]
                candidates.append(valid_rows[:: 1 + len(valid_rows) // 64].copy())
                contexts.append(observation["context"])
                observation, _, terminated, _, _ = env.step(policy.select_action())
                if terminated:
                    observation, _ = env.reset()
        return np.concatenate(candidates), np.array(contexts)


def _split_for_training(trace: Any, split: str | None) -> tuple[Trace | None, Trace | None]:
    """Return the part of `trace` to train on, and the part to validate on if that is another one."""
    if trace is None or split == "all" or (split is None and trace.splits):
        return trace, None
    if split is None:
        return split_trace(trace, "train"), split_trace(trace, "validation")
    return split_trace(trace, split), None


def create_setup(
    env_id: str,
    /,
    scenario: str | None = None,
    trace: TrainingTraces = None,
    split: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    variants: Sequence[Mapping[str, Any]] | None = None,
    validation_episodes: int | None = None,
    **config: Any,
) -> TrainingSetup:
    """Validate the arguments, which `train` documents, and split the traces."""
    definition, distribution = load_definition(env_id), []
    seed = validate_int_range("seed", seed, 0, MAX_SEED)
    threads = (os.process_cpu_count() or 1) if threads is None else threads
    threads = validate_int_range("threads", threads, 1, MAX_THREADS)
    if validation_episodes is not None:
        validation_episodes = validate_int_range(
            "validation_episodes", validation_episodes, 1, MAX_VALIDATION_EPISODES
        )
    traces: Any = list(trace.values()) if isinstance(trace, Mapping) else trace
    traces = traces if isinstance(traces, list | tuple) else [traces]
    if not traces:
        raise InputError("Give at least one trace, or None to generate the workload.")
    for each in traces:
        if not isinstance(each, Trace | None):
            raise InputError(f"trace must be what load_trace returns, or a list of those, not {each!r:.80}.")
    split_once = cache(partial(_split_for_training, split=split))
    if variants is not None or len(traces) > 1:
        for each in traces:  # a variant with its own trace is repeated too, so all keep equal weights
            resolved = resolve_variants(
                definition, scenario, each, config, [{}] if variants is None else variants
            )
            for index, variant in enumerate(resolved):
                with add_error_prefix(f"In variants[{index}]: " if variants else ""):
                    if not isinstance(variant.trace, Trace | None):
                        raise InputError(f"trace must be what load_trace returns, not {variant.trace!r:.80}.")
                    distribution.append(TrainingVariant(variant.config, *split_once(variant.trace)))
                    Engine(definition, variant.config, distribution[-1].trace)  # rejects an unsuitable trace
    parts = (None, None) if distribution else split_once(traces[0])
    scenario = definition.select_scenario(scenario, config, traces[0])
    setup = TrainingSetup(
        get_environment_name(env_id),
        scenario,
        config,
        *parts,
        seed,
        threads,
        distribution,
        validation_episodes,
    )
    if split is not None and all(variant.trace is None for variant in setup.variants):
        raise InputError(f"split={split!r} applies to a trace, but there is none.")
    setup.create_engine(variant=0)  # rejects a bad config or an unsuitable trace
    return setup

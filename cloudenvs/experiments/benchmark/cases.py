"""Validates a benchmark request, and expands it into cases: one for each environment and swept config."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import Any

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.experiments.episodes import DEFAULT_EPISODES, Variants, build_episode_seeds
from cloudenvs.experiments.recorded_command import format_cli_args, format_config_args, format_option_value
from cloudenvs.experiments.results import RankingSpec, Sweep
from cloudenvs.experiments.trace_selection import TraceSelection
from cloudenvs.jit import Int64Array
from cloudenvs.policies.observation_options import ObservationOptions
from cloudenvs.policies.references import (
    Policies,
    PolicyReference,
    create_runners,
    get_policy_label,
    list_given_policies,
    parse_policy_reference,
    parse_policy_references,
    validate_unique_labels,
)
from cloudenvs.policies.registry import list_default_policies
from cloudenvs.policies.runners import PolicyRunner
from cloudenvs.policies.user_files import UserFiles
from cloudenvs.registry import load_definition
from cloudenvs.validation import Config

HIGHER_IS_BETTER = ("throughput", "horizon_throughput", "utilization")
PARAMETER_PREFIX = "policy."  # marks a policy parameter that shares its name with a config key
MAX_SWEEP_VALUES = 100

type LabeledSweep = tuple[str, Mapping[str, Any]]  # the key, and its values by label


@dataclass(frozen=True)
class BenchmarkRequest:
    """The arguments of `run_benchmark` that determine its results. They are documented there."""

    environments: Sequence[str]
    policies: Policies | None
    scenario: str | None
    overrides: Mapping[str, Any]
    traces: TraceSelection
    episode_count: int | None
    seed: int
    baselines: bool | None
    sweep: LabeledSweep | None
    rank_by: str
    reference: str | None
    metrics: Sequence[str] | None
    options: ObservationOptions
    variants: Variants
    record: bool

    def format_command(self) -> str:
        """Return the equivalent `bench` command, without `--out`. A policy object appears as `<label>`."""
        policies = [] if self.policies is None else list_given_policies(self.policies)
        names = [
            each if isinstance(each, str | PathLike) else f"<{get_policy_label(each)}>" for each in policies
        ]
        options = {
            "--policy": names,
            "--sweep": self.sweep and f"{self.sweep[0]}={','.join(self.sweep[1])}",
            "--rank-by": None if self.rank_by == "cost" else self.rank_by,
            "--reference": self.reference,
            "--metrics": self.metrics and ",".join(self.metrics),
            "--observation": self.options.observation,
            "--episodes": self.episode_count,
            "--seed": self.seed,
        }
        inputs = [*format_config_args(self.scenario, self.overrides), *self.traces.to_cli_args()]
        flags = [] if self.baselines is None else ["--baselines" if self.baselines else "--no-baselines"]
        command = shlex.join(
            ["cloudenvs", "bench", *self.environments, *inputs, *format_cli_args(options), *flags]
        )
        keywords = ["variants="] * bool(self.variants) + ["wrappers="] * bool(self.options.wrappers)
        return f"{command}  # run from Python, with {' and '.join(keywords)}" if keywords else command


@dataclass(frozen=True, kw_only=True)
class BenchmarkCase(RankingSpec):
    """A ranking that has yet to run: the policies of `runners` on `seeds`, with `config`."""

    config: Config
    overrides: Mapping[str, Any]  # the user's config keys, with the swept one
    seeds: Int64Array
    runners: Sequence[PolicyRunner]
    checksums: Sequence[str]  # of the user's policy files


def label_sweep_values(sweep: Mapping[str, Iterable[Any]] | None) -> LabeledSweep | None:
    """Validate `sweep`, which is `{key: values}` or `{key: {label: value}}`."""
    if not sweep:
        return None
    if not isinstance(sweep, Mapping) or len(sweep) > 1:
        raise InputError(f"A sweep varies one key, as in {{'load': [0.5, 0.9]}}, not {sweep!r:.80}.")
    ((key, values),) = sweep.items()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The sweep of {key} needs a list of values, not {values!r:.80}.")
    if not isinstance(values, Mapping):
        values = {format_option_value(value): value for value in islice(values, MAX_SWEEP_VALUES + 1)}
    if not 1 <= len(values) <= MAX_SWEEP_VALUES:
        raise InputError(f"The sweep of {key} takes 1 to {MAX_SWEEP_VALUES} values.")
    return key, {str(label): value for label, value in values.items()}


def build_benchmark_cases(request: BenchmarkRequest) -> list[BenchmarkCase]:
    """Resolve the configs and policies of `request`, and return its cases."""
    cases, files = [], UserFiles()
    for definition in map(load_definition, request.environments):
        try:
            cases += _build_environment_cases(definition, request, files)
        except InputError as error:
            if len(request.environments) == 1:
                raise
            raise InputError(f"In {definition.name}: {error}") from error
    return cases


def _build_environment_cases(
    definition: EnvDefinition, request: BenchmarkRequest, files: UserFiles
) -> list[BenchmarkCase]:
    overrides = dict(request.overrides)
    if request.record and definition.load_recorder is None:
        raise InputError(f"--record needs a recorder, and the environment {definition.name!r} has none.")
    for metric in request.metrics or ():
        if metric not in definition.metric_descriptions:
            raise make_unknown_choice_error("metric", metric, definition.metric_descriptions)
    rank_by, higher_is_better = _parse_rank_by(definition, request.rank_by)
    requested, baselines = _select_policies(definition.name, request, files)
    swept_overrides: list[tuple[Sweep | None, dict[str, Any]]] = [(None, {})]
    if request.sweep:
        key, values = request.sweep
        if key not in definition.config_class.model_fields:
            requested, sweep = _expand_variants(
                definition, requested, key.removeprefix(PARAMETER_PREFIX), values
            )
            swept_overrides = [(sweep, {})]
        elif key in overrides:
            raise InputError(f"{key} is both set and swept. Leave one out.")
        else:
            swept_overrides = [(Sweep(key, label), {key: value}) for label, value in values.items()]
    # A swept load or size counts as set.
    scenario = definition.select_scenario(
        request.scenario, overrides | swept_overrides[-1][1], request.traces.sources
    )
    configs = []
    for _, swept in swept_overrides:
        configs.append(definition.create_config(scenario, overrides | swept))
        if "machines" in overrides:  # reuse the parsed table, so that its file is read once
            overrides["machines"] = dict(configs[0])["machines"]
    default_count = (
        DEFAULT_EPISODES
        if request.variants and scenario == "replay"
        else definition.get_episode_count(scenario)
    )
    episode_count = default_count if request.episode_count is None else request.episode_count
    seeds = build_episode_seeds(episode_count, request.seed)
    references = validate_unique_labels([*requested, *baselines])
    runners = create_runners(definition.name, references, request.options)
    checksums = [reference.compute_checksum() for reference in requested]
    return [
        BenchmarkCase(
            definition=definition,
            scenario=scenario,
            rank_by=rank_by,
            higher_is_better=higher_is_better,
            sweep=sweep,
            reference=_find_reference_label(request.reference, references),
            shown_metrics=request.metrics,
            config=config,
            overrides=overrides | swept,
            seeds=seeds,
            runners=runners,
            checksums=checksums,
        )
        for (sweep, swept), config in zip(swept_overrides, configs, strict=True)
    ]


def _find_reference_label(name: str | None, references: Sequence[PolicyReference]) -> str | None:
    """Return the label of the policy that `--reference` names, by its label or as `file.py:label`."""
    if name is None:
        return None
    labels = {f"{each.file}:{each.label}": each.label for each in references if each.scope}
    labels |= {each.label: each.label for each in references}
    if name not in labels:
        raise make_unknown_choice_error("reference policy", name, [each.label for each in references])
    return labels[name]


def _parse_rank_by(definition: EnvDefinition, text: str) -> tuple[str, bool]:
    """Parse `metric`, `metric:min` or `metric:max`. Return the metric, and whether higher is better."""
    metric, colon, direction = text.partition(":")
    if metric not in definition.metric_descriptions:
        raise make_unknown_choice_error("metric", metric, definition.metric_descriptions)
    if colon and direction not in ("min", "max"):
        raise make_unknown_choice_error("direction", direction, ("min", "max"))
    return metric, direction == "max" if colon else metric in HIGHER_IS_BETTER


def _select_policies(
    environment: str, request: BenchmarkRequest, files: UserFiles
) -> tuple[list[PolicyReference], list[PolicyReference]]:
    """Return the requested policies, and the baselines to add to them."""
    if request.policies is None and request.baselines is False:
        raise InputError("--no-baselines leaves nothing to run. Add --policy.")
    defaults = [] if request.baselines is False else list_default_policies(environment)
    policies = defaults if request.policies is None else request.policies
    requested = parse_policy_references(environment, policies, files, reserved_labels=defaults)
    registered = [reference.label for reference in requested if reference.is_registered]
    names = [name for name in defaults if name not in registered and (request.baselines or not registered)]
    return requested, [parse_policy_reference(environment, name, files) for name in names]


def _expand_variants(
    definition: EnvDefinition, references: Sequence[PolicyReference], key: str, values: Mapping[str, Any]
) -> tuple[list[PolicyReference], Sweep]:
    """Replace each policy that has the parameter `key` with one variant for each of `values`."""
    expanded, variants = [], {}
    for reference in references:
        if key not in reference.list_parameters():
            expanded.append(reference)
            continue
        for label, value in values.items():
            expanded.append(reference.create_variant(key, label, value))
            variants[expanded[-1].label] = reference.label, label
    if not variants:
        parameters = [name for reference in references for name in reference.list_parameters()]
        keys = dict.fromkeys([*definition.config_class.model_fields, *parameters])
        raise make_unknown_choice_error("config key or policy parameter", key, keys)
    return expanded, Sweep(key, variants=variants)

"""Resolves the policies and cases of a suite run, and runs their episodes."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cloudenvs.errors import InputError, add_error_prefix
from cloudenvs.experiments.benchmark.checkpoint import BenchmarkCheckpoint
from cloudenvs.experiments.episodes import EpisodeSet, EpisodeTable, build_episode_seeds
from cloudenvs.experiments.rollouts import ProgressCallback, run_episodes
from cloudenvs.experiments.suite.cases import FIRST_TEST_SEED, SEEDS_PER_CASE, SuiteCase, list_suite_cases
from cloudenvs.experiments.suite.results import CaseResult, RunKey
from cloudenvs.experiments.suite.trace_cases import select_test_parts
from cloudenvs.experiments.suite.tuned_baselines import TUNED_HEURISTIC, TUNED_PAPER, load_tuned_baselines
from cloudenvs.policies.references import (
    Policy,
    PolicyReference,
    list_given_policies,
    parse_policy_reference,
    parse_policy_references,
    resolve_policies,
    validate_unique_labels,
)
from cloudenvs.policies.registry import PolicySpec, find_policy, get_paper_policy, list_default_policies
from cloudenvs.policies.user_files import UserFiles
from cloudenvs.registry import load_definition
from cloudenvs.traces import Trace

FIRST_TRACE_SEED = FIRST_TEST_SEED + 1_000 * SEEDS_PER_CASE  # offset by each trace's checksum
MAX_RUNS = 1_000
logger = logging.getLogger(__name__)

type SuitePolicies = Policy | Sequence[Policy] | Mapping[str, Policy | Sequence[Policy]]


def _get_heuristic_name(environment: str) -> str:
    return load_tuned_baselines()[environment]["default"][TUNED_HEURISTIC]["policy"].partition("(")[0]


def _list_default_policies(environment: str) -> list[str]:
    """Return the shipped agents, and the strong heuristic and paper's policy with their default values."""
    names = list_default_policies(environment)
    agents = [name for name in names if find_policy(environment, name).kind == "learned"]
    return [*agents, _get_heuristic_name(environment), str(get_paper_policy(environment))]


def _get_baselines(environment: str, case: SuiteCase) -> dict[str, str]:
    """Return the tuned baselines of `case` by label. Nothing is tuned on a trace."""
    tuned = load_tuned_baselines()[environment]
    if case.group == "trace":
        paper_policy = tuned["default"][TUNED_PAPER]["policy"]
        return {TUNED_HEURISTIC: _get_heuristic_name(environment), TUNED_PAPER: paper_policy}
    return {label: baseline["policy"] for label, baseline in tuned[case.name].items()}


@dataclass(frozen=True)
class _PendingCase:
    case: SuiteCase
    baselines: Mapping[str, str]
    table: EpisodeTable


class EnvironmentSuite:
    """The cases of one environment, with all runs of all policies on each.

    Args:
        environment: The environment's short name.
        policies: The policies, as in `run_suite`.
        traces: The whole traces of each trace case, by name. Those of another type are ignored.
        max_episodes: The maximum number of episodes for each case and part of a trace, or None.
        files: Imports each user's file once.
    """

    def __init__(
        self,
        environment: str,
        policies: SuitePolicies | None,
        traces: Mapping[str, Sequence[Trace]],
        max_episodes: int | None,
        files: UserFiles,
    ) -> None:
        self.definition, self.max_episodes = load_definition(environment), max_episodes
        self.references = self._parse_runs(
            _list_default_policies(environment) if policies is None else policies, files
        )
        self.runners = [reference.create_runner(environment) for reference in self.references.values()]
        cases = list_suite_cases(environment)
        self.pending = [self._create_case(case, {None: None}) for case in cases]
        seen_traces = [seen for runner in self.runners for seen in getattr(runner.policy, "seen_traces", ())]
        for name, days in traces.items():
            if type(days[0]) is not self.definition.trace_type:
                continue
            if any(case.name == name for case in cases):
                raise InputError(f"A trace cannot be called {name!r}, which is a generated case.")
            if not (parts := select_test_parts(days, seen_traces)):
                logger.warning("Skipping trace %s in %s: it has no held-out part.", name, environment)
                continue
            episode_count = max(math.ceil(cases[0].episodes / len(parts)), 2)
            first_seed = FIRST_TRACE_SEED + int(days[0].checksum[:4], 16) * SEEDS_PER_CASE
            case = SuiteCase(name, "trace", "default", {}, episode_count, first_seed)
            with add_error_prefix(f"In trace {name}: "):
                self.pending.append(self._create_case(case, parts))

    def _parse_runs(self, policies: SuitePolicies, files: UserFiles) -> dict[RunKey, PolicyReference]:
        environment, references = self.definition.name, {}
        if isinstance(policies, Mapping) and policies:
            for label, given in policies.items():
                if not 1 <= len(runs := list_given_policies(given)) <= MAX_RUNS:
                    raise InputError(f"Policy {label!r} needs 1 to {MAX_RUNS:,} runs, not {len(runs):,}.")
                for index, run in enumerate(map(_compile_agent, runs)):
                    run_label = f"{label} (run {index})" if len(runs) > 1 else str(label)
                    reference = parse_policy_reference(environment, run, files)
                    references[RunKey(str(label), index)] = replace(reference, label=run_label)
        else:
            given = list(map(_compile_agent, list_given_policies(policies)))  # type: ignore[arg-type]
            parsed = parse_policy_references(environment, given, files)
            references = {RunKey(reference.label, 0): reference for reference in parsed}
        for label in {key.policy for key in references} & {TUNED_HEURISTIC, TUNED_PAPER}:
            raise InputError(f"The label {label!r} is reserved for a baseline. Choose another.")
        validate_unique_labels(list(references.values()))
        return references

    def _create_case(self, case: SuiteCase, traces: Mapping[Any, Trace | None]) -> _PendingCase:
        case = replace(case, episodes=min(case.episodes, self.max_episodes or case.episodes))
        baselines = _get_baselines(self.definition.name, case)
        config = self.definition.create_config(case.scenario, case.config)
        seeds = build_episode_seeds(case.episodes, case.first_seed)
        runners = [*self.runners, *resolve_policies(self.definition, baselines)]
        return _PendingCase(
            case, baselines, EpisodeTable(EpisodeSet(self.definition, config, seeds, traces), runners)
        )

    @property
    def tables(self) -> dict[str, EpisodeTable]:
        """The episode table of each case, by a title that is unique among all environments."""
        return {f"{self.definition.name}, {pending.case.name}": pending.table for pending in self.pending}

    def describe_inputs(self) -> dict[str, Any]:
        """Return all that the episodes' results depend on, as JSON values, for the checkpoint."""
        return {
            "policies": [
                [each.label, each.compute_checksum(), _compute_weights_checksum(each.source)]
                for each in self.references.values()
            ],
            "baselines": [pending.baselines for pending in self.pending],
            "traces": [
                trace.checksum
                for table in self.tables.values()
                for trace in table.episodes.traces.values()
                if trace
            ],
        }

    def run_cases(
        self,
        threads: int,
        executor: Executor | None,
        progress: ProgressCallback | None,
        checkpoint: BenchmarkCheckpoint | None,
    ) -> list[CaseResult]:
        """Run the episodes that the tables lack. `run_suite` documents the arguments."""
        keys = [*self.references, RunKey(TUNED_HEURISTIC, 0), RunKey(TUNED_PAPER, 0)]
        total_count, offset = sum(table.is_finished.size for table in self.tables.values()), 0
        results = []
        for pending, (title, table) in zip(self.pending, self.tables.items(), strict=True):
            case_progress = progress and partial(
                _report_progress, progress, pending.case, offset, total_count
            )
            on_chunk = partial(checkpoint.append_chunk, title) if checkpoint else None
            run_episodes(table, threads, executor, case_progress, on_chunk)
            if TUNED_HEURISTIC in table.failures:
                raise table.failures[TUNED_HEURISTIC]
            offset += table.is_finished.size
            results.append(CaseResult.from_table(pending.case, pending.baselines, keys, table))
        return results


def _report_progress(
    progress: ProgressCallback,
    case: SuiteCase,
    offset: int,
    total_count: int,
    label: str,
    finished_count: int,
    _: int,
) -> None:
    progress(f"{case.name}, {label}", offset + finished_count, total_count)


def _compile_agent(policy: Any) -> Policy:
    """Return an `Agent` as a compiled policy, which is faster than its `predict` and names its traces."""
    return policy.to_policy() if hasattr(policy, "to_policy") else policy


def _compute_weights_checksum(policy: object) -> str:
    """Hash a compiled policy's parameters and weights, which can change while its label does not."""
    if not isinstance(policy, PolicySpec):
        return ""
    weights = b"".join(np.asarray(values).tobytes() for values in policy.load_constants().values())
    return hashlib.sha256(repr(policy.parameters).encode() + weights).hexdigest()

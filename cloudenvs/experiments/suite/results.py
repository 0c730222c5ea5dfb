"""The results of a suite run: scores by case, and their summary."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd

from cloudenvs.errors import make_unknown_choice_error
from cloudenvs.experiments.episodes import EpisodeTable
from cloudenvs.experiments.results import get_package_versions
from cloudenvs.experiments.suite import statistics
from cloudenvs.experiments.suite.cases import SUITE_VERSION, CaseGroup, SuiteCase
from cloudenvs.experiments.suite.tuned_baselines import TUNED_HEURISTIC
from cloudenvs.jit import Float64Array

FORMAT_VERSION = 1  # of suite.json and of the CSV files beside it
CASE_GROUPS: tuple[str, ...] = get_args(CaseGroup.__value__)
OVER_EPISODES, OVER_RUNS = "episodes", "runs and episodes"  # the values of the column `interval_over`


class RunKey(NamedTuple):
    """A `policy`'s label, and the index of one training `run` of it."""

    policy: str
    run: int


@dataclass(frozen=True)
class CaseResult:
    """All runs of all policies on one case.

    Args:
        environment: The environment's short name.
        case: The case.
        baselines: The policy that each baseline's label stands for in this case.
        trace_checksums: The checksum of each part of the case's trace, by name.
        scores: The case's rows of `SuiteResult.scores`.
        replicates: The bootstrap replicates of the scores, by replicate and row.
        failures: The error message of each run that failed.
    """

    environment: str
    case: SuiteCase
    baselines: Mapping[str, str]
    trace_checksums: Mapping[str, str]
    scores: pd.DataFrame
    replicates: Float64Array
    failures: Mapping[RunKey, str]

    @classmethod
    def from_table(
        cls, case: SuiteCase, baselines: Mapping[str, str], keys: Sequence[RunKey], table: EpisodeTable
    ) -> Self:
        """Score the finished `table` of `case`, whose runners are the runs in `keys` and its `baselines`."""
        environment, runners = table.episodes.definition.name, dict(zip(keys, table.runners, strict=True))
        failures = {
            key: str(table.failures[runner.label])
            for key, runner in runners.items()
            if runner.label in table.failures
        }
        finished = [key for key in keys if key not in failures]
        metrics = table.metrics[list(map(keys.index, finished))].mean(axis=1)  # over the parts of a trace
        reference = finished.index(RunKey(TUNED_HEURISTIC, 0))
        costs = metrics[..., table.columns.index("cost")]
        scores, replicates = statistics.bootstrap_scores(
            costs, costs[reference], np.random.default_rng(case.first_seed)
        )
        margins, means = (
            statistics.compute_margin(replicates),
            pd.DataFrame(metrics.mean(axis=1), columns=table.columns),
        )
        p99_s = means.get("p99_s", pd.Series(np.nan, means.index))
        columns = {
            "environment": environment,
            "policy": [key.policy for key in finished],
            "kind": [runners[key].kind for key in finished],
            "run": [key.run for key in finished],
            "case": case.name,
            "group": case.group,
            "episodes": table.is_finished[0].size,
            "cost": means["cost"],
            "score": scores,
            "score_low": scores - margins,
            "score_high": scores + margins,
            "p99_ratio": p99_s / p99_s[reference],
            "masked_fraction": means["invalid_actions"] / means["steps"],
        }
        checksums = {name: trace.checksum for name, trace in table.episodes.traces.items() if trace}
        return cls(environment, case, baselines, checksums, pd.DataFrame(columns), replicates, failures)


@dataclass(frozen=True)
class SuiteResult:
    """What `run_suite` returns.

    Args:
        command: A command line that repeats the run.
        cases: The result of each case of each environment.
        is_standard: Whether every case ran all of its episodes.
        created: The time of the run.
        versions: The versions of Python and the main packages.
        output_directory: The directory that holds the run's files, or None if none were written.
    """

    command: str
    cases: Sequence[CaseResult]
    is_standard: bool = True
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())
    versions: Mapping[str, str] = field(default_factory=get_package_versions)
    output_directory: Path | None = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per environment, case, policy and run.

        `cost` is the mean over the episodes, and `score` is that divided by the tuned heuristic's.
        `score_low` and `score_high` bound its 95% interval over episodes. `p99_ratio` divides the mean
        `p99_s` likewise. `masked_fraction` is the fraction of the actions that were invalid.
        """
        return pd.concat([result.scores for result in self.cases], ignore_index=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per environment and policy, best first.

        `iqm` is the interquartile mean of the scores of all runs and cases. `iqm_low` and `iqm_high` bound
        its 95% interval. `interval_over` is "runs and episodes", or "episodes" for a single run, whose
        interval says nothing about training variance. `probability_of_improvement` is the probability that
        a run beats the tuned heuristic on a case. `worst_score` and `worst_p99_ratio` are the highest of the
        cases' means over the runs.
        """
        rows = []
        for result in self.by_environment.values():
            policies = _list_complete_policies(result.cases)
            environment_rows = [_summarize_policy(result.cases, policy) for policy in policies]
            rows += sorted(environment_rows, key=lambda row: row["iqm"])
        return pd.DataFrame(rows)

    @property
    def failures(self) -> list[str]:
        """A message for each run and case that failed. A policy that fails has no row in `summary`."""
        return [
            f"In {result.environment}, {result.case.name}: {message}"
            for result in self.cases
            for message in result.failures.values()
        ]

    @property
    def by_environment(self) -> dict[str, SuiteResult]:
        """The part of this result for each environment."""
        names = dict.fromkeys(result.environment for result in self.cases)
        return {
            name: replace(self, cases=[result for result in self.cases if result.environment == name])
            for name in names
        }

    def select_groups(self, *groups: str) -> SuiteResult:
        """Return the part of this result for some of the cases.

        Args:
            *groups: Any of "inside", "outside" and "trace".
        """
        for group in set(groups) - set(CASE_GROUPS):
            raise make_unknown_choice_error("group", group, CASE_GROUPS)
        return replace(self, cases=[result for result in self.cases if result.case.group in groups])

    def format_json(self) -> str:
        """Return the content of `suite.json`: the command, the versions and the definition of each case."""
        record = {
            "format_version": FORMAT_VERSION,
            "suite_version": SUITE_VERSION,
            "is_standard": self.is_standard,
            "command": self.command,
            "created": self.created.isoformat(timespec="seconds"),
            "versions": self.versions,
            "failures": self.failures,
            "cases": [
                {"environment": result.environment, **asdict(result.case)}
                | {"baselines": result.baselines, "trace_checksums": result.trace_checksums}
                for result in self.cases
            ],
        }
        return json.dumps(record, indent=2) + "\n"


def _list_complete_policies(cases: Sequence[CaseResult]) -> list[str]:
    """Return the policies none of whose runs failed in `cases`. Only those have comparable aggregates."""
    failed = {key.policy for result in cases for key in result.failures}
    return [policy for policy in cases[0].scores["policy"].unique() if policy not in failed]


def stack_scores(cases: Iterable[CaseResult], policy: str, column: str = "score") -> Float64Array:
    """Return `column` of `policy` in `cases`, by run and case."""
    return np.stack([each.scores.loc[each.scores["policy"] == policy, column] for each in cases], axis=-1)


def _summarize_policy(cases: Sequence[CaseResult], policy: str) -> dict[str, Any]:
    scores = stack_scores(cases, policy)
    replicates = np.stack([each.replicates[:, each.scores["policy"] == policy] for each in cases], axis=-1)
    if (scores == scores[0]).all():  # copies of one run are no evidence about training variance
        scores, replicates = scores[:1], replicates[:, :1]
    interval = statistics.compute_iqm_interval(scores, replicates, np.random.default_rng(0))
    return {
        "environment": cases[0].environment,
        "policy": policy,
        "kind": cases[0].scores.loc[cases[0].scores["policy"] == policy, "kind"].iloc[0],
        "runs": len(scores),
        "iqm": interval.estimate,
        "iqm_low": interval.low,
        "iqm_high": interval.high,
        "interval_over": OVER_RUNS if len(scores) > 1 else OVER_EPISODES,
        "probability_of_improvement": statistics.compute_improvement_probability(
            scores, stack_scores(cases, TUNED_HEURISTIC)
        ),
        "worst_score": scores.mean(axis=0).max(),
        "worst_p99_ratio": stack_scores(cases, policy, "p99_ratio").mean(axis=0).max(),
    }

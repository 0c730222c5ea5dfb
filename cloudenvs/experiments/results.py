"""The results of a benchmark, and their files `results.csv` and `run.json`."""

import csv
import io
import json
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.experiments.statistics import LABEL_COLUMNS, get_metric_columns, rank
lazy from cloudenvs.experiments.records import EpisodeRecord

FORMAT_VERSION = 1  # of run.json and of the results.csv beside it
RESULTS_CSV, RUN_JSON, REPORT_HTML = OUTPUT_FILES = ("results.csv", "run.json", "report.html")
RECORDED_PACKAGES = ("cloudenvs", "gymnasium", "numba", "numpy", "pandas", "scikit-fuzzy", "scipy")

type PlotFunction = Callable[[Axes], None]  # as a dataclass annotation, `Axes` would import Matplotlib


@dataclass(frozen=True)
class TraceRecord:
    """The provenance of a trace, as stored in `run.json`.

    Args:
        name: The trace's label in tables.
        path: The path or name that it was loaded from.
        format: The name of its file format.
        checksum: A hash of the rows that were used.
        summary: A one-line description of those rows.
        options: The options with which it was read and split.
    """

    name: str
    path: str
    format: str
    checksum: str
    summary: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    """The position of a result in a sweep over a config key or a policy parameter.

    Args:
        key: The swept config key or policy parameter.
        value: The config key's value in this result, or None in a sweep over a policy parameter.
        variants: In a sweep over a policy parameter, `{label: (policy, value)}` for each swept policy.
    """

    key: str
    value: str | None = None
    variants: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def setting(self) -> str | None:
        """The text `key=value`, or None in a sweep over a policy parameter."""
        return None if self.value is None else f"{self.key}={self.value}"


@dataclass(frozen=True, kw_only=True)
class RankingSpec:
    """What one ranking of a benchmark compares.

    Args:
        definition: The environment.
        scenario: The scenario's name.
        rank_by: The metric by which policies are ranked.
        higher_is_better: Whether the highest mean of `rank_by` ranks first.
        sweep: The ranking's position in a sweep, if any.
        reference: The policy from which differences are taken, or None for the best.
        shown_metrics: The metrics beside the ranked one, or None for the environment's summary metrics.
    """

    definition: EnvDefinition
    scenario: str
    rank_by: str = "cost"
    higher_is_better: bool = False
    sweep: Sweep | None = None
    reference: str | None = None
    shown_metrics: Sequence[str] | None = None

    @property
    def title(self) -> str:
        """The environment's name, with the swept setting if there is one. It is unique within a run."""
        name = self.definition.name
        return f"{name}, {self.sweep.setting}" if self.sweep and self.sweep.setting else name

    def add_label_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the columns `environment` and, if a config key is swept, `sweep`."""
        table = table.assign(environment=self.definition.name)
        return table.assign(sweep=self.sweep.setting) if self.sweep and self.sweep.setting else table


@dataclass(frozen=True, kw_only=True)
class Result(RankingSpec):
    """The episodes of all policies on one environment with one config.

    Args:
        config: The config as JSON values, without the keys that the user's machines or trace replace.
        table: A row per policy and episode, as `evaluate` returns it.
        lower_bound: The mean lower bound on the cost of the same episodes, if the environment has one.
        simulation: Paragraphs that state what was simulated.
        variants: The config and trace of each variant, if episodes draw from variants.
        records: With `record`, each policy's first episode, by trace name and policy label.
    """

    config: Mapping[str, Any]
    table: pd.DataFrame
    lower_bound: float | None = None
    simulation: Sequence[str] = ()
    variants: Sequence[Mapping[str, Any]] = ()
    records: Mapping[tuple[Any, str], EpisodeRecord] = field(default_factory=dict)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per policy, best first, with the columns of `statistics.rank`."""
        return rank(self.table, self.rank_by, highest=self.higher_is_better, reference=self.reference)

    @property
    def reference_policy(self) -> str:
        """The policy from which the ranking's differences are taken."""
        return self.reference or str(self.ranking.index[0])

    @cached_property
    def means(self) -> pd.DataFrame:
        """Each policy's mean of every metric, in ranked order."""
        return self.table.groupby("policy")[get_metric_columns(self.table)].mean().loc[self.ranking.index]

    @cached_property
    def seeds(self) -> list[int]:
        """The episodes' seeds, in ascending order."""
        return sorted(self.table["seed"].unique().tolist())


def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that affect results."""
    return {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES}


@dataclass(frozen=True)
class Run:
    """All results of one benchmark.

    Args:
        command: A command line that repeats the benchmark.
        results: One per environment, or per environment and value of a swept config key.
        traces: The provenance of each trace.
        failures: `{result title: {policy: error message}}` for the policies that raised an error.
        created: The time of the run.
        versions: The versions of Python and the main packages.
        output_directory: The directory that holds the run's files, or None if none were written.
    """

    command: str
    results: Sequence[Result]
    traces: Sequence[TraceRecord] = ()
    failures: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())
    versions: Mapping[str, str] = field(default_factory=get_package_versions)
    output_directory: Path | None = None

    @property
    def by_environment(self) -> dict[str, list[Result]]:
        """The results of each environment: one, or one for each value of a swept config key."""
        return {
            name: list(group) for name, group in groupby(self.results, lambda result: result.definition.name)
        }

    @property
    def table(self) -> pd.DataFrame:
        """The rows of `results.csv`: one per environment, policy and episode."""
        return _concatenate_tables(result.add_label_columns(result.table) for result in self.results)


@dataclass(frozen=True)
class Chart:
    """A figure that has not been rendered yet.

    Args:
        name: Identifies the chart in file names.
        caption: The text below it.
        plot: Draws it on the given Matplotlib axes.
        row_count: The number of labels or legend entries, which sets the height.
        width_in: The width in inches.
    """

    name: str
    caption: str
    plot: PlotFunction
    row_count: int
    width_in: float = 4.8


def _concatenate_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    labels = [column for column in LABEL_COLUMNS if column in table]
    return table[labels + [column for column in table.columns if column not in labels]]


def format_rows_csv(tables: Iterable[pd.DataFrame]) -> str:
    """Return the rows of all `tables` as CSV, with the label columns first."""
    table = _concatenate_tables(tables)
    # A leading apostrophe stops spreadsheets from evaluating a cell as a formula.
    table, text = table.replace(r"^(?=\s*[=+\-@])", "'", regex=True), io.StringIO()
    rows = np.where(table.isna(), "", table.to_numpy(object)).tolist()
    csv.writer(text).writerows([table.columns, *rows])  # twice as fast as DataFrame.to_csv
    return text.getvalue()


def format_run_json(run: Run) -> str:
    """Return the settings, versions and traces of `run` as JSON."""
    record = {
        "format_version": FORMAT_VERSION,
        "command": run.command,
        "created": run.created.isoformat(timespec="seconds"),
        "platform": platform.platform(),
        "versions": run.versions,
        "traces": [vars(trace) for trace in run.traces],
        "failures": run.failures,
        "environments": {
            result.title: {
                "id": result.definition.id,
                "scenario": result.scenario,
                "config": result.config,
                "variants": result.variants,
                "simulation": result.simulation,
                "policies": result.table["policy"].unique().tolist(),
                "seeds": result.seeds,
                "ranked_by": f"{result.rank_by}:{'max' if result.higher_is_better else 'min'}",
                "reference": result.reference,
                "mean_lower_bound": result.lower_bound,
            }
            for result in run.results
        },
    }
    return json.dumps(record, indent=2) + "\n"

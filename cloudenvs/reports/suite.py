"""`run_suite`: runs the standard suite, and writes its data files and its report."""

import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path

from cloudenvs.errors import InputError, add_error_prefix
from cloudenvs.experiments.benchmark.checkpoint import CHECKPOINT_FILE, BenchmarkCheckpoint
from cloudenvs.experiments.episodes import MAX_EPISODES
from cloudenvs.experiments.executors import open_executor
from cloudenvs.experiments.recorded_command import format_cli_args
from cloudenvs.experiments.results import REPORT_HTML, format_rows_csv, get_package_versions
from cloudenvs.experiments.rollouts import ProgressCallback
from cloudenvs.experiments.suite.cases import SUITE_ENVIRONMENTS, get_suite_environment, list_suite_cases
from cloudenvs.experiments.suite.results import SuiteResult
from cloudenvs.experiments.suite.runner import EnvironmentSuite, SuitePolicies
from cloudenvs.experiments.suite.trace_cases import list_fetched_traces, load_case_traces
from cloudenvs.experiments.trace_selection import TraceSelection, TraceSources
from cloudenvs.filesystem import create_run_directory, write_files
from cloudenvs.parallel import MAX_THREADS
from cloudenvs.policies.references import get_policy_label, list_given_policies
from cloudenvs.policies.user_files import UserFiles
from cloudenvs.registry import load_definition
from cloudenvs.reports.benchmark import EXPORT_DIRECTORY, validate_run_directory
from cloudenvs.traces import Trace
from cloudenvs.validation import validate_int_range
lazy from cloudenvs.reports.suite_page import build_suite_export_files, render_suite_html

SCORES_CSV, SUMMARY_CSV, SUITE_JSON = "scores.csv", "summary.csv", "suite.json"
OUTPUT_NAMES = (SCORES_CSV, SUMMARY_CSV, SUITE_JSON, REPORT_HTML, EXPORT_DIRECTORY)
logger = logging.getLogger(__name__)


def run_suite(
    env_id: str | Sequence[str] | None = None,
    policies: SuitePolicies | None = None,
    *,
    traces: TraceSources | TraceSelection = None,
    episodes: int | None = None,
    threads: int = 1,
    progress: ProgressCallback | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    output_directory: str | PathLike[str] | None = None,
    create_subdirectory: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    on_start: Callable[[str], None] | None = None,
    on_result: Callable[[SuiteResult], None] | None = None,
) -> SuiteResult:
    """Score policies on the standard suite, against baselines that are tuned for each case.

    Args:
        env_id: An environment's name or Gymnasium id, or a list of them. None selects all five.
        policies: `{label: [run, ...]}` with a policy for each training run, or policies as `evaluate` takes
            them, each a single run. None selects the shipped agents, and the strong heuristic and the
            paper's policy with their default parameters. The tuned baselines are always added.
        traces: Real traces, each of which becomes a case: `{name: trace}`, or a list of traces or paths.
            None selects the fetched traces, and `{}` selects none.
        episodes: A limit on the episodes of each case, for a quick check. The result is then not standard.
        threads: The number of threads for compiled policies. Results do not depend on it.
        progress: Called as `progress(label, finished_count, total_count)`. Each environment counts from 0.
        executor: A `concurrent.futures.Executor` that runs the episodes.
        scheduler: The address of a Dask scheduler that runs the episodes, in place of `executor`.
        output_directory: Where to write `scores.csv`, `summary.csv`, `suite.json`, `report.html` and
            `export/`. None writes nothing.
        create_subdirectory: Whether to write to a new subdirectory of it, named after the current time.
        overwrite: Whether to replace the files of an earlier run.
        resume: Whether to continue the interrupted run in `output_directory`, if there is one.
        on_start: Called with each environment's name before its cases run.
        on_result: Called with each environment's part of the result when it is complete.

    Returns:
        The result, with the tables `scores` and `summary`.

    Raises:
        InputError: If an argument is invalid, which is checked before the first episode, or if a file
            cannot be written.

    Example:
        >>> result = cloudenvs.run_suite("provisioning", {"mine": ["out/seed-0", "out/seed-1"]})
        >>> result.summary[["policy", "iqm", "iqm_low", "iqm_high"]]
    """
    validate_int_range("threads", threads, 1, MAX_THREADS)
    if episodes is not None:
        validate_int_range("episodes", episodes, 2, MAX_EPISODES)
    if executor and scheduler:
        raise InputError("Give executor or scheduler, not both.")
    if resume and (output_directory is None or create_subdirectory or overwrite):
        raise InputError("--resume needs the --out of the interrupted run, and no --overwrite.")
    directory = None if output_directory is None else Path(output_directory)
    if directory:
        validate_run_directory(
            directory, OUTPUT_NAMES, overwrite=overwrite or create_subdirectory, resume=resume
        )
    env_ids = [env_id] if isinstance(env_id, str) else env_id or SUITE_ENVIRONMENTS
    environments = list(dict.fromkeys(map(get_suite_environment, env_ids)))
    selection = traces if isinstance(traces, TraceSelection) else TraceSelection(traces)
    selection, case_traces = _load_traces(selection, environments)
    suites, files = [], UserFiles()
    for environment in environments:
        with add_error_prefix(f"In {environment}: " if len(environments) > 1 else ""):
            suites.append(EnvironmentSuite(environment, policies, case_traces, episodes, files))
    most_episodes = max(case.episodes for name in environments for case in list_suite_cases(name))
    command = _format_command(environments, policies, selection, episodes)
    result = SuiteResult(command, [], is_standard=episodes is None or episodes >= most_episodes)

    with open_executor(scheduler) as dask_executor:
        checkpoint = None
        if directory:
            directory = create_run_directory(directory, datetime.now()) if create_subdirectory else directory
            checkpoint = _open_checkpoint(directory, command, suites, resume)
        try:
            for suite in suites:
                if on_start:
                    on_start(suite.definition.name)
                cases = suite.run_cases(threads, executor or dask_executor, progress, checkpoint)
                result = replace(result, cases=[*result.cases, *cases], output_directory=directory)
                if on_result:
                    on_result(replace(result, cases=cases))
        except KeyboardInterrupt, InputError:
            if checkpoint:
                logger.warning("\nInterrupted. %s", checkpoint.describe_resume())
            raise
    if directory and checkpoint:
        _write_suite_files(result, directory)
        checkpoint.remove_files()
    for message in result.failures:
        logger.error("%s", message)
    return result


def _load_traces(
    selection: TraceSelection, environments: Sequence[str]
) -> tuple[TraceSelection, dict[str, list[Trace]]]:
    """Return the selection that is in effect for `environments`, and its traces by case name."""
    is_given = selection.sources is not None
    if not is_given:
        selection.load_traces()  # rejects reader options that come without a trace
        selection = TraceSelection(list_fetched_traces())
    traces = load_case_traces(selection)
    trace_types = {load_definition(name).trace_type for name in environments}
    for name, days in traces.items():
        if is_given and type(days[0]) not in trace_types:
            raise InputError(
                f"Trace {name} holds {type(days[0]).__name__.lower()}, which {' and '.join(environments)} "
                "cannot replay."
            )
    return selection if is_given else TraceSelection(), traces


def _format_command(
    environments: Sequence[str],
    policies: SuitePolicies | None,
    selection: TraceSelection,
    episodes: int | None,
) -> str:
    """Return the equivalent `suite` command, without `--out`. A policy object appears as `<label>`."""
    groups = policies if isinstance(policies, Mapping) else {None: [] if policies is None else policies}
    names = [
        ("" if label is None or label == run else f"{label}=")
        + (str(run) if isinstance(run, str | PathLike) else f"<{get_policy_label(run)}>")
        for label, runs in groups.items()
        for run in list_given_policies(runs)
    ]
    arguments = [*format_cli_args({"--policy": names, "--episodes": episodes}), *selection.to_cli_args()]
    if selection.sources is not None and not selection.list_sources():
        arguments.append("--no-traces")
    return shlex.join(["cloudenvs", "suite", *environments, *arguments])


def _open_checkpoint(
    directory: Path, command: str, suites: Sequence[EnvironmentSuite], resume: bool
) -> BenchmarkCheckpoint:
    inputs = [suite.describe_inputs() for suite in suites]
    identity = {key: [each[key] for each in inputs] for key in inputs[0]}
    return BenchmarkCheckpoint(
        directory,
        {"command": command, **identity, "package versions": get_package_versions()},
        {title: table for suite in suites for title, table in suite.tables.items()},
        resume=resume and (directory / CHECKPOINT_FILE).exists(),
    )


def _write_suite_files(result: SuiteResult, directory: Path) -> None:
    # The data is written first, so that an error while drawing cannot lose it.
    tables = {SCORES_CSV: format_rows_csv([result.scores]), SUMMARY_CSV: format_rows_csv([result.summary])}
    write_files(directory, tables | {SUITE_JSON: result.format_json()})
    write_files(directory, {REPORT_HTML: render_suite_html(result)})
    write_files(directory / EXPORT_DIRECTORY, build_suite_export_files(result))

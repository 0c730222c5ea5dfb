"""`run_benchmark`: runs a benchmark, and writes its data files and its report."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from cloudenvs.errors import InputError
from cloudenvs.experiments import results
from cloudenvs.experiments.benchmark.cases import BenchmarkRequest, label_sweep_values
from cloudenvs.experiments.benchmark.checkpoint import CHECKPOINT_FILE
from cloudenvs.experiments.benchmark.runner import BenchmarkRunner, ResultCallback
from cloudenvs.experiments.episodes import Variants
from cloudenvs.experiments.executors import open_executor
from cloudenvs.experiments.results import Run
from cloudenvs.experiments.rollouts import ProgressCallback
from cloudenvs.experiments.trace_selection import TraceSelection, TraceSources
from cloudenvs.filesystem import create_run_directory, validate_output_directory, write_files
from cloudenvs.parallel import MAX_THREADS
from cloudenvs.policies.observation_options import ObservationOptions, Wrapper
from cloudenvs.policies.references import Policies
from cloudenvs.registry import get_environment_name
from cloudenvs.validation import validate_int_range
lazy from cloudenvs.experiments.benchmark.recording import build_record_files
lazy from cloudenvs.reports.benchmark_page import render_report_html
lazy from cloudenvs.reports.export import build_export_files

EXPORT_DIRECTORY, RECORDS_DIRECTORY = "export", "records"
logger = logging.getLogger(__name__)


def run_benchmark(
    env_id: str | Sequence[str] | None = None,
    policies: Policies | None = None,
    episodes: int | None = None,
    seed: int = 0,
    scenario: str | None = None,
    trace: TraceSources = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    executor: Executor | None = None,
    *,
    trace_format: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    interval: float | None = None,
    time_unit: str | None = None,
    usage_unit: str | None = None,
    long_gaps: str | None = None,
    split: str | None = None,
    baselines: bool | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    rank_by: str = "cost",
    reference: str | None = None,
    metrics: Sequence[str] | None = None,
    observation: str | None = None,
    wrappers: Sequence[Wrapper] = (),
    variants: Variants = None,
    scheduler: str | None = None,
    output_directory: str | PathLike[str] | None = None,
    create_subdirectory: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    export: bool = False,
    record: bool = False,
    on_start: Callable[[str], None] | None = None,
    on_result: ResultCallback | None = None,
    config: Mapping[str, Any] | None = None,
    **overrides: Any,
) -> Run:
    """Rank policies on the same episodes. This is what `cloudenvs bench` calls.

    Args:
        env_id: An environment's name or Gymnasium id, or a list of them. None selects every environment
            that can replay `trace`, or all if there is no trace.
        policies: The policies, as in `evaluate`. None selects the baselines.
        episodes: The number of episodes for each policy and trace. By default, the scenario's.
        seed: The first episode's seed.
        scenario: The named config to start from, as in `evaluate`. A swept load or size counts as set.
        trace: A trace, a path or a fetched trace's name; a list of those; or `{name: trace}`.
        threads: The number of cores on which to compile and run policies. The default is all that are
            available. Results do not depend on it.
        progress: Called as `progress(label, finished_count, total_count)`. Each ranking counts from 0.
        executor: A `concurrent.futures.Executor` that runs the episodes.
        trace_format: The format of the trace files, as in `load_trace`.
        columns: The trace files' column names, as in `load_trace`.
        interval: The seconds between usage samples, as in `load_trace`.
        time_unit: The unit of numeric times, as in `load_trace`.
        usage_unit: The unit of CPU usage, as in `load_trace`.
        long_gaps: What to do with long gaps in usage, as in `load_trace`.
        split: The part of each trace: "train", "validation", "test" or "all". By default, all of it, or a
            held-out part if an agent among `policies` was trained on it.
        baselines: Whether to add the baselines. By default they are added unless `policies` names one.
        sweep: One config key or policy parameter with its values, as in `{"load": [0.5, 0.9]}`. The values
            may be `{label: value}`.
        rank_by: The metric to rank by. The suffix ":min" or ":max" sets the direction.
        reference: The label of the policy from which paired differences are taken. The default is the best.
        metrics: The metrics that tables show beside the ranked one. `results.csv` always has all.
        observation: "dict" or "flat", as in `evaluate`.
        wrappers: Gymnasium wrappers for Python policies, as in `evaluate`.
        variants: What each episode draws from, as in `evaluate`.
        scheduler: The address of a Dask scheduler that runs the episodes, in place of `executor`.
        output_directory: Where to write `results.csv`, `run.json` and `report.html`. None writes nothing.
        create_subdirectory: Whether to write to a new subdirectory of it, named after the current time.
        overwrite: Whether to replace the files of an earlier run.
        resume: Whether to continue the interrupted run in `output_directory`, if there is one.
        export: Whether to also write tables as Markdown and LaTeX, and figures as SVG and PDF.
        record: Whether to record each policy on the first seed, for `records/` and the report's plots.
        on_start: Called with the environment's name before each ranking runs.
        on_result: Called as `on_result(result, trace_records)` when a ranking is complete.
        config: Config keys as a dictionary, for keys that share a name with one of these parameters.
        **overrides: Config keys that override the scenario's.

    Returns:
        The run. `table` holds the rows of `results.csv`, and `results` holds a `Result` for each ranking.
        A policy that fails has no rows; its error is logged, and kept in `failures`.

    Raises:
        InputError: If an argument is invalid, which is checked before the first episode, or if a file
            cannot be written.
    """
    core_count = min(os.process_cpu_count() or 1, MAX_THREADS)
    threads = validate_int_range("threads", core_count if threads is None else threads, 1, MAX_THREADS)
    if not isinstance(metrics, list | tuple | None):
        raise InputError(f"metrics must be a list of names, not {metrics!r:.80}.")
    if executor and scheduler:
        raise InputError("Give executor or scheduler, not both.")
    if resume and (output_directory is None or create_subdirectory or overwrite):
        raise InputError("--resume needs the --out of the interrupted run, and no --overwrite.")
    directory = None if output_directory is None else Path(output_directory)
    if directory:
        protected_names = [*results.OUTPUT_FILES, *[EXPORT_DIRECTORY] * export, *[RECORDS_DIRECTORY] * record]
        validate_run_directory(
            directory, protected_names, overwrite=overwrite or create_subdirectory, resume=resume
        )
    elif export or create_subdirectory:
        raise InputError("export and create_subdirectory need an output_directory.")
    env_ids = [env_id] if isinstance(env_id, str) else env_id or []
    request = BenchmarkRequest(
        environments=list(dict.fromkeys(map(get_environment_name, env_ids))),
        policies=policies,
        scenario=scenario,
        overrides={**(config or {}), **overrides},
        traces=TraceSelection(
            trace,
            trace_format,
            columns,
            interval,
            split,
            time_unit=time_unit,
            usage_unit=usage_unit,
            long_gaps=long_gaps,
        ),
        episode_count=episodes,
        seed=seed,
        baselines=baselines,
        sweep=label_sweep_values(sweep),
        rank_by=rank_by,
        reference=reference,
        metrics=metrics,
        options=ObservationOptions(observation, wrappers),
        variants=variants,
        record=record,
    )
    runner = BenchmarkRunner(request)

    with open_executor(scheduler) as dask_executor:
        if directory:
            directory = create_run_directory(directory, datetime.now()) if create_subdirectory else directory
            runner.open_checkpoint(directory, resume=resume and (directory / CHECKPOINT_FILE).exists())
        try:
            run = runner.run_cases(threads, executor or dask_executor, progress, on_start, on_result)
            if directory and run.results:
                _write_run_files(run, directory, export)
        except KeyboardInterrupt:
            if runner.checkpoint:
                runner.write_partial_csv(runner.checkpoint)
            raise
    if runner.checkpoint:
        runner.checkpoint.remove_files()
    if directory and create_subdirectory and not run.results:
        directory.rmdir()
    for title, messages in run.failures.items():
        for message in messages.values():
            logger.error("In %s: %s", title, message)
    return replace(run, output_directory=directory if run.results else None)


def validate_run_directory(
    directory: Path, protected_names: Iterable[str], *, overwrite: bool, resume: bool
) -> None:
    """Raise `InputError` unless a run can write to its directory without losing an earlier run's files.

    Args:
        directory: The output directory.
        protected_names: The files that the run writes.
        overwrite: Whether it may replace them.
        resume: Whether it continues an interrupted run.
    """
    validate_output_directory(directory)
    is_unfinished = (directory / CHECKPOINT_FILE).exists()
    if overwrite or (resume and is_unfinished):
        return
    if is_unfinished:
        raise InputError(f"{directory} holds an unfinished run. Add --resume, or --overwrite.")
    if resume and any((directory / name).exists() for name in (results.RUN_JSON, results.REPORT_HTML)):
        raise InputError(f"The run in {directory} has finished: there is nothing to resume.")
    validate_output_directory(directory, protected_names)
    if resume:
        logger.warning("Nothing to resume in %s: starting a new run.", directory)


def _write_run_files(run: Run, directory: Path, export: bool) -> None:
    # The data is written first, so that an error while drawing cannot lose it.
    csv_text, json_text = results.format_rows_csv([run.table]), results.format_run_json(run)
    write_files(directory, {results.RESULTS_CSV: csv_text, results.RUN_JSON: json_text})
    for environment, environment_results in run.by_environment.items():
        if any(result.records for result in environment_results):
            write_files(directory / RECORDS_DIRECTORY, build_record_files(environment, environment_results))
    write_files(directory, {results.REPORT_HTML: render_report_html(run)})
    if export:
        write_files(directory / EXPORT_DIRECTORY, build_export_files(run))

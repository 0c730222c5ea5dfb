"""Runs the cases of a benchmark, and checkpoints their episodes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.errors import InputError
from cloudenvs.experiments import results
from cloudenvs.experiments.benchmark.cases import BenchmarkCase, BenchmarkRequest, build_benchmark_cases
from cloudenvs.experiments.benchmark.checkpoint import PARTIAL_CSV, BenchmarkCheckpoint
from cloudenvs.experiments.descriptions import FIRST_VALID, dump_effective_config
from cloudenvs.experiments.episodes import EpisodeSet, EpisodeTable, resolve_trace_variants
from cloudenvs.experiments.lower_bounds import summarize_episodes
from cloudenvs.experiments.precompilation import precompile_policies
from cloudenvs.experiments.results import RankingSpec, Result, Run, TraceRecord
from cloudenvs.experiments.rollouts import ProgressCallback, run_episodes
from cloudenvs.experiments.trace_selection import find_compatible_environments, validate_variant_traces
from cloudenvs.filesystem import write_files
from cloudenvs.policies.registry import PolicySpec
from cloudenvs.registry import ENVIRONMENTS
lazy from cloudenvs.experiments.benchmark.recording import record_first_episodes

logger = logging.getLogger(__name__)

type ResultCallback = Callable[[Result, Sequence[TraceRecord]], None]


class BenchmarkRunner:
    """Resolves and validates the configs, policies and traces of `request`, and then runs its cases."""

    def __init__(self, request: BenchmarkRequest) -> None:
        # Loading a trace is slow, so it comes last unless it determines the environments.
        if not request.environments:
            loaded = [trace for _, trace in request.traces.load_traces().values()]
            names = find_compatible_environments(loaded) if loaded else list(ENVIRONMENTS)
            request = replace(request, environments=names)
        self.cases = build_benchmark_cases(request)
        # The recorded command names the resolved scenario, unless each environment or variant has its own.
        scenario, *others = {case.scenario for case in self.cases}
        self.request = request if others or request.variants else replace(request, scenario=scenario)
        seen_by_agent = {
            runner.label: runner.policy.seen_traces
            for case in self.cases
            for runner in case.runners
            if isinstance(runner.policy, PolicySpec)
        }
        parts, self.trace_records = request.traces.select_parts(seen_by_agent)
        traces: Mapping[Any, Any] = parts or {None: None}
        self.tables = {}
        for case in self.cases:
            variants = resolve_trace_variants(
                case.definition, request.scenario, traces, case.overrides, request.variants
            )
            episodes = EpisodeSet(case.definition, case.config, case.seeds, traces, variants)
            self.tables[case.title] = EpisodeTable(episodes, case.runners)
        validate_variant_traces(request.variants or (), seen_by_agent)
        self.checkpoint: BenchmarkCheckpoint | None = None

    def open_checkpoint(self, directory: Path, *, resume: bool) -> None:
        """Save finished episodes in `directory` from now on. With `resume`, first load those it holds."""
        policies = self.request.policies
        identity = {
            "command": replace(self.request, rank_by="cost", reference=None, metrics=None).format_command(),
            "labels": list(map(str, policies)) if isinstance(policies, Mapping) else None,
            "config": [case.config.model_dump(mode="json") for case in self.cases],
            "variants": [_dump_variants(table.episodes) for table in self.tables.values()]
            if self.request.variants
            else None,
            "policy files": [case.checksums for case in self.cases],
            "traces": [record.checksum for record in self.trace_records],
            "package versions": results.get_package_versions(),
        }
        self.checkpoint = BenchmarkCheckpoint(directory, identity, self.tables, resume=resume)

    def run_cases(
        self,
        threads: int,
        executor: Executor | None,
        progress: ProgressCallback | None,
        on_start: Callable[[str], None] | None,
        on_result: ResultCallback | None,
    ) -> Run:
        """Run every case. `run_benchmark` documents the arguments `threads` to `on_result`."""
        case_results, failures = [], {}
        for case in self.cases:
            table, checkpoint = self.tables[case.title], self.checkpoint
            if on_start:
                on_start(case.definition.name)
            if case is self.cases[0] and executor is None and threads > 1:
                precompile_policies(self._list_compiled_policies(), threads)
            try:
                on_chunk = partial(checkpoint.append_chunk, case.title) if checkpoint else None
                run_episodes(table, threads, executor, progress, on_chunk)
            except InputError as error:
                raise InputError(
                    f"{error} {checkpoint.describe_resume()}" if checkpoint else error
                ) from error
            if table.failures:
                failures[case.title] = {
                    label: str(error) if repr(label) in str(error) else f"{label!r}: {error}"
                    for label, error in table.failures.items()
                }
            if len(table.failures) < len(case.runners):
                case_results.append(_build_result(case, table, threads, record=self.request.record))
                if on_result:
                    on_result(case_results[-1], self.trace_records)
        return Run(self.request.format_command(), case_results, self.trace_records, failures)

    def _list_compiled_policies(self) -> Iterator[tuple[EnvDefinition, PolicySpec]]:
        for case in self.cases:
            specs = [runner.policy for runner in case.runners if runner.is_thread_safe and not runner.scope]
            yield from ((case.definition, spec) for spec in [*specs, FIRST_VALID])

    def write_partial_csv(self, checkpoint: BenchmarkCheckpoint) -> None:
        """After an interruption, write the finished rows beside `checkpoint`, and log how to resume."""
        frames = [
            case.add_label_columns(self.tables[case.title].to_frame())
            for case in self.cases
            if self.tables[case.title].is_finished.any()
        ]
        logger.warning("\nInterrupted. %s", checkpoint.describe_resume())
        if frames:
            write_files(checkpoint.path.parent, {PARTIAL_CSV: results.format_rows_csv(frames)})
            logger.warning("The finished rows are also in %s.", checkpoint.path.with_name(PARTIAL_CSV))


def _build_result(case: BenchmarkCase, table: EpisodeTable, threads: int, *, record: bool) -> Result:
    simulation, lower_bound = summarize_episodes(table.episodes, threads)
    if case.reference in table.failures:
        logger.warning("The reference %s failed, so differences are from the best policy.", case.reference)
        case = replace(case, reference=None)
    return Result(
        **{field.name: getattr(case, field.name) for field in fields(RankingSpec)},
        config=dump_effective_config(case.config, has_trace=list(table.episodes.traces) != [None]),
        table=table.to_frame(),
        lower_bound=lower_bound,
        simulation=simulation,
        variants=_dump_variants(table.episodes),
        records=record_first_episodes(table) if record else {},
    )


def _dump_variants(episodes: EpisodeSet) -> list[dict[str, Any]]:
    """Return the variants of the first trace as JSON values. Those of other traces differ only in it."""
    return [
        {
            "config": dump_effective_config(config, has_trace=trace is not None),
            "trace": None if trace is None else {"name": trace.name, "checksum": trace.checksum},
        }
        for config, trace in next(iter(episodes.variants.values()), ())
    ]

"""Loads traces with their provenance, and selects the part of each that an experiment uses."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.experiments.recorded_command import format_cli_args
from cloudenvs.experiments.results import TraceRecord
from cloudenvs.registry import ENVIRONMENTS, load_definition
from cloudenvs.traces import FORMATS, Jobs, Trace, load_trace, split_trace
from cloudenvs.traces.base import Split
from cloudenvs.traces.download import locate_trace
from cloudenvs.traces.provenance import DEFAULT_SPLITS, SeenTrace, find_seen_rows, find_unseen_split
from cloudenvs.traces.split import DEFAULT_SHARES, PARTS, compute_row_mask

WHOLE_TRACE = "all"  # the value of `split` that selects every row
IN_MEMORY = "in memory"  # the recorded path and format of a trace that was passed as an object
logger = logging.getLogger(__name__)

type TraceSource = str | PathLike[str] | Trace
type TraceSources = TraceSource | Sequence[TraceSource] | Mapping[str, TraceSource] | None
type SeenTraces = Mapping[str, Sequence[SeenTrace]]  # by the label of the agent that was trained on them


class LoadedTrace(NamedTuple):
    """An unsplit `trace`, and the `path` that it was loaded from, if any."""

    path: str | None
    trace: Any


@dataclass(frozen=True)
class TraceSelection:
    """The traces of an experiment: where they are, how to read them, and which part to use.

    Args:
        sources: A path, a fetched trace's name or a trace; a list of those; or `{name: source}`.
        format: The format of the files, as in `load_trace`.
        columns: The files' column names, as in `load_trace`.
        interval: The seconds between usage samples, as in `load_trace`.
        time_unit: The unit of numeric times, as in `load_trace`.
        usage_unit: The unit of CPU usage, as in `load_trace`.
        long_gaps: What to do with long gaps in usage, as in `load_trace`.
        split: "train", "validation", "test" or "all". None selects all rows, unless an agent has seen some.
    """

    sources: TraceSources = None
    format: str | None = None
    columns: Mapping[str, str | None] | None = None
    interval: float | None = None
    split: str | None = None
    time_unit: str | None = None
    usage_unit: str | None = None
    long_gaps: str | None = None
    _loaded: dict[str, LoadedTrace] = field(default_factory=dict, init=False, repr=False, compare=False)

    def list_sources(self) -> list[TraceSource]:
        """Return `sources` as a list."""
        sources = list(self.sources.values()) if isinstance(self.sources, Mapping) else self.sources
        return list(sources) if isinstance(sources, list | tuple) else [] if sources is None else [sources]  # type: ignore[list-item]

    def to_cli_args(self) -> list[str]:
        """Return the equivalent command-line options. A trace object appears as its name in brackets."""
        paths = [f"<{each.name}>" if isinstance(each, Trace) else each for each in self.list_sources()]
        columns = ",".join(f"{key}={name}" for key, name in (self.columns or {}).items())
        options = {"--trace": paths, "--trace-format": self.format, "--columns": columns or None}
        return format_cli_args(
            options
            | {
                "--interval": self.interval,
                "--time-unit": self.time_unit,
                "--usage-unit": self.usage_unit,
                "--long-gaps": self.long_gaps,
                "--split": self.split,
            }
        )

    def load_traces(self) -> dict[str, LoadedTrace]:
        """Return the unsplit traces by location: the path, and the day if it has several. Reads them once."""
        if self.format not in (None, *FORMATS):
            raise make_unknown_choice_error("trace format", self.format, FORMATS)
        if self.split not in (None, *PARTS, WHOLE_TRACE):
            raise make_unknown_choice_error("part", self.split, (*PARTS, WHOLE_TRACE))
        if self.sources is None and (arguments := self.to_cli_args()):
            raise InputError(f"{arguments[0]} applies to a trace: add --trace.")
        if self.sources is not None and not self.list_sources():
            raise InputError("Give at least one trace, or None to generate the workload.")
        traces: dict[str, LoadedTrace] = {}
        locations_by_checksum: dict[str, str] = {}
        for location, loaded in () if self._loaded else self._read_sources():
            if duplicate := locations_by_checksum.get(loaded.trace.checksum):
                raise InputError(
                    f"{duplicate} and {location} hold the same trace, which would count twice. Give it once."
                )
            traces[location], locations_by_checksum[loaded.trace.checksum] = loaded, location
        self._loaded.update(traces)
        return self._loaded

    def select_parts(
        self, seen_by_agent: SeenTraces | None = None
    ) -> tuple[dict[str, Trace], list[TraceRecord]]:
        """Return the selected part of each trace by name, and a record of each.

        Args:
            seen_by_agent: The traces that agents were trained on. Without `split`, their rows are avoided.
        """
        loaded, seen_by_agent = self.load_traces(), seen_by_agent or {}
        split = self._choose_split(seen_by_agent)
        parts = [
            split_trace(trace, split.part, shares=split.shares, seed=split.seed) if split else trace
            for _, trace in loaded.values()
        ]
        names = [part.name for part in parts]
        if isinstance(self.sources, Mapping) or len(set(names)) < len(names):
            names = list(loaded)
        options = self._get_reader_options() | ({"split": split.part} if split else {})
        if split and split not in DEFAULT_SPLITS:
            options |= {"shares": split.shares, "split_seed": split.seed}
        records = []
        for name, part, (path, whole) in zip(names, parts, loaded.values(), strict=True):
            format = locate_trace(path, self.format)[1] if path else IN_MEMORY
            summary = "; ".join([part.summary(), *_describe_seen_rows(whole, part, seen_by_agent)])
            records.append(TraceRecord(name, path or IN_MEMORY, format, part.checksum, summary, options))
            logger.info("Trace %s: %s", name, summary)
        return dict(zip(names, parts, strict=True)), records

    def _get_reader_options(self) -> dict[str, Any]:
        options = {
            "columns": self.columns or None,
            "interval": self.interval,
            "time_unit": self.time_unit,
            "usage_unit": self.usage_unit,
            "long_gaps": self.long_gaps,
        }
        return {key: value for key, value in options.items() if value is not None}

    def _read_sources(self) -> Iterator[tuple[str, LoadedTrace]]:
        names = list(map(str, self.sources)) if isinstance(self.sources, Mapping) else None
        for index, source in enumerate(self.list_sources()):
            path = None if isinstance(source, Trace) else str(source)
            if path is None and (self.format or self._get_reader_options()):
                raise InputError("A trace's format, columns and interval apply to a path, not to an object.")
            location = names[index] if names else path or f"trace {index + 1}"
            found = source if path is None else load_trace(source, self.format, **self._get_reader_options())  # type: ignore[arg-type]
            for day, trace in found.items() if isinstance(found, dict) else [(None, found)]:
                yield f"{location} ({day})" if day else location, LoadedTrace(path, trace)

    def _choose_split(self, seen_by_agent: SeenTraces) -> Split | None:
        if self.split:
            return None if self.split == WHOLE_TRACE else Split(self.split, DEFAULT_SHARES, 0)
        traces = [trace for _, trace in self.load_traces().values()]
        labels = [
            label
            for label, seen_traces in seen_by_agent.items()
            if any(find_seen_rows(trace, seen_traces).any() for trace in traces)
        ]
        if not labels:
            return None
        seen_traces = [seen for label in labels for seen in seen_by_agent[label]]
        split = find_unseen_split(traces, seen_traces) or DEFAULT_SPLITS[0]
        logger.info(
            "Using the %s part%s, since %s trained on this data. To change it, add --split PART|all.",
            split.part,
            "" if split in DEFAULT_SPLITS else f" (shares {split.shares}, seed {split.seed})",
            ", ".join(labels),
        )
        return split


def _describe_seen_rows(whole: Trace, part: Trace, seen_by_agent: SeenTraces) -> Iterator[str]:
    noun = "tasks" if isinstance(whole, Jobs) else "VMs"
    # A trace that the caller has already split carries those splits too.
    splits = part.splits[len(whole.splits) :]
    for label, seen_traces in seen_by_agent.items():
        is_seen = find_seen_rows(whole, seen_traces)
        if is_seen.any() and (row_count := is_seen[compute_row_mask(whole, splits)].sum()):
            yield f"not held out: {label} was trained or validated on {row_count:,} of these {noun}"


def validate_variant_traces(variants: Sequence[Mapping[str, Any]], seen_by_agent: SeenTraces) -> None:
    """Raise `InputError` if one of `variants` has an unsplit trace on which an agent was trained."""
    for index, variant in enumerate(variants):
        if (trace := variant.get("trace")) is not None and not trace.splits:
            for description in _describe_seen_rows(trace, trace, seen_by_agent):
                raise InputError(
                    f"The trace of variants[{index}] is {description}. Give a part from split_trace."
                )


def find_compatible_environments(traces: Iterable[Trace]) -> list[str]:
    """Return the names of the environments whose `trace_type` is that of all `traces`."""
    trace_type, *other_types = {type(trace) for trace in traces}
    if other_types:
        raise InputError("No environment replays both jobs and usage. Give each kind of trace its own run.")
    names = [name for name in ENVIRONMENTS if load_definition(name).trace_type is trace_type]
    logger.info("Running the environments that replay %s: %s.", trace_type.__name__.lower(), ", ".join(names))
    return names

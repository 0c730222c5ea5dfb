"""The suite's real-trace cases: held-out parts of each trace, over several split seeds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudenvs.errors import InputError
from cloudenvs.experiments.trace_selection import TraceSelection
from cloudenvs.traces import Trace, split_trace
from cloudenvs.traces.base import Split
from cloudenvs.traces.download import SOURCES, locate_trace
from cloudenvs.traces.provenance import SeenTrace, find_seen_rows, find_unseen_split
from cloudenvs.traces.split import DEFAULT_SHARES, compute_row_mask

# One part can be dominated by one large job, so a case averages over several.
TEST_SPLITS = tuple(Split("test", DEFAULT_SHARES, seed) for seed in range(5))


def list_fetched_traces() -> list[str]:
    """Return the names of the published traces that are in the cache."""
    names = []
    for name in SOURCES:
        with suppress(InputError):
            locate_trace(name, None)
            names.append(name)
    return names


def load_case_traces(selection: TraceSelection) -> dict[str, list[Trace]]:
    """Return the whole traces of each source in `selection`, by name: one, or one for each of its days."""
    sources = selection.list_sources()
    names = list(map(str, selection.sources)) if isinstance(selection.sources, Mapping) else []
    if not names:
        names = [source.name if isinstance(source, Trace) else Path(source).name for source in sources]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    traces = {
        name: [loaded.trace for loaded in replace(selection, sources=source).load_traces().values()]
        for name, source in zip(names, sources, strict=True)
    }
    names_by_checksum: dict[str, str] = {}
    for name, days in traces.items():
        if (duplicate := names_by_checksum.setdefault(days[0].checksum, name)) != name:
            raise InputError(f"{duplicate} and {name} hold the same trace, which would count twice.")
    return traces


def select_test_parts(traces: Sequence[Trace], seen_traces: Sequence[SeenTrace]) -> dict[str, Trace]:
    """Return the test parts of `traces` that have no row in `seen_traces`, by a descriptive name."""
    parts = {}
    for number, trace in enumerate(traces, start=1):
        prefix = f"day {number}, " if len(traces) > 1 else ""
        for part in _list_unseen_parts(trace, seen_traces):
            parts[f"{prefix}{part.splits[-1].part} part of split seed {part.splits[-1].seed}"] = part
    return parts


def _list_unseen_parts(trace: Any, seen_traces: Sequence[SeenTrace]) -> list[Trace]:
    if trace.splits:  # the caller has selected the part
        related = [seen for seen in seen_traces if seen.checksum in (trace.source_checksum, trace.checksum)]
        return [] if any(compute_row_mask(trace, seen.splits or ()).any() for seen in related) else [trace]
    is_seen = find_seen_rows(trace, seen_traces)
    masks = {split: compute_row_mask(trace, [split]) for split in TEST_SPLITS}
    splits = [split for split, mask in masks.items() if mask.any() and not is_seen[mask].any()]
    if not splits and is_seen.any() and (unseen_split := find_unseen_split([trace], seen_traces)):
        splits = [unseen_split]
    return [split_trace(trace, split.part, shares=split.shares, seed=split.seed) for split in splits]

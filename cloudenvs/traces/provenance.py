"""Which rows of which traces an agent has seen, and which part of a trace is left to test it on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cloudenvs.traces.base import Split, Trace
from cloudenvs.traces.split import DEFAULT_SHARES, PARTS, compute_row_mask, select_rows

DEFAULT_SPLITS = tuple(Split(part, DEFAULT_SHARES, 0) for part in reversed(PARTS))  # the test part first


@dataclass(frozen=True)
class SeenTrace:
    """The rows of one trace that an agent was trained or validated on.

    Attributes:
        checksum: The checksum of the whole trace.
        splits: The `split_trace` calls that select the rows, in order; empty for the whole trace. None if
            the agent's file does not record them; `checksum` is then that of the training rows alone.
    """

    checksum: str
    splits: tuple[Split, ...] | None

    @classmethod
    def from_trace(cls, trace: Trace) -> Self:
        """Return the record of all rows of `trace`, which may be a part from `split_trace`."""
        return cls(trace.source_checksum or trace.checksum, trace.splits)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Parse a `record` that `to_json` returned."""
        if record["splits"] is None:
            return cls(record["checksum"], None)
        splits = (Split(split["part"], tuple(split["shares"]), split["seed"]) for split in record["splits"])
        return cls(record["checksum"], tuple(splits))

    def to_json(self) -> dict[str, Any]:
        """Return a JSON-serializable dict."""
        return asdict(self)


def find_seen_rows(trace: Trace, seen_traces: Iterable[SeenTrace]) -> NDArray[np.bool_]:
    """Return a mask of the tasks or VMs of the whole `trace` that are in any of `seen_traces`."""
    mask = np.zeros(len(trace), np.bool_)
    for seen in seen_traces:
        if seen.checksum == trace.checksum:
            mask |= compute_row_mask(trace, seen.splits or ())
        elif seen.splits is None:
            mask |= _find_rows_by_part_checksum(trace, seen.checksum)
    return mask


def _find_rows_by_part_checksum(trace: Trace, checksum: str) -> NDArray[np.bool_]:
    masks = {split: compute_row_mask(trace, [split]) for split in DEFAULT_SPLITS}
    for split, mask in masks.items():
        if mask.any() and select_rows(trace, mask, split).checksum == checksum:
            # By default, a run on the train part is validated on the validation part.
            return ~masks[DEFAULT_SPLITS[0]] if split.part == "train" else mask
    return np.zeros(len(trace), np.bool_)


def find_unseen_split(traces: Iterable[Trace], seen_traces: Sequence[SeenTrace]) -> Split | None:
    """Return a split of the whole `traces` with no row in `seen_traces`, or None. Prefer test parts."""
    seen_rows = {trace: find_seen_rows(trace, seen_traces) for trace in traces}
    checksums = {trace.checksum for trace in seen_rows}
    recorded_test_splits = [
        Split("test", seen.splits[0].shares, seen.splits[0].seed)
        for seen in seen_traces
        if seen.splits and seen.checksum in checksums
    ]
    for split in dict.fromkeys([*recorded_test_splits, *DEFAULT_SPLITS]):
        masks = ((compute_row_mask(trace, [split]), is_seen) for trace, is_seen in seen_rows.items())
        if all(mask.any() and not is_seen[mask].any() for mask, is_seen in masks):
            return split
    return None

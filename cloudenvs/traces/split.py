"""Training, validation and test parts of a trace that share no job or VM."""

import hashlib
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.formatting import format_count
from cloudenvs.traces.base import Split, Trace
from cloudenvs.traces.jobs import Jobs
from cloudenvs.traces.usage import Usage

PARTS = ("train", "validation", "test")
DEFAULT_SHARES = (0.6, 0.2, 0.2)


@overload
def split_trace(trace: Jobs, part: str, *, shares: Sequence[float] = ..., seed: int = ...) -> Jobs: ...
@overload
def split_trace(trace: Usage, part: str, *, shares: Sequence[float] = ..., seed: int = ...) -> Usage: ...
@overload
def split_trace(
    trace: Mapping[str, Jobs | Usage], part: str, *, shares: Sequence[float] = ..., seed: int = ...
) -> dict[str, Any]: ...
def split_trace(trace: Any, part: str, *, shares: Sequence[float] = DEFAULT_SHARES, seed: int = 0) -> Any:
    """Return one of three disjoint parts of a trace.

    A job's part depends only on its `group`, and a VM's on its name, so it is the same in every trace.

    Args:
        trace: `Jobs`, `Usage`, or `{name: trace}` to split each value.
        part: "train", "validation" or "test".
        shares: The expected fraction of the jobs or VMs in each part, in that order.
        seed: Seeds the assignment of jobs or VMs to parts.

    Raises:
        InputError: If an argument is invalid, or the selected part is empty.
    """
    if part not in PARTS:
        raise make_unknown_choice_error("part", part, PARTS)
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise InputError(f"seed must be an integer, not {seed!r:.60}.")
    if isinstance(trace, Mapping):
        return {key: split_trace(value, part, shares=shares, seed=seed) for key, value in trace.items()}
    if not isinstance(trace, Jobs | Usage):
        raise InputError(
            f"split_trace takes what cloudenvs.load_trace returns, not a {type(trace).__name__}."
        )
    split = Split(part, _validate_shares(shares), int(seed))
    mask = compute_row_mask(trace, [split])
    if not mask.any():
        size = format_count(len(_get_keys(trace)[0]), "job" if isinstance(trace, Jobs) else "VM")
        raise InputError(
            f"The {part} part of {trace.name} is empty: the trace has {size}, and each goes "
            "to one part whole. Use a larger trace, or split_trace with other shares or another seed."
        )
    return select_rows(trace, mask, split)


def compute_row_mask(trace: Trace, splits: Sequence[Split]) -> NDArray[np.bool_]:
    """Return a mask of the rows of `trace` that are in the part of every one of `splits`."""
    keys, key_indices = _get_keys(trace)
    mask = np.ones(len(keys), np.bool_)
    for split in splits:
        hashes = np.fromiter((_hash_key(key, split.seed) for key in keys), float, len(keys))
        boundaries = np.cumsum(split.shares)[:-1]
        mask &= np.searchsorted(boundaries, hashes, side="right") == PARTS.index(split.part)
    return mask[key_indices]


def select_rows(trace: Any, mask: NDArray[np.bool_], split: Split) -> Trace:
    """Return the rows of `trace` in `mask`, recording `split` and the source's checksum."""
    dropped = {**trace.report.dropped, f"outside the {split.part} part": int((~mask).sum())}
    name = f"{trace.name} ({split.part})"
    part: Trace
    if isinstance(trace, Jobs):
        columns: dict[str, Any] = {
            label: None if value is None else value[mask] for label, value in trace._get_arrays().items()
        }
        part = Jobs(**columns, name=name, dropped=dropped, is_memory_gib=trace.is_memory_gib)
    else:
        names = [trace.names[vm] for vm in np.flatnonzero(mask)]
        part = Usage(trace.utilization[mask], trace.interval, names, name, dropped, vm_sizes=trace.vm_sizes)
    object.__setattr__(part, "source_checksum", trace.source_checksum or trace.checksum)
    object.__setattr__(part, "splits", (*trace.splits, split))
    return part


def _get_keys(trace: Any) -> tuple[Sequence[object], NDArray[np.intp]]:
    """Return the distinct job groups or VM names, and each row's index among them."""
    if isinstance(trace, Jobs):
        groups, group_indices = np.unique(trace.group, return_inverse=True)
        return groups.tolist(), group_indices
    return trace.names, np.arange(len(trace))


def _hash_key(key: object, seed: int) -> float:
    """Map a key to [0, 1). Published results depend on this function, so it must not change."""
    digest = hashlib.sha256(f"{seed}:{key}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def _validate_shares(shares: Sequence[float]) -> tuple[float, ...]:
    message = f"shares must be three numbers from 0 to 1 that sum to 1, such as {DEFAULT_SHARES}"
    try:
        values = np.array(shares, float)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.shape != (len(PARTS),) or (values < 0).any() or not np.isclose(values.sum(), 1):
        raise InputError(f"{message}, not {shares!r:.60}.")
    return tuple(values.tolist())

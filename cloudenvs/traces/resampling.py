"""Aligns timestamped CPU samples on a common grid, and fills its gaps."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.usage import MAX_UTILIZATION, MAX_VALUE_COUNT, Usage

JITTER = 0.1  # the fraction of a step by which sample times may be off
SHORT_GAP_S, SHORT_GAP_SAMPLE_COUNT = 1800, 3  # A gap within either limit is short.


class Series(NamedTuple):
    """One VM's `utilization` at `times_s`, in any order. NaN marks a missing sample."""

    times_s: NDArray[np.float64]
    utilization: NDArray[np.float64]


def resample_usage(
    series_by_vm: Mapping[str, Series],
    name: str,
    interval: float | None,
    long_gaps: str | None,
    dropped: Mapping[str, int],
) -> Usage:
    """Return evenly spaced samples, with short gaps interpolated and counted.

    Args:
        series_by_vm: The samples of each VM.
        name: The trace's name.
        interval: The seconds over which to average; by default the median step of the times.
        long_gaps: What to do with a VM that has a long gap: "drop", "zero", "interpolate", or None to raise.
        dropped: The reader's counts of dropped rows, by reason.
    """
    series_by_vm = {vm: _sort_samples(name, vm, series) for vm, series in series_by_vm.items()}
    steps = [_compute_lower_median(np.diff(times)) for times, _ in series_by_vm.values() if len(times) > 1]
    if not steps:
        raise InputError(f"{name} has one sample for each VM; a trace needs at least 2.")
    step_s = max(round(_compute_lower_median(np.array(steps)), 6), 1e-6)
    start_s = min(times[0] for times, _ in series_by_vm.values())

    def compute_indices(vm: str) -> NDArray[np.float64]:
        return _compute_grid_indices(name, vm, series_by_vm[vm].times_s - start_s, step_s, interval)

    sample_count = max(compute_indices(vm)[-1] for vm in series_by_vm) + 1
    interval_s = interval or step_s
    if not 2 <= sample_count <= MAX_VALUE_COUNT / len(series_by_vm):
        raise InputError(
            f"{name} spans {sample_count:,.0f} sample(s) of {interval_s:g} s. A trace needs at least 2 for "
            f"each VM, and may have {MAX_VALUE_COUNT:,} in all. Check interval= and time_unit=."
        )
    max_gap_s = max(SHORT_GAP_S, SHORT_GAP_SAMPLE_COUNT * max(step_s, interval_s))
    rows, filled_count = {}, 0
    for vm, (_, utilization) in series_by_vm.items():
        is_present = ~np.isnan(utilization)
        indices = compute_indices(vm)[is_present].astype(np.intp)
        counts = np.bincount(indices, minlength=int(sample_count))
        present = np.flatnonzero(counts)
        bounds = np.concatenate([[-1], present, [len(counts)]])
        # One sample, as under a misspelled name, says nothing about the rest of the period.
        has_too_few = len(present) < min(2, len(counts) - 1)
        long_gap_indices = np.flatnonzero(
            (np.diff(bounds) - 1) * interval_s > (0 if has_too_few else max_gap_s)
        )
        gaps = [(bounds[index] + 1, bounds[index + 1]) for index in long_gap_indices]
        if gaps and long_gaps is None:
            first, end = gaps[0]
            raise InputError(
                f"{name}: VM {vm!r} has {len(present):,} of {len(counts):,} samples, and none for "
                f"{(end - first) * interval_s:g} s from {first * interval_s:g} s after the start. Only short "
                f"gaps (up to {max_gap_s:g} s, of a VM with 2 samples) are interpolated. Give long_gaps= "
                "(--long-gaps): 'drop' to omit such VMs, 'zero' if they were off, or 'interpolate'."
            )
        if len(present) and not (gaps and long_gaps == "drop"):
            means = np.bincount(indices, utilization[is_present])[present] / counts[present]
            rows[vm] = np.interp(np.arange(len(counts)), present, means)
            for first, end in gaps if long_gaps == "zero" else ():
                rows[vm][first:end] = 0
            filled_count += len(counts) - len(present)
    if not rows:
        raise InputError(f"Every VM of {name} has a gap of over {max_gap_s:g} s, so none is left.")
    dropped = {**dropped, "VMs with a long gap": len(series_by_vm) - len(rows)}
    return Usage(list(rows.values()), interval_s, rows, name, dropped, filled_count)


def validate_percentages(name: str, series_by_vm: Mapping[str, Series]) -> None:
    """Reject the trace `name` if its values, which were read as percentages, could all be fractions."""
    if not any(
        (utilization > MAX_UTILIZATION / 100).any() for _, utilization in series_by_vm.values()
    ) and any((np.round(100 * utilization, 9) % 1 > 0).any() for _, utilization in series_by_vm.values()):
        raise InputError(
            f"No value in {name} is above {MAX_UTILIZATION}, so they may be fractions or percentages. Give "
            "usage_unit= (--usage-unit): 'fraction' or 'percent'."
        )


def _compute_lower_median(values: NDArray[np.float64]) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])  # `np.quantile` has a high overhead per call


def _sort_samples(name: str, vm: str, series: Series) -> Series:
    """Sort by time, and drop repeated samples, which overlapping exports have."""
    if (np.diff(series.times_s) > 0).all():
        return series
    order = np.lexsort((series.utilization, series.times_s))  # NaN sorts last
    times_s, utilization = series.times_s[order], series.utilization[order]
    is_repeat = np.diff(times_s, prepend=-np.inf) == 0
    if (is_conflict := is_repeat & (np.diff(utilization, prepend=0) > 0)).any():
        raise InputError(
            f"{name}: VM {vm!r} has two values at {times_s[is_conflict.argmax()] - times_s[0]:g} s after its "
            "start. Export times in UTC or, if a row holds one VM's sample, name the columns time, vm and "
            "cpu with columns= (--columns)."
        )
    return Series(times_s[~is_repeat], utilization[~is_repeat])


def _compute_grid_indices(
    name: str, vm: str, elapsed_s: NDArray[np.float64], step_s: float, interval: float | None
) -> NDArray[np.float64]:
    if interval is None or abs(interval - step_s) <= JITTER * step_s:
        # Rounding each step, rather than each time, tolerates a clock that drifts.
        steps = np.diff(elapsed_s, prepend=0) / step_s
        is_regular = (np.abs(steps - np.rint(steps)) <= JITTER + 1e-9) & (steps > 0.5)
        is_regular[0] = True
        if is_regular.all():
            return np.rint(steps).cumsum()
        if interval is None:
            raise InputError(
                f"{name}: two samples of VM {vm!r} are {steps[is_regular.argmin()] * step_s:g} s apart, but "
                f"most are {step_s:g} s. Give interval= (--interval) to resample."
            )
    return np.floor((elapsed_s + JITTER * min(step_s, interval)) / interval)

"""High percentiles without sorting: one `np.percentile` call costs as much as a whole episode."""

import math

import numpy as np

from cloudenvs.jit import Float64Array, inline_kernel, kernel
from cloudenvs.kernels.random import get_stream_id, random_int

_PIVOT = get_stream_id("pivot")


@inline_kernel
def _partition_values(values: Float64Array, pivot: float, include_equal: bool) -> int:
    """Move the values above `pivot` to the front without branching on them, and return their count."""
    count = 0
    for index in range(len(values)):
        value, front = values[index], np.uint64(count)
        values[index] = values[front]
        values[front] = value
        count += (not value < pivot) if include_equal else value > pivot
    return count


@kernel
def _select_quantile(values: Float64Array, total_count: int, quantile: float) -> tuple[float, int]:
    """Quickselect among `values`, the largest of `total_count`. Also return how many it left in front."""
    rank = quantile * (total_count - 1)
    size, first, last = total_count - int(rank), 0, len(values)
    while first < size < last:
        pivot = values[first + random_int(last - first, 0, _PIVOT, first, last)]
        above = first + _partition_values(values[first:last], pivot, False)
        if above >= size:
            last = above
        else:
            first = above + _partition_values(values[above:last], pivot, True)
    lowest = second = math.inf
    for value in values[:size]:
        lowest, second = min(lowest, value), min(second, max(lowest, value))
    return (lowest + (rank - int(rank)) * (second - lowest) if size > 1 else lowest), size


@kernel
def compute_p95_p99(values: Float64Array) -> tuple[float, float]:
    """Return what `np.percentile(values, [95, 99])` does. Reorders `values`."""
    p95, tail_count = _select_quantile(values, len(values), 0.95)
    return p95, _select_quantile(values[:tail_count], len(values), 0.99)[0]

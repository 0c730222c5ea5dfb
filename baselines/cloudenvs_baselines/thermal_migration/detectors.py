"""The statistics of Beloglazov and Buyya's overload detectors, as CloudSim 3.0.3 computes them.

`loads` is a host's utilization at the last ticks, oldest first.
"""

import math

from cloudenvs.jit import Float64Array, inline_kernel, kernel

FALLBACK_THRESHOLD = 0.7  # the utilization threshold while the history is too short
REGRESSION_TICKS, MIN_DISPERSION_TICKS = 10, 12


@kernel
def _select_order_statistics(values: Float64Array, lower_rank: int, upper_rank: int) -> tuple[float, float]:
    """Return `sorted(values)` at `lower_rank` and `upper_rank`. Counting avoids branch mispredictions."""
    lower_value = upper_value = -math.inf
    for value in values:
        smaller_count = 0
        for index in range(len(values)):
            smaller_count += values[index] < value
        lower_value = max(lower_value, value if smaller_count <= lower_rank else -math.inf)
        upper_value = max(upper_value, value if smaller_count <= upper_rank else -math.inf)
    return lower_value, upper_value


@inline_kernel
def _compute_median(values: Float64Array) -> float:
    low, high = _select_order_statistics(values, (len(values) - 1) // 2, len(values) // 2)
    return low + 0.5 * (high - low)


@kernel
def compute_interquartile_range(loads: Float64Array) -> float:
    """Return the interquartile range of `loads`, with quartile ranks rounded to the nearest integer."""
    quarter = (len(loads) + 1) / 4
    low, high = _select_order_statistics(loads, int(quarter + 0.5) - 1, int(3 * quarter + 0.5) - 1)
    return high - low


@kernel
def compute_median_absolute_deviation(loads: Float64Array) -> float:
    """Return the median absolute deviation of `loads`, which is overwritten."""
    median = _compute_median(loads)
    for index in range(len(loads)):
        loads[index] = abs(median - loads[index])
    return _compute_median(loads)


@inline_kernel
def predict_next_load(loads: Float64Array) -> float:
    """Extrapolate the least-squares line through ten `loads` by one tick, unweighted as in CloudSim."""
    forecast = 0.0
    for index in range(REGRESSION_TICKS):
        forecast += (0.1 + (index - 4.5) * (5.5 / 82.5)) * loads[index]
    return forecast

"""The regression of the maximum-correlation selector.

Rounding errors often decide the selection, so the operations are in the order of CloudSim's Householder QR.
"""

import math

from cloudenvs.jit import Float64Array, Int64Array, inline_kernel, kernel


@kernel
def find_most_correlated(
    history: Float64Array,
    tick_count: int,
    vms: Int64Array,
    design: Float64Array,
    work: Float64Array,
    pivots: Float64Array,
) -> int:
    """Return the index in `vms` of the VM that the others predict best, or -1 if the fit is singular.

    The regression uses the last `tick_count` columns of `history`. `design` and `work` are scratch buffers
    with one row per regressor and one for the target. `pivots` is a scratch buffer for the diagonal of R.
    """
    vm_count, newest_tick = len(vms), history.shape[1] - 1
    best_index, best_r_squared = 0, 0.0
    for target in range(vm_count):
        for age in range(tick_count):
            design[0, age] = 1.0
            for vm_index in range(vm_count):
                row = vm_count if vm_index == target else vm_index + (vm_index < target)
                design[row, age] = history[vms[vm_index], newest_tick - age]
        if not _solve_least_squares(design, work, pivots, vm_count, tick_count):
            return -1
        r_squared = _compute_r_squared(design, work[vm_count], vm_count, tick_count)
        if r_squared > best_r_squared:
            best_index, best_r_squared = target, r_squared
    return best_index


@inline_kernel
def _solve_least_squares(
    design: Float64Array, work: Float64Array, pivots: Float64Array, vm_count: int, tick_count: int
) -> bool:
    """Write the coefficients to the start of `work[vm_count]`. Return False if `design` is singular."""
    for row in range(vm_count + 1):
        for age in range(tick_count):
            work[row, age] = design[row, age]
    for column in range(vm_count):
        reflector, squared_norm = work[column, column:tick_count], 0.0
        for value in reflector:
            squared_norm += value * value
        pivots[column] = pivot = -math.sqrt(squared_norm) if reflector[0] > 0 else math.sqrt(squared_norm)
        if pivot == 0.0:
            return False
        reflector[0] -= pivot
        for other_column in range(column + 1, vm_count + 1):
            entries, product = work[other_column, column:tick_count], 0.0
            for index in range(len(entries)):
                product += entries[index] * reflector[index]
            alpha = product / (pivot * reflector[0])
            for index in range(len(entries)):
                entries[index] += alpha * reflector[index]
    target = work[vm_count]
    for column in range(vm_count - 1, -1, -1):
        target[column] /= pivots[column]
        for index in range(column):
            target[index] -= target[column] * work[column, index]
    return True


@inline_kernel
def _compute_r_squared(
    design: Float64Array, coefficients: Float64Array, vm_count: int, tick_count: int
) -> float:
    residual = total = mean = 0.0
    for age in range(tick_count):
        predicted = 0.0
        for column in range(vm_count):
            predicted += design[column, age] * coefficients[column]
        residual += (design[vm_count, age] - predicted) ** 2
        deviation = design[vm_count, age] - mean
        step = deviation / (age + 1)
        mean += step
        total += (age * deviation) * step
    return 1.0 - residual / total

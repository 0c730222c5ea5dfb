"""Redraws the hidden source of each VM's utilization, given its recent history.

`history` has a row per VM, whose last `history_length` entries are its utilization up to index `sample`.
"""

import math
from typing import Any

import numpy as np

from cloudenvs.envs.common.cpu_usage import (
    AMPLITUDE,
    AMPLITUDE_STD,
    COUNTS,
    DRIFT_STD,
    HOURLY_STD,
    KNOT_STEP,
    LAST_KNOT,
    LEVEL_COUNT,
    NOISE_STD,
    OFFSET_STD,
    compute_daily_angle,
    compute_daily_factor,
    count_samples_since_shift,
    sample_vm_parameters,
)
from cloudenvs.envs.common.cpu_usage_constants import PERCENT_CURVES
from cloudenvs.jit import Float32Array, Float64Array, kernel
from cloudenvs.kernels.random import get_stream_id, random_int, random_uniform

MIN_OWN_ROWS = 24  # with a shorter past, series outside the episode continue a trace, if there are enough
DONOR_COUNT, MATCH_LENGTH = 24, 6  # the candidates for one VM's future, and the samples that they must match
_ROWS_PER_DONOR = 8
_PERCENT_COUNT = 101
_MIN_PROBABILITY, _NEGLIGIBLE_LOG_WEIGHT = 1e-7, -12.0
_LOG_PRIOR, _POSTERIOR = range(2)  # the rows of `hypothesis_weights`
_HYPOTHESIS, _DONOR_SERIES, _DONOR_ROW = map(get_stream_id, ("usage hypothesis", "donor series", "donor row"))

# A VM's level is the sum of its score's slow terms: the offset, the daily cycle and the drift.
# A hypothesis is a kind and one of LEVEL_COUNT levels, evenly spaced over that kind's range.
_LEVEL_STD = np.sqrt(OFFSET_STD**2 + AMPLITUDE_STD**2 + DRIFT_STD**2 + 1e-4)
_LEVEL_RANGE = np.abs(AMPLITUDE) + 2.5 * _LEVEL_STD
_LEVELS = np.outer(_LEVEL_RANGE, np.linspace(-1, 1, LEVEL_COUNT)).ravel()
_LOG_KIND_WEIGHTS = np.log(COUNTS * _LEVEL_RANGE / _LEVEL_STD)


def _compute_log_likelihoods() -> Float32Array:
    """Return a column per hypothesis. Row p is log P(percent = p), and row 101 + p is log P(percent >= p)."""
    scores = np.linspace(-6, 6, 1201)
    knots = np.arange(-LAST_KNOT, LAST_KNOT + KNOT_STEP / 2, KNOT_STEP)
    columns = []
    for curve, levels, std in zip(
        PERCENT_CURVES, _LEVELS.reshape(-1, LEVEL_COUNT), np.hypot(NOISE_STD, HOURLY_STD), strict=True
    ):
        percents = np.rint(np.interp(scores, knots, curve)).astype(int)
        for density in np.exp(-0.5 * ((scores - levels[:, None]) / std) ** 2):
            probabilities = np.bincount(percents, density / density.sum(), _PERCENT_COUNT)
            columns.append(np.r_[probabilities, probabilities[::-1].cumsum()[::-1]])
    return np.ascontiguousarray(np.log(np.array(columns).T + _MIN_PROBABILITY), np.float32)


_LOG_LIKELIHOODS = _compute_log_likelihoods()


@kernel
def resample_usage(state: Any, history: Float64Array, history_length: int, sample: int) -> None:
    """Redraw from `state.seed` what determines the utilization after index `sample`."""
    if len(state.trace_usage):
        _resample_trace(state, history, history_length, sample)
    else:
        _resample_generator(state, history, history_length, sample)


@kernel
def _count_relevant_samples(state: Any, vm: int, history_length: int, sample: int) -> int:
    """Return how many samples of the history belong to the workload that `vm` has after `sample`."""
    return min(history_length, count_samples_since_shift(state, vm, sample + 1))


@kernel
def _resample_generator(state: Any, history: Float64Array, history_length: int, sample: int) -> None:
    """Draw each VM's kind and level from their posterior, treating the level as constant over its history."""
    angle = compute_daily_angle(state.first_sample + sample - 0.5 * history_length)
    cosine, sine = math.cos(angle), math.sin(angle)
    log_prior, weights = state.hypothesis_weights[_LOG_PRIOR], state.hypothesis_weights[_POSTERIOR]
    for hypothesis in range(len(log_prior)):
        kind = hypothesis // LEVEL_COUNT
        deviation = (_LEVELS[hypothesis] - AMPLITUDE[kind] * cosine) / _LEVEL_STD[kind]
        log_prior[hypothesis] = _LOG_KIND_WEIGHTS[kind] - 0.5 * deviation**2
    for vm in range(len(history)):
        for hypothesis in range(len(weights)):
            weights[hypothesis] = log_prior[hypothesis]
        for age in range(_count_relevant_samples(state, vm, history_length, sample)):
            utilization = history[vm, history.shape[1] - 1 - age]
            factor = compute_daily_factor(state, sample - age) if state.daily_amplitude else 1.0
            percent = min(int(100 * utilization / factor + 0.5), _PERCENT_COUNT - 1)
            log_likelihoods = _LOG_LIKELIHOODS[percent + _PERCENT_COUNT * (utilization >= 1.0)]
            for hypothesis in range(len(weights)):
                weights[hypothesis] += log_likelihoods[hypothesis]
        hypothesis = _sample_index(weights, random_uniform(state.seed, _HYPOTHESIS, vm, 0))
        _sample_parameters_at_level(state, vm, hypothesis, cosine, sine)


@kernel
def _sample_index(log_weights: Float32Array, uniform: float) -> int:
    """Return the index at the quantile `uniform` of `log_weights`, which are overwritten."""
    largest, total = log_weights[0], 0.0
    for index in range(len(log_weights)):
        largest = max(largest, log_weights[index])
    for index in range(len(log_weights)):
        if log_weights[index] - largest > _NEGLIGIBLE_LOG_WEIGHT:
            total += math.exp(log_weights[index] - largest)
        log_weights[index] = total
    index = 0
    for cumulative_index in range(len(log_weights) - 1):
        index += log_weights[cumulative_index] < uniform * log_weights[len(log_weights) - 1]
    return index


@kernel
def _sample_parameters_at_level(state: Any, vm: int, hypothesis: int, cosine: float, sine: float) -> None:
    """Draw the Gaussian parameters of `vm` given their weighted sum: draw freely, then share the residual."""
    kind = hypothesis // LEVEL_COUNT
    sample_vm_parameters(state, vm, kind, 0)
    cycle = state.usage_cosine[vm] * cosine + state.usage_sine[vm] * sine
    residual = _LEVELS[hypothesis] - (state.usage_offset[vm] + cycle + state.usage_drift[vm])
    gain = residual / _LEVEL_STD[kind] ** 2
    state.usage_offset[vm] += gain * OFFSET_STD[kind] ** 2
    state.usage_drift[vm] += gain * DRIFT_STD[kind] ** 2
    state.usage_cosine[vm] += gain * AMPLITUDE_STD[kind] ** 2 * cosine
    state.usage_sine[vm] += gain * AMPLITUDE_STD[kind] ** 2 * sine


@kernel
def _resample_trace(state: Any, history: Float64Array, history_length: int, sample: int) -> None:
    """Continue each VM from the candidate position in the trace that best matches its history.

    The candidates are in the VM's own past, or anywhere in the series that the episode does not use. The
    first resample fixes that choice and the end of the past, since later rows are never observed.
    """
    row_count, series_count = state.trace_usage.shape
    has_spare_series = series_count >= 2 * len(history) and not state.shift_period
    if not state.looped_row_count:
        past_row_count = state.first_sample + sample + 1
        state.uses_spare_series = has_spare_series and past_row_count < MIN_OWN_ROWS
        state.looped_row_count = row_count if state.uses_spare_series else past_row_count
    # In a short past, many candidates would always find the same best match. So would the current row.
    own_donor_count = min(max(state.looped_row_count // _ROWS_PER_DONOR, 1), DONOR_COUNT)
    donor_count = DONOR_COUNT if state.uses_spare_series else own_donor_count
    start_row_count = state.looped_row_count - (donor_count > 1)
    for vm in range(len(history)):
        length = min(_count_relevant_samples(state, vm, history_length, sample), MATCH_LENGTH)
        series, best_distance = state.usage_series[vm], math.inf
        for donor in range(donor_count):
            if state.uses_spare_series:
                series = _sample_spare_series(state, vm, donor)
            row = random_int(start_row_count, state.seed, _DONOR_ROW, vm, donor)
            distance = _compute_distance(state, history[vm, history.shape[1] - length :], series, row)
            if distance < best_distance:
                best_distance = distance
                state.usage_series[vm], state.usage_row_offset[vm] = series, row - sample


@kernel
def _sample_spare_series(state: Any, vm: int, donor: int) -> int:
    counter = donor
    while True:
        series = random_int(len(state.is_series_used), state.seed, _DONOR_SERIES, vm, counter)
        if not state.is_series_used[series]:
            return series
        counter += DONOR_COUNT


@kernel
def _compute_distance(state: Any, recent: Float64Array, series: int, last_row: int) -> float:
    """Return the squared distance between `recent` and the samples of `series` that end at `last_row`."""
    distance, row = 0.0, last_row
    for index in range(len(recent) - 1, -1, -1):
        distance += (recent[index] - state.trace_usage[row, series]) ** 2
        row = (row or state.looped_row_count) - 1
    return distance

"""Redraws the jobs that have not arrived, for an environment's `resample_future`.

Call `resample_jobs`, then `resample_arrivals`. On a trace, new jobs come from the source rows: all rows
but those that the original episode had yet to replay. When an episode is the whole trace, they are its past.
"""

import math
from typing import Any

import numpy as np

from cloudenvs.envs.common.jobs import (
    generate_arrivals,
    generate_durations,
    get_row_offset,
    get_source_row,
    get_trace_row,
    sample_positive_normal,
)
from cloudenvs.jit import kernel
from cloudenvs.kernels.fast_math import exp
from cloudenvs.kernels.random import (
    get_stream_id,
    random_exponential,
    random_int,
    random_normal,
    random_uniform,
)

MAX_GAP_ATTEMPTS = 64  # draws of a recorded interarrival time that exceeds the time since the last arrival
_MIN_POSITIVE_S = 1e-300
_MAX_EXPONENT = 50.0  # keeps likelihood ratios finite
_SOURCE_OFFSET = get_stream_id("source offset")
_SOURCE_GAP = get_stream_id("source gap")
_REGIME = get_stream_id("burst regime")


@kernel
def resample_jobs(state: Any, first_job: int) -> None:
    """Redraw the durations in `state` from `first_job` on. `get_trace_row` then returns their rows."""
    row_count, job_count = len(state.trace_arrival_s), len(state.arrival_s)
    if not row_count:
        generate_durations(state, state.duration_s[first_job:])
        return
    if not state.source_row_count:  # later calls keep these rows, since the jobs since then are not true ones
        state.source_start_row = (state.first_row + job_count * state.thinning) % row_count
        state.source_row_count = row_count - (job_count - max(first_job, 1)) * state.thinning
    state.first_row = random_int(state.source_row_count, state.seed, _SOURCE_OFFSET, 0, 0)
    for job in range(first_job, job_count):
        state.duration_s[job] = state.trace_duration_s[get_trace_row(state, job)]


@kernel
def sample_duration_s(state: Any, stream: int, entity: int) -> float:
    """Draw a job duration for `state`, after `resample_jobs`. Each `stream` and `entity` gives another."""
    config, seed = state.config, state.seed
    if len(state.trace_arrival_s):
        offset = random_int(state.source_row_count, seed, stream, entity, 0)
        return state.trace_duration_s[get_source_row(state, offset)]
    if config.durations == "lognormal":
        sigma = config.duration_spread
        return config.mean_duration_s * exp(sigma * (random_normal(seed, stream, entity, 0) - 0.5 * sigma))
    if config.durations == "exponential":
        return config.mean_duration_s * random_exponential(seed, stream, entity, 0)
    return config.mean_duration_s * sample_positive_normal(config.duration_spread, seed, stream, entity)


@kernel
def resample_arrivals(state: Any, first_job: int, interarrival_s: float, may_arrive_now: bool = True) -> None:
    """Redraw the arrival times from `first_job` on, given that none is before `state.now_s`.

    Args:
        state: A `WorkloadState`, after `resample_jobs`.
        first_job: The number of jobs that have arrived.
        interarrival_s: The mean interarrival time, from `compute_interarrival_s`. NaN keeps a trace's own.
        may_arrive_now: False if all simultaneous arrivals are processed before a decision.
    """
    if first_job == len(state.arrival_s):
        return
    elapsed_s = state.now_s - (state.arrival_s[first_job - 1] if first_job else 0.0)
    if len(state.trace_arrival_s):
        min_gap_s = elapsed_s if may_arrive_now else max(elapsed_s, _MIN_POSITIVE_S)
        _resample_trace_arrivals(state, first_job, interarrival_s, min_gap_s)
        return
    is_burst = interarrival_s > 0.0 and random_uniform(state.seed, _REGIME, 0, 0) < _infer_burst_probability(
        state, first_job, interarrival_s, elapsed_s
    )
    arrivals_s = state.arrival_s[first_job:]
    generate_arrivals(state, arrivals_s, -state.config.burstiness if is_burst else state.config.burstiness, 1)
    for job in range(len(arrivals_s)):
        arrivals_s[job] = state.now_s + interarrival_s * arrivals_s[job]


@kernel
def _infer_burst_probability(state: Any, first_job: int, interarrival_s: float, elapsed_s: float) -> float:
    """Return the probability that `first_job` arrives in a burst, by the forward algorithm."""
    burstiness, switch_probability = state.config.burstiness, 1.0 / state.config.burst_jobs
    rate_ratio = (1.0 + burstiness) / (1.0 - burstiness)
    rate_difference = (1.0 / (1.0 - burstiness) - 1.0 / (1.0 + burstiness)) / interarrival_s
    probability, previous_s = 0.5, 0.0
    for job in range(first_job):
        exponent = min(rate_difference * (state.arrival_s[job] - previous_s), _MAX_EXPONENT)
        weight = probability * rate_ratio * exp(-exponent)
        probability = weight / (weight + (1.0 - probability))
        probability += switch_probability * (1.0 - 2.0 * probability)
        previous_s = state.arrival_s[job]
    weight = probability * exp(-min(rate_difference * elapsed_s, _MAX_EXPONENT))
    return weight / (weight + (1.0 - probability))


@kernel
def _compute_source_time_s(state: Any, offset: int) -> float:
    """Return the arrival time at `offset` into the source rows. Their mean gap joins discontiguous rows."""
    arrivals_s, start_row, row_count = state.trace_arrival_s, state.source_start_row, state.source_row_count
    tail_count = min(row_count, len(arrivals_s) - start_row)  # the rows before the wraparound
    head_count = row_count - tail_count
    tail_s = arrivals_s[start_row + tail_count - 1] - arrivals_s[start_row]
    head_s = arrivals_s[max(head_count - 1, 0)] - arrivals_s[0]
    gap_count = tail_count - 1 + max(head_count - 1, 0)
    if gap_count:
        mean_gap_s = (tail_s + head_s) / gap_count
    else:
        mean_gap_s = (arrivals_s[len(arrivals_s) - 1] - arrivals_s[0]) / max(len(arrivals_s) - 1, 1)
    cycle, index = divmod(offset, row_count)
    cycle_start_s = cycle * row_count * mean_gap_s
    if index < tail_count:
        return cycle_start_s + (arrivals_s[start_row + index] - arrivals_s[start_row])
    return cycle_start_s + tail_s + mean_gap_s + (arrivals_s[index - tail_count] - arrivals_s[0])


@kernel
def _compute_source_span_s(state: Any, first_offset: int, last_offset: int) -> float:
    return max(_compute_source_time_s(state, last_offset) - _compute_source_time_s(state, first_offset), 0.0)


@kernel
def _resample_trace_arrivals(state: Any, first_job: int, interarrival_s: float, elapsed_s: float) -> None:
    """Copy the gaps of the new jobs' rows, scaled as those of a whole episode from the same rows would be."""
    last_job, scale = len(state.arrival_s) - 1, 1.0
    if not np.isnan(interarrival_s):
        span_s = _compute_source_span_s(state, get_row_offset(state, 0), get_row_offset(state, last_job))
        scale = interarrival_s * last_job / span_s if span_s else 0.0
    first_offset = get_row_offset(state, first_job)
    time_s = state.now_s + _sample_residual_gap_s(state, first_offset, scale, elapsed_s)
    origin_s = time_s - scale * _compute_source_time_s(state, first_offset)
    for job in range(first_job, last_job + 1):
        time_s = max(time_s, origin_s + scale * _compute_source_time_s(state, get_row_offset(state, job)))
        state.arrival_s[job] = time_s


@kernel
def _sample_residual_gap_s(state: Any, offset: int, scale: float, elapsed_s: float) -> float:
    """Return what remains of a source gap of at least `elapsed_s`, trying the one before `offset` first."""
    gap_s = math.nan
    offset += state.source_row_count * state.thinning  # the same row, with room for a gap before it
    for attempt in range(MAX_GAP_ATTEMPTS):
        gap_s = scale * _compute_source_span_s(state, offset - state.thinning, offset)
        if gap_s >= elapsed_s:
            return gap_s - elapsed_s
        offset = state.thinning + random_int(state.source_row_count, state.seed, _SOURCE_GAP, attempt, 0)
    return gap_s  # `elapsed_s` is longer than nearly all recorded gaps

"""Redraws the later applications, the remaining lifetimes and the failure times, given the observed past."""

import math
from typing import Any

import numpy as np

from cloudenvs.envs.common.job_resampling import resample_arrivals, resample_jobs
from cloudenvs.envs.common.jobs import compute_interarrival_s
from cloudenvs.envs.common.resource_requests import sample_requests
from cloudenvs.envs.common.running_jobs import sample_remaining_s
from cloudenvs.envs.consolidation import event_queue, generator
from cloudenvs.envs.consolidation.state import ON, ConsolidationState, get_backlog_head, get_list_head
from cloudenvs.jit import kernel
from cloudenvs.kernels.linked_list import NEXT
from cloudenvs.kernels.random import derive_seed, get_stream_id, random_exponential

MAX_ATTEMPTS = 16
LOAD_TOLERANCE = 0.03  # standard deviation of the logarithm of an accepted workload's load
_ATTEMPT_STREAM = get_stream_id("workload attempt")


@kernel
def resample_future(state: ConsolidationState) -> None:
    """Redraw from `state.seed` all that policies cannot observe."""
    load: Any = state.config.load  # None reads as NaN
    if np.isnan(load):
        _resample_workload(state)
    else:
        _resample_workload_at_load(state, load)
    for vm in range(len(state.cpu)):
        if state.status[vm] == ON:
            _reschedule_vm_events(state, vm)


@kernel
def _resample_workload(state: ConsolidationState) -> None:
    """Redraw the unfinished applications of `state`. The requests of later ones are left unscaled."""
    resample_jobs(state, state.arrived_count)
    sample_requests(state, state.arrived_count)
    for vm in range(len(state.cpu)):
        _resample_lifetimes(state, get_list_head(state, vm))
    _resample_lifetimes(state, get_backlog_head(state))
    resample_arrivals(state, state.arrived_count, _compute_interarrival_s(state))


@kernel
def _resample_lifetimes(state: ConsolidationState, head: int) -> None:
    """Redraw the lifetimes in the list of `head`, given how long each application has run."""
    app = state.links[head, NEXT]
    while app != head:
        running_s = 0.0 if head == get_backlog_head(state) else max(state.now_s - state.resume_s[app], 0.0)
        completed_s = state.completed_s[app] + running_s
        state.remaining_s[app] = sample_remaining_s(state, app, completed_s)
        state.duration_s[app] = completed_s + state.remaining_s[app]
        app = state.links[app, NEXT]


@kernel
def _compute_interarrival_s(state: ConsolidationState) -> float:
    """Return the mean interarrival time of the later applications, or NaN to keep the trace's."""
    config: Any = state.config
    row_count, gap_count = len(state.trace_arrival_s), max(len(state.arrival_s) - 1, 1)
    if not row_count or np.isnan(config.load) or not np.isnan(config.arrival_gap_s):
        return compute_interarrival_s(state, generator.compute_expected_busy_s(state), 0.0)
    recorded_s = (state.trace_arrival_s[row_count - 1] - state.trace_arrival_s[0]) / row_count
    max_interarrival_s = generator.compute_max_span_s(state, config.load) / gap_count
    return max_interarrival_s if 0.0 < max_interarrival_s < recorded_s * state.thinning else math.nan


@kernel
def _resample_workload_at_load(state: ConsolidationState, load: float) -> None:
    """Redraw the workload of `state`, given that the whole episode offers `load`.

    The generator reaches `load` with one factor on all requests, which depends on the hidden future. So the
    factor is estimated from the observed requests, and workloads that then miss `load` are rejected.
    """
    seed, scale = state.seed, _estimate_request_scale(state)
    scale_variance = math.expm1(state.config.cpu_spread * state.config.memory_spread) / state.arrived_count
    best_attempt, best_distance = 0, math.inf
    for attempt in range(MAX_ATTEMPTS + 1):
        is_fallback = attempt == MAX_ATTEMPTS
        state.seed = derive_seed(seed, _ATTEMPT_STREAM, best_attempt if is_fallback else attempt)
        _resample_workload(state)
        log_error, later_share = _compute_load_error(state, load, scale)
        error_variance = later_share**2 * scale_variance + LOAD_TOLERANCE**2
        distance = log_error**2 / error_variance
        if is_fallback or distance < 2.0 * random_exponential(seed, _ATTEMPT_STREAM, attempt, 1):
            scale *= math.exp(-log_error * later_share * scale_variance / error_variance)  # posterior mean
            break
        if distance < best_distance:
            best_attempt, best_distance = attempt, distance
    generator.apply_request_scale(state, state.arrived_count, scale)


@kernel
def _estimate_request_scale(state: ConsolidationState) -> float:
    """Return the mean request so far, in mean VM capacities. Unscaled requests have a mean of 1."""
    total = 0.0
    for app in range(state.arrived_count):
        total += state.app_cpu[app] / state.mean_cpu + state.app_memory[app] / state.mean_memory
    return max(total / (2 * state.arrived_count), 1e-9)


@kernel
def _compute_load_error(state: ConsolidationState, load: float, scale: float) -> tuple[float, float]:
    """Return log(offered load / `load`), and the later applications' share of the offered work."""
    past_cpu_s = past_memory_s = later_cpu_s = later_memory_s = 0.0
    for app in range(state.arrived_count):
        past_cpu_s += state.app_cpu[app] * state.duration_s[app]
        past_memory_s += state.app_memory[app] * state.duration_s[app]
    cap = state.cpu[state.cpu.argmax()] / state.mean_cpu if len(state.trace_arrival_s) else math.inf
    for app in range(state.arrived_count, len(state.arrival_s)):
        later_cpu_s += min(scale * state.job_cpu[app], cap) * state.duration_s[app]
        later_memory_s += min(scale * state.job_memory[app], cap) * state.duration_s[app]
    cpu_s = past_cpu_s / state.mean_cpu + later_cpu_s
    memory_s = past_memory_s / state.mean_memory + later_memory_s
    work_s, later_work_s = (cpu_s, later_cpu_s) if cpu_s >= memory_s else (memory_s, later_memory_s)
    if work_s == 0.0:
        return 0.0, 0.0
    target_work_s = load * len(state.cpu) * generator.compute_load_window_s(state)
    return math.log(work_s / target_work_s), later_work_s / work_s


@kernel
def _reschedule_vm_events(state: ConsolidationState, vm: int) -> None:
    """Redraw the failure time of the running `vm`, and order its applications by their new finish times."""
    age_s = state.now_s - state.ready_s[vm]
    lifetime_s = generator.sample_vm_lifetime_s(state, -1 - vm, age_s)  # an index that no later boot has
    state.transition_s[vm] = max(state.ready_s[vm] + lifetime_s, state.now_s)
    event_queue.schedule_vm_event(state, vm, state.transition_s[vm])
    app = get_list_head(state, vm)
    for index in range(state.app_count[vm]):
        app = state.links[app, NEXT]
        state.finish_s[app] = max(state.now_s, state.resume_s[app]) + state.remaining_s[app]
        event_queue.cancel_completion(state, app)
        event_queue.schedule_completion(state, app, vm, index)  # later assignments have a higher order

"""Redraws what a policy cannot observe: later jobs, true sizes, failure probabilities and unreported load.

A VM's nominal speed and mean load stay, since its first reading reveals them.
"""

import math

import numpy as np

from cloudenvs.envs.common.job_resampling import resample_arrivals, resample_jobs, sample_duration_s
from cloudenvs.envs.common.jobs import compute_interarrival_s
from cloudenvs.envs.provisioning.generator import sample_estimates, schedule_drift, update_vm_load
from cloudenvs.envs.provisioning.state import (
    REPORTED_DRIFT_COUNT,
    RUN_DRIFT_COUNT,
    RUN_SPEED,
    RUN_START_S,
    ProvisioningState,
)
from cloudenvs.jit import kernel
from cloudenvs.kernels.random import get_stream_id, random_exponential, random_normal, random_uniform

MAX_DRIFT_UPDATES = 64  # earlier updates have a total weight of about 1e-10 in the background load
MAX_PRIOR_ATTEMPTS = 1_000  # per job; the prior is then taken as flat around the estimate

_PROPOSAL = get_stream_id("true size proposal")
_ACCEPTANCE = get_stream_id("true size acceptance")
_POSTERIOR = get_stream_id("true size posterior")
_FAILURE_POSTERIOR = get_stream_id("failure posterior")


@kernel
def resample_future(state: ProvisioningState) -> None:
    """Redraw the future of `state` from its seed, given what a policy has observed."""
    first_job, last_job = state.job + 1, len(state.arrival_s) - 1
    resample_jobs(state, first_job)
    sample_estimates(state, first_job)
    _resample_duration(state, state.job, 0.0)
    for vm in range(state.action_count):
        _resample_failure_probability(state, vm)
        if state.config.stale_readings:
            _resample_unreported_load(state, vm)
        if state.queue_length[vm]:
            _resample_queue(state, vm)
    interarrival_s = compute_interarrival_s(
        state, state.typical_duration_s / state.capacity, state.duration_s.mean() / state.capacity
    )
    resample_arrivals(state, first_job, interarrival_s)
    if np.isnan(interarrival_s) or state.arrival_s[last_job] == 0.0:
        interarrival_s = state.arrival_s[last_job] / max(last_job, 1)
    state.mean_interarrival_s = interarrival_s
    if state.drift_count:
        schedule_drift(state)


@kernel
def _resample_failure_probability(state: ProvisioningState, vm: int) -> None:
    """Draw from the uniform prior, and accept by the likelihood of the runs of `vm` over its maximum."""
    limit, failure_count = 2.0 * state.config.failure_rate, state.failed_run_count[vm]
    success_count = state.run_count[vm] - failure_count
    mode, attempt = min(failure_count / max(state.run_count[vm], 1), limit), 0
    while limit:
        probability = limit * random_uniform(state.seed, _FAILURE_POSTERIOR, vm, attempt)
        log_ratio = success_count * math.log((1.0 - probability) / (1.0 - mode))
        if failure_count:
            log_ratio += failure_count * math.log(probability / mode)
        if random_exponential(state.seed, _FAILURE_POSTERIOR, vm, attempt + 1) >= -log_ratio:
            state.failure_probability[vm] = probability
            return
        attempt += 2


@kernel
def _resample_unreported_load(state: ProvisioningState, vm: int) -> None:
    """Redraw the load updates since the last reading of `vm`, and so the speed of a run that began later."""
    for resource in range(3):
        state.load[vm, resource] = state.reported_load[vm, resource]
    state.true_speed[vm] = state.speed[vm]
    reported_drift_count = int(state.history[vm, REPORTED_DRIFT_COUNT])
    run_drift_count = max(int(state.history[vm, RUN_DRIFT_COUNT]), reported_drift_count)
    _apply_load_updates(state, vm, reported_drift_count, run_drift_count)
    state.history[vm, RUN_SPEED] = state.true_speed[vm]
    _apply_load_updates(state, vm, run_drift_count, state.drift_count)


@kernel
def _apply_load_updates(state: ProvisioningState, vm: int, start_count: int, end_count: int) -> None:
    for drift_count in range(max(start_count, end_count - MAX_DRIFT_UPDATES), end_count):
        update_vm_load(state, vm, drift_count + 1)


@kernel
def _resample_queue(state: ProvisioningState, vm: int) -> None:
    job, start_s, speed = state.running_job[vm], state.history[vm, RUN_START_S], state.history[vm, RUN_SPEED]
    if not state.retry_count[vm]:  # the length of a failed run has revealed the job's size
        _resample_duration(state, job, (state.now_s - start_s) * speed)
    state.run_s[vm] = state.duration_s[job] / speed
    state.run_end_s[vm] = max(start_s + state.run_s[vm], state.now_s)
    for _ in range(state.queue_length[vm] - 1):
        job = state.next_in_queue[job]
        _resample_duration(state, job, 0.0)


@kernel
def _resample_duration(state: ProvisioningState, job: int, min_s: float) -> None:
    """Redraw the true size of `job`, given its estimate and that it exceeds `min_s`."""
    config, sigma = state.config, state.config.estimate_error
    is_lognormal = config.durations == "lognormal" and not len(state.trace_arrival_s)
    if sigma == 0.0 or state.duration_estimate_s[job] == 0.0 or (is_lognormal and not config.duration_spread):
        return  # the size is known
    log_mean = math.log(state.duration_estimate_s[job]) + 0.5 * sigma**2  # of the likelihood
    if is_lognormal:  # the conjugate prior
        prior_variance = config.duration_spread**2
        weight = prior_variance / (prior_variance + sigma**2)
        prior_mean = math.log(config.mean_duration_s) - 0.5 * prior_variance
        log_mean, sigma = prior_mean + weight * (log_mean - prior_mean), sigma * math.sqrt(weight)
    else:
        for draw in range(job * MAX_PRIOR_ATTEMPTS, (job + 1) * MAX_PRIOR_ATTEMPTS):
            duration_s = _sample_prior_duration_s(state, draw)
            threshold = 2.0 * sigma**2 * random_exponential(state.seed, _ACCEPTANCE, draw, 0)
            if duration_s > min_s and (math.log(duration_s) - log_mean) ** 2 < threshold:
                state.duration_s[job] = duration_s
                return
    minimum = (math.log(min_s) - log_mean) / sigma if min_s > 0.0 else -math.inf
    state.duration_s[job] = math.exp(log_mean + sigma * _sample_normal_above(minimum, state.seed, job))


@kernel
def _sample_prior_duration_s(state: ProvisioningState, draw: int) -> float:
    """Interpolate a trace's quantiles: a draw from its rows could return the job's own true size."""
    quantiles_s = state.duration_quantiles_s
    if not len(quantiles_s):
        return sample_duration_s(state, _PROPOSAL, draw)
    rank = random_uniform(state.seed, _PROPOSAL, draw, 0) * (len(quantiles_s) - 1)
    index = int(rank)
    return quantiles_s[index] + (rank - index) * (quantiles_s[index + 1] - quantiles_s[index])


@kernel
def _sample_normal_above(minimum: float, seed: int, job: int) -> float:
    """Draw a standard normal above `minimum`, by rejection; in the tail, with Marsaglia's proposal."""
    attempt = 0
    while True:
        if minimum < 1.0:
            value = random_normal(seed, _POSTERIOR, job, attempt)
            if value > minimum:
                return value
        else:
            value = math.sqrt(minimum**2 + 2.0 * random_exponential(seed, _POSTERIOR, job, attempt))
            if random_uniform(seed, _POSTERIOR, job, attempt + 1) * value <= minimum:
                return value
        attempt += 2

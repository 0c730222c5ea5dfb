"""Redraws the duration of a job that is known to have run for some time without finishing."""

import math
from typing import Any

from cloudenvs.envs.common.job_resampling import sample_duration_s
from cloudenvs.jit import kernel
from cloudenvs.kernels.random import get_stream_id, random_exponential, random_normal

MAX_TRACE_ATTEMPTS = 1_024
_STREAM = get_stream_id("running job duration")


@kernel
def _sample_normal_above(minimum: float, seed: int, job: int) -> float:
    """Draw a standard normal above `minimum`, by rejection from a normal or a shifted exponential."""
    attempt = 0
    while True:
        if minimum < 0.0:
            value = random_normal(seed, _STREAM, job, attempt)
            if value >= minimum:
                return value
        else:
            rate = (minimum + math.sqrt(minimum * minimum + 4.0)) / 2
            value = minimum + random_exponential(seed, _STREAM, job, attempt) / rate
            if (value - rate) ** 2 <= 2.0 * random_exponential(seed, _STREAM, job, attempt + 1):
                return value
        attempt += 2


@kernel
def sample_remaining_s(state: Any, job: int, completed_s: float) -> float:
    """Draw the remaining duration of `job`, given that it has run for `completed_s`.

    Call it after `resample_jobs`. If a trace has almost no longer duration, the result is `completed_s`.
    """
    config, seed = state.config, state.seed
    mean_s, spread = config.mean_duration_s, config.duration_spread
    if len(state.trace_arrival_s):
        for attempt in range(MAX_TRACE_ATTEMPTS):
            duration_s = sample_duration_s(state, _STREAM, job * MAX_TRACE_ATTEMPTS + attempt)
            if duration_s >= completed_s:
                return duration_s - completed_s
        return completed_s
    if config.durations == "exponential":
        return mean_s * random_exponential(seed, _STREAM, job, 0)
    if spread < 1e-9:
        duration_s = mean_s
    elif config.durations == "normal":
        normal = _sample_normal_above((completed_s / mean_s - 1.0) / spread, seed, job)
        duration_s = mean_s * (1.0 + spread * normal)
    else:
        minimum = math.log(completed_s / mean_s) / spread + spread / 2 if completed_s > 0.0 else -math.inf
        duration_s = mean_s * math.exp(spread * (_sample_normal_above(minimum, seed, job) - spread / 2))
    return max(duration_s - completed_s, 0.0)

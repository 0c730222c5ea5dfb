"""The arrival times and durations of an episode's jobs, generated or sampled from a trace."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from cloudenvs.engine.definition import SimulatorState
from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, array_field, kernel, shared_field
from cloudenvs.kernels.random import (
    fill_exponential,
    fill_lognormal,
    get_stream_id,
    random_int,
    random_normal,
    random_uniform,
)
from cloudenvs.validation import Config
lazy from cloudenvs.traces import Jobs, Trace

MAX_JOBS = 10_000_000
EPISODE_SPAN = 7  # the target length of an episode sampled from a trace, in mean job durations
REPLAY_WORKLOAD: dict[str, Any] = {"jobs": None, "load": None}  # the whole trace, as recorded

_INTERARRIVAL = get_stream_id("arrival gap")
_BURST = get_stream_id("burst")
_DURATION = get_stream_id("duration")
_WINDOW = get_stream_id("trace window")
_THINNING = get_stream_id("trace thinning")


class WorkloadConfig(Config):
    """Settings of the job arrival process and of job durations."""

    jobs: int | None = Field(
        300,
        ge=1,
        le=MAX_JOBS,
        description="Jobs per episode; a shorter trace is used in full, as is any trace with None",
    )
    load: float | None = Field(
        0.85,
        ge=0.001,
        le=100,
        description="Offered work divided by capacity; None replays a trace as recorded",
    )
    arrival_gap_s: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="Mean interarrival time, which overrides `load`; a trace is then scaled to it and to "
        "`mean_duration_s`",
    )
    mean_duration_s: float = Field(
        100.0, ge=1e-6, le=1e9, description="Mean duration of a generated job, at speed 1"
    )
    durations: Literal["lognormal", "exponential", "normal"] = Field(
        "lognormal", description="Distribution of generated durations; `normal` is truncated at 0"
    )
    duration_spread: float = Field(
        1.39,
        ge=0,
        le=4,
        description="Sigma of `lognormal` durations, or coefficient of variation of `normal` ones",
    )
    burstiness: float = Field(
        0.9,
        ge=0,
        lt=1,
        description="Fraction by which interarrival times shrink during a burst and grow between bursts; 0 "
        "gives Poisson arrivals",
    )
    burst_jobs: float = Field(
        23.0, ge=1, le=1e9, description="Mean number of arrivals in a burst, and between two bursts"
    )

    @classmethod
    def merge_overrides(cls, scenario: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Apply `overrides` to `scenario`. Overriding `load` clears the scenario's `arrival_gap_s`."""
        if "load" in overrides and "arrival_gap_s" not in overrides:
            scenario = {**scenario, "arrival_gap_s": None}
        return super().merge_overrides(scenario, overrides)

    @property
    def is_as_recorded(self) -> bool:
        """Whether a trace keeps its recorded times and sizes."""
        return self.load is None and self.arrival_gap_s is None

    @property
    def replaced_by_trace(self) -> tuple[str, ...]:
        """The keys that have no effect on a trace."""
        keys = ("durations", "duration_spread", "burstiness", "burst_jobs")
        return keys if self.arrival_gap_s is not None else (*keys, "mean_duration_s")


class WorkloadState(SimulatorState):
    """The jobs of an episode, and the trace that they are sampled from."""

    arrival_s: Float64Array = array_field("jobs")
    duration_s: Float64Array = array_field("jobs")
    trace_arrival_s: Float64Array = shared_field(1)  # empty without a trace
    trace_duration_s: Float64Array = shared_field(1)
    thinning: int = shared_field()  # an episode keeps one job per block of this many trace rows

    first_row: int  # of the episode's blocks: a trace row, or an offset into the source rows once resampled
    source_start_row: int  # resampled jobs come from the rows that start here and wrap around the trace's end
    source_row_count: int  # 0 until the jobs are resampled


def build_workload_constants(config: WorkloadConfig, trace: Trace | None) -> tuple[int, dict[str, Any]]:
    """Return the job count and the shared fields for `config` and `trace`.

    The shared fields are those of `WorkloadState`, plus `typical_duration_s`, the mean job duration.

    Raises:
        InputError: If `trace` is not a `Jobs` trace, is None while `config` sets no job count or no arrival
            rate, or is to be used in full and has more than `MAX_JOBS` jobs.
    """
    has_fixed_interarrival = config.arrival_gap_s is not None
    job_count, thinning, typical_s = config.jobs or MAX_JOBS, 1, config.mean_duration_s
    arrivals = durations = np.empty(0)
    if trace is None:
        if config.jobs is None:
            raise InputError(
                "The replay scenario (jobs=None) runs a whole trace, so it needs a trace: "
                "pass trace= (--trace)."
            )
        if config.is_as_recorded:
            raise InputError("load=None replays a trace as recorded, so it needs a trace.")
    elif not isinstance(trace, Jobs):
        raise InputError(
            f"This environment replays a Jobs trace from cloudenvs.load_trace, not a {type(trace).__name__}."
        )
    elif config.jobs is None and len(trace) > MAX_JOBS:
        raise InputError(
            f"The trace has {len(trace):,} jobs, and an episode holds at most {MAX_JOBS:,}. "
            "Split the trace, or set jobs."
        )
    else:
        job_count, arrivals, durations = min(job_count, len(trace)), trace.arrival, trace.duration
        mean_s = float(durations.mean()) or 1.0
        if not config.is_as_recorded:
            span_s = float(arrivals[-1] - arrivals[0])
            target_thinning = EPISODE_SPAN * mean_s * len(trace) / (span_s * job_count) if span_s else np.inf
            thinning = max(1, round(min(target_thinning, len(trace) // job_count)))
        if has_fixed_interarrival:
            durations = durations * (typical_s / mean_s)
        else:
            typical_s = mean_s
    return job_count, {
        "trace_arrival_s": arrivals,
        "trace_duration_s": durations,
        "thinning": thinning,
        "typical_duration_s": typical_s,
    }


@kernel
def get_row_offset(state: Any, job: int) -> int:
    """Return `state.first_row` plus the offset of the row that thinning keeps for `job`."""
    return state.first_row + job * state.thinning + random_int(state.thinning, state.seed, _THINNING, job, 0)


@kernel
def get_source_row(state: Any, offset: int) -> int:
    """Return the trace row at `offset` into the source rows of a resampled `state`, which repeat."""
    return (state.source_start_row + offset % state.source_row_count) % len(state.trace_arrival_s)


@kernel
def get_trace_row(state: Any, job: int) -> int:
    """Return the trace row of `job` in `state`. After `resample_jobs`, it holds for the new jobs only."""
    offset = get_row_offset(state, job)
    return get_source_row(state, offset) if state.source_row_count else offset


@kernel
def sample_positive_normal(spread: float, seed: int, stream: int, entity: int) -> float:
    """Draw a normal of mean 1 and standard deviation `spread`, truncated at 0."""
    value, attempt = 0.0, 0
    while value <= 0.0:
        value = 1.0 + spread * random_normal(seed, stream, entity, attempt)
        attempt += 1
    return value


@kernel
def generate_durations(state: Any, durations_s: Float64Array) -> None:
    """Fill `durations_s` from the distribution in the config of `state`."""
    config = state.config
    if config.durations == "lognormal":
        fill_lognormal(durations_s, config.duration_spread, state.seed, _DURATION)
    elif config.durations == "exponential":
        fill_exponential(durations_s, state.seed, _DURATION)
    else:
        for job in range(len(durations_s)):
            durations_s[job] = sample_positive_normal(config.duration_spread, state.seed, _DURATION, job)
    for job in range(len(durations_s)):
        durations_s[job] *= config.mean_duration_s


@kernel
def generate_arrivals(state: Any, arrivals_s: Float64Array, modulation: float, first_switch_job: int) -> None:
    """Fill `arrivals_s` with bursty arrivals from time 0, at a mean rate of one per second.

    Args:
        state: A `WorkloadState`.
        arrivals_s: The output.
        modulation: The initial mean interarrival time, minus 1.
        first_switch_job: The first index before whose arrival `modulation` may change its sign.
    """
    fill_exponential(arrivals_s, state.seed, _INTERARRIVAL)
    time_s = 0.0
    for job in range(len(arrivals_s)):
        if random_uniform(state.seed, _BURST, job, 0) * state.config.burst_jobs < 1.0:
            modulation = -modulation if job >= first_switch_job else modulation
        time_s += (1.0 + modulation) * arrivals_s[job]
        arrivals_s[job] = time_s


@kernel
def sample_jobs(state: Any) -> None:
    """Fill the durations and arrival times of `state`.

    Generated arrivals have a mean rate of one per second, until `scale_arrival_times` rescales them.
    """
    if len(state.trace_arrival_s):
        max_first_row = len(state.trace_arrival_s) - len(state.arrival_s) * state.thinning
        state.first_row = random_int(max_first_row + 1, state.seed, _WINDOW, 0, 0)
        first_s = state.trace_arrival_s[get_trace_row(state, 0)]
        for job in range(len(state.arrival_s)):
            row = get_trace_row(state, job)
            state.arrival_s[job] = state.trace_arrival_s[row] - first_s
            state.duration_s[job] = state.trace_duration_s[row]
        return
    config, seed = state.config, state.seed
    modulation = config.burstiness if random_uniform(seed, _BURST, 0, 1) < 0.5 else -config.burstiness
    generate_arrivals(state, state.arrival_s, modulation, 0)
    generate_durations(state, state.duration_s)


@kernel
def compute_interarrival_s(state: Any, expected_busy_s: float, sampled_busy_s: float) -> float:
    """Return the mean interarrival time that gives the configured load, or NaN for a trace as recorded.

    Args:
        state: A `WorkloadState`.
        expected_busy_s: The expected work of one job divided by the total capacity. Generated arrivals use
            it, so that Poisson arrivals stay Poisson.
        sampled_busy_s: The same ratio, averaged over this episode's jobs. Arrivals from a trace use it.
    """
    if not np.isnan(state.config.arrival_gap_s):
        return state.config.arrival_gap_s
    return (sampled_busy_s if len(state.trace_arrival_s) else expected_busy_s) / state.config.load


@kernel
def scale_arrival_times(state: Any, expected_busy_s: float, sampled_busy_s: float) -> float:
    """Scale the arrival times to the configured load, and return the mean interarrival time.

    `state` has been through `sample_jobs`. See `compute_interarrival_s` for `expected_busy_s` and
    `sampled_busy_s`.
    """
    job_count, has_trace = len(state.arrival_s), len(state.trace_arrival_s) > 0
    current_interarrival_s = state.arrival_s[job_count - 1] / max(job_count - 1, 1) if has_trace else 1.0
    interarrival_s = compute_interarrival_s(state, expected_busy_s, sampled_busy_s)
    if np.isnan(interarrival_s):
        return current_interarrival_s
    if current_interarrival_s == 0.0:  # simultaneous arrivals cannot be scaled
        return 0.0
    scale = interarrival_s / current_interarrival_s
    for job in range(job_count):
        state.arrival_s[job] *= scale
    return interarrival_s

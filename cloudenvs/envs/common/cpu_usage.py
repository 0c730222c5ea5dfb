"""The CPU utilization of an episode's VMs, generated or sampled from a trace."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from cloudenvs.engine.definition import SimulatorState
from cloudenvs.envs.common.cpu_usage_constants import KINDS, PEAK_SAMPLE, PERCENT_CURVES
from cloudenvs.errors import InputError
from cloudenvs.jit import BoolArray, Float32Array, Float64Array, Int64Array, array_field, kernel, shared_field
from cloudenvs.kernels.random import get_stream_id, random_int, random_normal, random_uniform
from cloudenvs.validation import Config
lazy from cloudenvs.traces import Trace, Usage
lazy from cloudenvs.traces.usage import DEFAULT_INTERVAL_S

MAX_VMS = MAX_SAMPLES = 1_000_000
DEFAULT_VM_COUNT, DAY_SAMPLES = 1052, 288  # PlanetLab on 3 March 2011
HOUR_SAMPLES = 12
LEVEL_COUNT = 8  # the values of a score's slow terms that `cpu_usage_future` distinguishes in each kind
DAY_S = 86_400
PEAK_S = PEAK_SAMPLE * DAY_S / DAY_SAMPLES
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
LAST_KNOT, KNOT_STEP = 3.25, 0.25  # knots run from score -LAST_KNOT to LAST_KNOT

COUNTS, OFFSET_STD, AMPLITUDE, AMPLITUDE_STD, HOURLY_STD, NOISE_STD, _GAIN, _PERSISTENCE = np.array(
    KINDS
).T.copy()
_KIND_OF_SERIES = np.repeat(np.arange(len(KINDS)), COUNTS.astype(int))
DRIFT_STD = NOISE_STD * _GAIN / np.sqrt(1 - _PERSISTENCE**2)  # stationary standard deviation
_HOURLY_RANGE = math.sqrt(12) * HOURLY_STD  # of a uniform distribution with that standard deviation
_CURVES = np.pad(np.array(PERCENT_CURVES, np.float64), ((0, 0), (0, 1)), mode="edge")

_SERIES = get_stream_id("usage series")
_ORDER = get_stream_id("usage order")
_WINDOW = get_stream_id("usage window")
_KIND = get_stream_id("usage kind")
_START = get_stream_id("usage start")
_HOURLY = get_stream_id("usage rhythm")
_NOISE = get_stream_id("usage noise")


class UsageConfig(Config):
    """Settings of the environments that replay CPU utilization series."""

    vms: int | None = Field(
        80,
        ge=1,
        le=MAX_VMS,
        description="Number of VMs; None is one per series of the trace, or 1,052 without a trace",
    )
    samples: int | None = Field(
        DAY_SAMPLES,
        ge=2,
        le=MAX_SAMPLES,
        description="Samples per episode; None is the whole trace, or 288 without a trace. A shorter trace "
        "is used in full",
    )
    daily_amplitude: float = Field(
        0, ge=0, le=0.95, description="Scales utilization by 1 plus this at midday, and 1 minus it at night"
    )
    shift_interval_h: float | None = Field(
        None, gt=0, le=1e6, description="Hours after which each VM's workload is redrawn; None is never"
    )


class UsageState(SimulatorState):
    """The source of each VM's utilization. docs/generators.md describes the generated model."""

    usage_series: Int64Array = array_field("vms")  # each VM's trace series, or its generated kind
    usage_offset: Float32Array = array_field("vms")  # the constant term of a generated VM's score
    usage_cosine: Float32Array = array_field("vms")  # with usage_sine, the coefficients of its daily cycle
    usage_sine: Float32Array = array_field("vms")
    usage_drift: Float32Array = array_field("vms")  # its autoregressive term
    hypothesis_weights: Float32Array = array_field(2, "hypotheses")  # scratch space of `cpu_usage_future`
    first_sample: int
    is_series_used: BoolArray = array_field("series")  # by a VM at the start of the episode
    # Once the future is resampled, a VM reads its series from `usage_row_offset` on, in a loop.
    usage_row_offset: Int64Array = array_field("vms")
    looped_row_count: int  # the loop's length in samples; 0 until then
    uses_spare_series: bool  # if set, those series are ones that the episode did not use
    trace_usage: Float64Array = shared_field(2)  # samples x series; empty without a trace
    series_order: Int64Array = shared_field(1)  # the index in the trace of each column of `trace_usage`
    should_sample_series: bool = shared_field()
    daily_amplitude: float = shared_field()
    shift_period: int = shared_field()  # in samples; 0 is never


def build_usage_constants(
    config: UsageConfig, trace: Trace | None, series_order: Int64Array | None = None
) -> tuple[int, dict[str, int], dict[str, Any]]:
    """Return the VM count, the array sizes and the shared fields for `config` and `trace`.

    The shared fields are those of `UsageState`, plus `samples` and `interval_s`. `series_order` permutes
    the trace's series.

    Raises:
        InputError: If `trace` is neither None nor a `Usage` trace.
    """
    if trace is None:
        vm_count, sample_count = config.vms or DEFAULT_VM_COUNT, config.samples or DAY_SAMPLES
        recorded, interval_s = np.empty((0, 0)), DEFAULT_INTERVAL_S
    elif isinstance(trace, Usage):
        utilization = trace.utilization if series_order is None else trace.utilization[series_order]
        recorded, interval_s = np.minimum(utilization.T, 1.0), trace.interval
        vm_count, sample_count = config.vms or len(trace), min(config.samples or len(recorded), len(recorded))
    else:
        raise InputError(
            "This environment replays a Usage trace from cloudenvs.load_trace, in a format such as "
            f"planetlab or usage-csv, not a {type(trace).__name__}."
        )
    shift_interval_s = 3600 * (config.shift_interval_h or 0)
    constants = {
        "daily_amplitude": config.daily_amplitude,
        "shift_period": math.ceil(shift_interval_s / interval_s),
        "samples": sample_count,
        "interval_s": interval_s,
        "trace_usage": recorded,
        "series_order": np.arange(recorded.shape[1]) if series_order is None else series_order,
        "should_sample_series": config.vms is not None,
    }
    return (
        vm_count,
        {"vms": vm_count, "series": recorded.shape[1], "hypotheses": len(KINDS) * LEVEL_COUNT},
        constants,
    )


@kernel
def _sample_trace_series(state: Any) -> None:
    """Assign every series equally often and a random subset once more, then shuffle."""
    series_indices, series_count, seed = state.usage_series, state.trace_usage.shape[1], state.seed
    vm_count = len(series_indices)
    vm = vm_count - vm_count % series_count
    for candidate in range(series_count):  # Knuth's selection sampling, which needs no scratch space
        if random_int(series_count - candidate, seed, _SERIES, candidate, 0) < vm_count - vm:
            series_indices[vm] = candidate
            vm += 1
    for vm in range(1, vm_count):
        swap_index = random_int(vm + 1, seed, _ORDER, vm, 0)
        series_indices[vm], series_indices[swap_index] = series_indices[swap_index], series_indices[vm]


@kernel
def sample_vm_parameters(state: Any, vm: int, kind: int, sample: int) -> None:
    """Make the generated `vm` one of `kind`, with random parameters that apply from index `sample` on."""
    seed, counter = state.seed, 4 * sample
    state.usage_series[vm] = kind
    state.usage_offset[vm] = OFFSET_STD[kind] * random_normal(seed, _START, vm, counter)
    state.usage_drift[vm] = DRIFT_STD[kind] * random_normal(seed, _START, vm, counter + 1)
    state.usage_cosine[vm] = AMPLITUDE[kind] + AMPLITUDE_STD[kind] * random_normal(
        seed, _START, vm, counter + 2
    )
    state.usage_sine[vm] = AMPLITUDE_STD[kind] * random_normal(seed, _START, vm, counter + 3)


@kernel
def _sample_vm_kind(state: Any, vm: int, sample: int) -> None:
    kind = _KIND_OF_SERIES[random_int(len(_KIND_OF_SERIES), state.seed, _KIND, vm, sample)]
    sample_vm_parameters(state, vm, kind, sample)


@kernel
def compute_daily_angle(row: float) -> float:
    """Return the phase of the generated daily cycle at the sample `row`, counted from midnight."""
    return 2 * math.pi * (row - PEAK_SAMPLE) / DAY_SAMPLES


@kernel
def reset_usage(state: Any) -> None:
    """Sample the VMs of `state`, and its window of the trace or of the generated day."""
    recorded_sample_count, series_count = state.trace_usage.shape
    max_first_sample = max((recorded_sample_count if series_count else DAY_SAMPLES) - state.samples, 0)
    state.first_sample = random_int(max_first_sample + 1, state.seed, _WINDOW, 0, 0)
    if not series_count:
        for vm in range(len(state.usage_series)):
            _sample_vm_kind(state, vm, 0)
        return
    for vm in range(len(state.usage_series)):
        state.usage_series[vm] = vm % series_count
    if state.should_sample_series:
        _sample_trace_series(state)
    for series in state.usage_series:
        state.is_series_used[series] = True


@kernel
def _interpolate_utilization(kind: int, score: float) -> float:
    """Evaluate the quantile curve of `kind` at `score`, rounded to integer percent as in PlanetLab."""
    position = (min(max(score, -LAST_KNOT), LAST_KNOT) + LAST_KNOT) / KNOT_STEP
    knot = int(position)
    low, high = _CURVES[kind, knot], _CURVES[kind, knot + 1]
    return np.rint(low + (position - knot) * (high - low)) / 100


@kernel
def _generate_usage(state: Any, sample: int, out: Float64Array) -> None:
    """Sample a unit-variance score for each VM, and map it to a utilization in `out`."""
    kinds, offsets, drifts, seed = state.usage_series, state.usage_offset, state.usage_drift, state.seed
    angle = compute_daily_angle(sample)
    cosine, sine, cosines, sines = math.cos(angle), math.sin(angle), state.usage_cosine, state.usage_sine
    for vm in range(len(kinds)):
        kind, drift = kinds[vm], drifts[vm]
        noise = NOISE_STD[kind] * random_normal(seed, _NOISE, vm, sample)
        cycle = cosines[vm] * cosine + sines[vm] * sine
        cycle += _HOURLY_RANGE[kind] * (random_uniform(seed, _HOURLY, vm, sample % HOUR_SAMPLES) - 0.5)
        out[vm] = _interpolate_utilization(kind, offsets[vm] + cycle + drift + noise)
        drifts[vm] = _PERSISTENCE[kind] * drift + _GAIN[kind] * noise


@kernel
def count_samples_since_shift(state: Any, vm: int, sample: int) -> int:
    """Return how many samples before index `sample` the workload of `vm` was drawn.

    The VMs' shifts are staggered evenly over `shift_period`, independently of the seed.
    """
    if not state.shift_period:
        return sample
    phase = int(vm * _GOLDEN_RATIO % 1.0 * state.shift_period)
    return int(min((sample + phase) % state.shift_period, sample))


@kernel
def _shift_workloads(state: Any, sample: int) -> None:
    """Redraw the kind or the trace series of the VMs whose workload shifts at index `sample`."""
    series_count = state.trace_usage.shape[1]
    for vm in range(len(state.usage_series)):
        if count_samples_since_shift(state, vm, sample) == 0:
            if series_count:
                state.usage_series[vm] = random_int(series_count, state.seed, _KIND, vm, sample)
            else:
                _sample_vm_kind(state, vm, sample)


@kernel
def compute_daily_factor(state: Any, sample: int) -> float:
    """Return the multiplier that `daily_amplitude` applies to all utilization at index `sample`."""
    time_s = (state.first_sample + sample) * state.interval_s
    return float(1.0 + state.daily_amplitude * math.cos(2 * math.pi * (time_s - PEAK_S) / DAY_S))


@kernel
def sample_usage(state: Any, sample: int, out: Float64Array) -> None:
    """Write the utilization of each VM of `state` at index `sample` into `out`.

    Generated series are autoregressive, so call this once for each of samples 0, 1, 2, ... in order.
    """
    recorded, series_indices, row = state.trace_usage, state.usage_series, state.first_sample + sample
    if state.shift_period and sample:
        _shift_workloads(state, sample)
    if state.looped_row_count:
        for vm in range(len(series_indices)):
            looped_row = (state.usage_row_offset[vm] + sample) % state.looped_row_count
            out[vm] = recorded[looped_row, series_indices[vm]]
    elif len(recorded):
        for vm in range(len(series_indices)):
            out[vm] = recorded[row, series_indices[vm]]
    else:
        _generate_usage(state, row, out)
    if state.daily_amplitude:
        factor = compute_daily_factor(state, sample)
        for vm in range(len(series_indices)):
            out[vm] = min(out[vm] * factor, 1.0)

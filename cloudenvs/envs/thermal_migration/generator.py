"""Builds the constants of a data center, and samples its inlet temperatures."""

import numpy as np

from cloudenvs.engine.definition import AllocationSpec
from cloudenvs.envs.common.cpu_usage import build_usage_constants
from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.feasibility import validate_fit
from cloudenvs.envs.thermal_migration.hardware import build_host_constants, build_host_specs
from cloudenvs.envs.thermal_migration.state import MEMORY_MB, SPEED, ThermalMigrationState
from cloudenvs.envs.thermal_migration.vm_sizes import (
    build_generated_sizes,
    build_series_sizes,
    compute_migration_times_s,
)
from cloudenvs.jit import Float64Array, kernel
from cloudenvs.kernels.random import get_stream_id, random_uniform
lazy from cloudenvs.traces import Usage

GENERATED_MEAN_UTILIZATION = 0.12
_RACK_STREAM = get_stream_id("rack temperature")


def build_allocation_spec(config: ThermalMigrationConfig, trace: Usage | None) -> AllocationSpec:
    """Return the sizes and constants for `config` and `trace`.

    Raises:
        InputError: If the VMs do not fit on the hosts, or a migration takes a whole interval.
    """
    size_table, series_order = build_series_sizes(config, trace) or (None, None)
    vm_count, sizes, constants = build_usage_constants(config, trace, series_order)
    has_series_sizes = size_table is not None
    if size_table is None:
        size_table = build_generated_sizes(config, vm_count)
    constants |= build_host_constants(config, build_host_specs(config, size_table, vm_count))
    host_count = len(constants["capacity"])
    if config.load is not None:
        demand = _compute_mean_demand(constants["trace_usage"], size_table, vm_count, has_series_sizes)
        size_table[:, SPEED] *= config.load * constants["capacity"].sum() / demand
    migration_s = compute_migration_times_s(
        config, size_table[:, MEMORY_MB], constants["interval_s"], has_series_sizes
    )
    validate_fit(config, constants, size_table, vm_count, has_series_sizes)
    price_scale = config.compute_price_scale()
    constants |= {
        "price_scale": price_scale,
        "energy_price": _resample_prices(np.array(config.energy_price) / price_scale, constants["samples"]),
        "has_series_sizes": has_series_sizes,
        "size_table": size_table,
        "size_rank": np.arange(len(size_table)),
        "size_migration_s": migration_s,
        "distinct_migration_s": np.unique(migration_s),
    }
    max_move_count = vm_count * (1 + config.repeat_moves)
    sizes |= {
        "vms": vm_count,
        "hosts": host_count,
        "moves": max_move_count,
        "nodes": vm_count + max_move_count + host_count,
    }
    return AllocationSpec(1 + max(vm_count, host_count), sizes, constants)


def _resample_prices(prices: Float64Array, interval_count: int) -> Float64Array:
    """Return the time mean of the step function `prices` over each of `interval_count` equal intervals."""
    # Time is in units that make both grids integer, so that a constant price of 1 stays exact.
    price_edges = np.arange(len(prices) + 1) * interval_count
    interval_edges = np.arange(interval_count + 1) * len(prices)
    integral = np.cumulative_sum(prices, include_initial=True) * interval_count
    return np.diff(np.interp(interval_edges, price_edges, integral)) / len(prices)


def _compute_mean_demand(
    trace_usage: Float64Array, size_table: Float64Array, vm_count: int, has_series_sizes: bool
) -> float:
    """Return the expected total demand of `vm_count` VMs, or their total speed if the trace is all 0."""
    speeds = size_table[:, SPEED]
    if has_series_sizes:
        return float(vm_count * ((trace_usage.mean(axis=0) * speeds).mean() or speeds.mean()))
    return float(
        (trace_usage.mean() or 1.0 if len(trace_usage) else GENERATED_MEAN_UTILIZATION) * speeds.sum()
    )


@kernel
def sample_inlet_temperatures(state: ThermalMigrationState) -> None:
    """Set `state.base_inlet_k` from a random offset per rack and each host's height in its rack."""
    config = state.config
    for host in range(len(state.capacity)):
        rack, slot = divmod(host, config.rack_size)
        offset_k = config.rack_spread_k * (2.0 * random_uniform(state.seed, _RACK_STREAM, rack, 0) - 1.0)
        rise_k = config.rack_rise_k * slot / max(config.rack_size - 1, 1)
        state.base_inlet_k[host] = config.ambient_k + offset_k + rise_k

"""The hosts: a user's machines, or those of Beloglazov and Buyya's experiment (2012)."""

import math
from typing import Any, NamedTuple

import numpy as np

from cloudenvs.envs.common.machines import MAX_MACHINES, assign_machine_types, get_power_range_w
from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.state import CORES, MEMORY_MB, SPEED, ThermalMigrationObservable
from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, inline_kernel

CORE_MIPS = np.array([1860.0, 2660.0])  # G4, G5
CORE_COUNT = 2
POWER_W = np.array(  # SPECpower measurements
    [
        [86, 89.4, 92.6, 96, 99.5, 102, 106, 108, 112, 114, 117],
        [93.7, 97, 101, 105, 110, 116, 121, 125, 129, 133, 135],
    ]
)
# The thermal constants of a generated host. Those of a machine are scaled by its power relative to the G5's.
RESISTANCE_K_PER_W, HEAT_CAPACITY_J_PER_K, REFERENCE_POWER_W = 0.34, 340.0, 135.0


class HostSpecs(NamedTuple):
    """The hardware of each host. `thermal_scale` multiplies the cooling of a generated host."""

    cores: Float64Array
    core_mips: Float64Array
    memory_mb: Float64Array
    power_table_w: Float64Array
    thermal_scale: Float64Array


def compute_mean_core_mips(config: ThermalMigrationConfig) -> float:
    """Return the mean speed of the cores of `config.machines`, or else of the generated host types."""
    if not config.machines:
        return float(CORE_MIPS.mean())
    cores, core_mips = map(config.get_machine_column, ("cores", "core_mips"))
    return float(np.average(core_mips, weights=cores))


def build_host_specs(config: ThermalMigrationConfig, vm_sizes: Float64Array, vm_count: int) -> HostSpecs:
    """Return the hosts of `config`. If it sets no count, they are enough for `vm_count` VMs of `vm_sizes`."""
    if config.machines:
        cores, core_mips, memory_mb = map(config.get_machine_column, ("cores", "core_mips", "memory_mb"))
        power_w = np.linspace(*get_power_range_w(config), 11, axis=1)
        return HostSpecs(cores, core_mips, memory_mb, power_w, power_w[:, -1] / REFERENCE_POWER_W)
    host_count, scale = config.hosts, 1.0
    if host_count is None:
        largest, total = vm_sizes.max(axis=0), vm_sizes.mean(axis=0) * vm_count
        scale = math.ceil(max(largest[CORES] / CORE_COUNT, largest[MEMORY_MB] / config.host_memory_mb))
        count_for_speed = total[SPEED] / (scale * CORE_COUNT * CORE_MIPS.mean())
        count_for_memory = 2 * total[MEMORY_MB] / (scale * config.host_memory_mb)  # any order fills half
        host_count = min(math.ceil(max(count_for_speed, count_for_memory)), MAX_MACHINES)
    model, scales = np.arange(host_count) % 2, np.full(host_count, float(scale))
    power_w = scale * POWER_W[model]
    if config.power_model == "linear":
        power_w = power_w[:, -1:] * np.linspace(config.idle_share, 1, 11)
    return HostSpecs(CORE_COUNT * scales, CORE_MIPS[model], config.host_memory_mb * scales, power_w, scales)


def _get_thermal_constant(config: ThermalMigrationConfig, name: str, default: Float64Array) -> Float64Array:
    """Return each host's value from the `machines` column `name`, the config key `name`, or `default`."""
    value = getattr(config, name)
    if not (config.machines and name in config.machines):
        return default if value is None else np.full(len(default), value)
    if value is not None:
        raise InputError(f"{name} is both a config key and a column of machines: give only one of them.")
    return config.get_machine_column(name)


def build_host_constants(config: ThermalMigrationConfig, specs: HostSpecs) -> dict[str, Any]:
    """Return the shared fields that describe the hosts `specs` under `config`."""
    cores, core_mips, memory_mb, power_w, scale = specs
    capacity = cores * core_mips
    efficiency = capacity / power_w[:, -1]
    resistance = _get_thermal_constant(config, "resistance_k_per_w", RESISTANCE_K_PER_W / scale)
    heat_capacity = _get_thermal_constant(config, "heat_capacity_j_per_k", HEAT_CAPACITY_J_PER_K * scale)
    return {
        "host_type": assign_machine_types(
            cores, core_mips, memory_mb, power_w[:, 0], power_w[:, -1], resistance
        ),
        "capacity": capacity,
        "inverse_capacity": 1 / capacity,
        "core_mips": core_mips,
        "memory_mb": memory_mb,
        "power_table_w": power_w,
        "efficiency": efficiency / efficiency.max(),
        "resistance_k_per_w": resistance,
        "time_constant_s": resistance * heat_capacity,
        "recirculation_weight": 1 / scale,
    }


@inline_kernel
def get_max_vm_mips(state: ThermalMigrationObservable, host: int, vm: int) -> float:
    """Return the most that `vm` can use of `host`: the speed of as many cores as it has."""
    return min(state.vm_cores[vm] * state.core_mips[host], state.capacity[host])


@inline_kernel
def compute_power_w(state: ThermalMigrationObservable, host: int, load: float) -> float:
    """Return the power of `host` at utilization `load`.

    The order of operations is CloudSim's, because rounding errors break the ties between hosts.
    """
    load = min(load, 1.0)
    lower_index, upper_index = math.floor(load * 10), math.ceil(load * 10)
    lower_w, upper_w = state.power_table_w[host, lower_index], state.power_table_w[host, upper_index]
    return lower_w + (((upper_w - lower_w) / 10) * (load - lower_index / 10)) * 100


@inline_kernel
def compute_load_at_power(state: ThermalMigrationObservable, host: int, power_w: float) -> float:
    """Return the utilization at which `host` draws `power_w`, clipped to [0, 1]."""
    table = state.power_table_w[host]
    index = 0
    for point in range(1, 10):
        index += table[point] <= power_w
    return min(max((index + (power_w - table[index]) / (table[index + 1] - table[index])) / 10, 0.0), 1.0)

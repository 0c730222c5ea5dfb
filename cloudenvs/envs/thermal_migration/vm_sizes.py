"""The VMs' sizes: recorded ones, or the types of Beloglazov and Buyya's experiment (2012).

A size table has the columns `CORES`, `SPEED` and `MEMORY_MB`.
"""

import math

import numpy as np

from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.hardware import compute_mean_core_mips
from cloudenvs.envs.thermal_migration.state import CORES, MEMORY_MB, SPEED, ThermalMigrationState
from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, Int64Array, kernel
from cloudenvs.kernels.sorting import sort_by_key
lazy from cloudenvs.traces import Usage, VmSizes

VM_TYPES = np.array([[1, 2500, 870], [1, 2000, 1740], [1, 1000, 1740], [1, 500, 613]], float)
UNKNOWN_MEMORY_MB_PER_CORE = 1024
MAX_MIGRATION_FRACTION = 0.95  # of the interval, since a migration must complete before the next tick


def find_recorded_sizes(config: ThermalMigrationConfig, trace: Usage | None) -> VmSizes | None:
    """Return the recorded sizes that apply under `config`, in the order of `trace.names`, or None.

    A trace's own sizes do not apply on a fixed number of generated hosts, which are too small for them.

    Raises:
        InputError: If `config` needs a trace and `trace` is None, or `vm_sizes` lacks a VM of `trace`.
    """
    if trace is None and (config.as_recorded or config.vm_sizes):
        subject = (
            "vm_sizes is matched to VMs by name"
            if config.vm_sizes
            else "The replay scenario runs recorded VMs"
        )
        raise InputError(f"{subject}, so it needs a trace: pass trace= (--trace).")
    if not isinstance(trace, Usage):
        return None
    if config.vm_sizes:
        amounts = {key: np.array(values) for key, values in config.vm_sizes.items() if key != "name"}
        return VmSizes(tuple(map(str, config.vm_sizes["name"])), **amounts).select_vms(trace.names)
    return trace.vm_sizes if config.as_recorded or config.machines else None


def build_series_sizes(
    config: ThermalMigrationConfig, trace: Usage | None
) -> tuple[Float64Array, Int64Array] | None:
    """Return a size per series of `trace`, and the series' indices; or None if CloudSim's types apply.

    The order is by descending memory, then by name, so that it does not depend on the order in the file.
    """
    recorded = find_recorded_sizes(config, trace)
    if not isinstance(trace, Usage) or not (recorded or config.as_recorded):
        return None
    cores = recorded.cores if recorded else np.full(len(trace), float(config.vm_cores))
    # Whole megabytes keep the sums of memory exact.
    memory_mb = np.ceil(recorded.memory_mb) if recorded else UNKNOWN_MEMORY_MB_PER_CORE * cores
    core_mips = recorded.core_mips if recorded else None
    speed = cores * (compute_mean_core_mips(config) if core_mips is None else core_mips)
    order = np.lexsort((np.array(trace.names, np.dtypes.StringDType()).argsort().argsort(), -memory_mb))
    return np.column_stack([cores, speed, memory_mb])[order], order


def build_generated_sizes(config: ThermalMigrationConfig, vm_count: int) -> Float64Array:
    """Return the sizes of `vm_count` VMs under `config`, in one contiguous block per VM type."""
    return config.vm_cores * VM_TYPES[np.arange(vm_count) // math.ceil(vm_count / len(VM_TYPES))]


def compute_migration_times_s(
    config: ThermalMigrationConfig, memory_mb: Float64Array, interval_s: float, has_series_sizes: bool
) -> Float64Array:
    """Return the duration of a migration for each of `memory_mb`.

    Raises:
        InputError: If a VM of a generated size needs a whole `interval_s`.
    """
    times_s = memory_mb / config.migration_mb_per_s
    if has_series_sizes:  # each distinct duration is an event, so whole seconds bound their number
        return np.minimum(np.ceil(times_s), MAX_MIGRATION_FRACTION * interval_s)
    if times_s.max() >= interval_s:
        raise InputError(
            f"A migration takes up to {times_s.max():g} s, which must be less than the trace's interval of "
            f"{interval_s:g} s. Resample the trace, raise migration_mb_per_s or lower vm_cores."
        )
    return times_s


@kernel
def assign_vm_sizes(state: ThermalMigrationState) -> None:
    """Give each VM of `state` its size. Sampled series with sizes are first sorted by descending memory."""
    if state.has_series_sizes and state.should_sample_series:
        sort_by_key(state.usage_series, state.size_rank)
    for vm in range(len(state.demand)):
        row = state.usage_series[vm] if state.has_series_sizes else vm
        state.vm_cores[vm], state.vm_speed[vm] = state.size_table[row, CORES], state.size_table[row, SPEED]
        state.vm_memory_mb[vm] = state.size_table[row, MEMORY_MB]
        state.migration_s[vm] = state.size_migration_s[row]

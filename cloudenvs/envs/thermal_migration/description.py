"""The sentences on what an episode simulated, which every ranking shows."""

from collections.abc import Iterable, Iterator

import numpy as np

from cloudenvs.envs.common.job_description import format_span
from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.state import MEMORY_MB, ThermalMigrationState
from cloudenvs.envs.thermal_migration.vm_sizes import UNKNOWN_MEMORY_MB_PER_CORE, find_recorded_sizes
from cloudenvs.formatting import format_count
lazy from cloudenvs.traces import Usage


def describe_simulation(
    config: ThermalMigrationConfig, trace: Usage | None, states: Iterable[ThermalMigrationState]
) -> list[str]:
    """Return sentences on the VMs, hosts and load of the finished `states`, under `config` and `trace`."""
    rows = []
    for state in states:
        load = state.demand_mips_s / (state.capacity.sum() * state.now_s)
        rows.append((100 * load, state.deleted_vm_count / len(state.host)))
    percent, deleted_fraction = np.mean(rows, axis=0)
    hosts = format_count(len(state.capacity), "host" if config.machines else "generated host")
    first = (
        f"Each episode ran {_describe_vms(trace, state)} on {'your ' * bool(config.machines)}{hosts}, at "
        f"{percent:.{0 if percent >= 10 else 1}f}% of their CPU capacity."
    )
    sentences = [first, f"{'; '.join(_iterate_assumptions(config, trace, state))}."]
    if config.delete_idle_vms:
        sentences.append(
            f"{deleted_fraction:.0%} of the VMs were deleted after two idle samples, as in CloudSim."
        )
    return sentences


def _describe_vms(trace: Usage | None, state: ThermalMigrationState) -> str:
    vm_count, span = len(state.host), format_span(state.samples * state.interval_s)
    if trace is None:
        return f"{format_count(vm_count, 'VM')} with generated demand for {span}"
    recorded_vms, sample_count = format_count(len(trace), "VM"), trace.utilization.shape[1]
    if state.samples < sample_count:
        span = f"a random {span} of its {format_span(sample_count * trace.interval)}"
    if vm_count == len(trace):
        return f"all {recorded_vms} of the trace for {span}"
    if vm_count < len(trace):
        return f"{vm_count:,} of the trace's {recorded_vms} for {span}"
    return f"{vm_count:,} VMs that repeat the trace's {recorded_vms} for {span}"


def _describe_sizes(config: ThermalMigrationConfig, trace: Usage | None) -> str:
    if recorded := find_recorded_sizes(config, trace):
        text = "VM sizes are as recorded" + (", at the hosts' mean core speed" * (recorded.core_mips is None))
        unused_names = sorted(map(str, set((config.vm_sizes or {}).get("name", ())) - set(recorded.names)))
        if unused_names:
            unused_vms = format_count(len(unused_names), "VM")
            text += f"; vm_sizes has {unused_vms} that the trace lacks, such as {unused_names[0]!r}"
        return text
    if config.as_recorded:
        memory_mb = config.vm_cores * UNKNOWN_MEMORY_MB_PER_CORE
        return f"Without vm_sizes, each VM has {format_count(config.vm_cores, 'core')} and {memory_mb:,} MB"
    return "VM sizes are CloudSim's four types" + (", not the trace's" if trace and trace.vm_sizes else "")


def _iterate_assumptions(
    config: ThermalMigrationConfig, trace: Usage | None, state: ThermalMigrationState
) -> Iterator[str]:
    """Yield a clause for each quantity that was generated, rescaled or capped."""
    yield _describe_sizes(config, trace)
    if config.load is not None:
        yield f"VM speeds were rescaled to load={config.load:g}"
    if config.daily_amplitude:
        yield f"demand was scaled by a daily cycle of ±{config.daily_amplitude:.0%}"
    if config.shift_interval_h:
        yield f"each VM's workload was redrawn every {config.shift_interval_h:g} h"
    if trace is not None and (clipped_count := np.count_nonzero(trace.utilization > 1)):
        yield f"utilization was clipped to 100% in {format_count(int(clipped_count), 'sample')}"
    is_capped = state.size_table[:, MEMORY_MB] / config.migration_mb_per_s > state.size_migration_s
    if is_capped.any():
        yield f"migration times were capped below the interval for {format_count(int(is_capped.sum()), 'VM')}"
    if config.rack_rise_k or config.rack_spread_k or config.recirculation_k_per_w:
        yield "racks and inlet temperatures are generated"
    yield (
        f"cooling adds {config.cooling_share:.0%} to the energy"
        if config.cooling_share
        else "energy excludes cooling"
    )

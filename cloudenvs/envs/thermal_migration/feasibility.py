"""Validates that the initial placement always has a valid action."""

from typing import Any

import numpy as np

from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.state import MEMORY_MB
from cloudenvs.errors import InputError
from cloudenvs.formatting import format_count
from cloudenvs.jit import Float64Array


def validate_fit(
    config: ThermalMigrationConfig,
    host_constants: dict[str, Any],
    size_table: Float64Array,
    vm_count: int,
    has_series_sizes: bool,
) -> None:
    """Raise `InputError` unless `vm_count` VMs of `size_table` fit on the hosts of `host_constants`.

    With `has_series_sizes`, `size_table` is sorted by descending memory, and the VMs may be a sample of it.
    """
    if has_series_sizes:  # the largest sample: every series equally often, and the largest ones once more
        size_table = size_table[np.sort(np.arange(vm_count) % len(size_table))]
    vm_memory_mb, host_memory_mb = size_table[:, MEMORY_MB], host_constants["memory_mb"]
    if config.memory_only_at_start:
        fits = _can_place_by_reservation(host_constants, size_table)
    elif has_series_sizes:
        fits = _can_place_largest_first(vm_memory_mb, host_memory_mb, is_sample=config.vms is not None)
    else:
        fits = _can_place_in_any_order(vm_memory_mb, host_memory_mb)
    if not fits:
        advice = "Add machines or memory" if config.machines else "Raise hosts or host_memory_mb"
        reservation = ", and each VM reserves its full speed" * config.memory_only_at_start
        raise InputError(
            f"{vm_count:,} VMs do not fit on {format_count(len(host_memory_mb), 'host')} under every "
            f"placement: their memory is {_format_memory(vm_memory_mb)}, and that of the hosts "
            f"{_format_memory(host_memory_mb)}{reservation}. {advice}."
        )


def _format_memory(memory_mb: Float64Array) -> str:
    return f"{memory_mb.sum():,.0f} MB (at most {memory_mb.max():,.0f} each)"


def _can_place_in_any_order(vm_memory_mb: Float64Array, host_memory_mb: Float64Array) -> bool:
    """Return whether every sequence of valid actions places all VMs.

    Placement fails only if every host has less memory free than the largest VM needs.
    """
    return bool(
        np.maximum(host_memory_mb - vm_memory_mb.max(), 0).sum() >= vm_memory_mb[:-1].sum()
        and vm_memory_mb.max() <= host_memory_mb.max()
    )


def _can_place_largest_first(
    vm_memory_mb: Float64Array, host_memory_mb: Float64Array, is_sample: bool
) -> bool:
    """Return whether every sequence of valid actions places VMs of the descending integer `vm_memory_mb`.

    A VM has no host only if the earlier VMs block all hosts that could hold it. Blocking one takes more than
    its memory minus the VM's: at least one earlier VM, and a multiple of their greatest common divisor.
    If `is_sample`, the VMs may be smaller than `vm_memory_mb`, so only the first bound holds.
    """
    step_mb = 1 if is_sample else np.gcd.accumulate(vm_memory_mb.astype(np.int64))
    blocking_mb = np.zeros(len(vm_memory_mb))
    for memory_mb, host_count in zip(*np.unique_counts(host_memory_mb), strict=True):
        required_mb = ((memory_mb - vm_memory_mb) // step_mb + 1) * step_mb
        required_mb = np.maximum(required_mb, 0 if is_sample else vm_memory_mb)
        blocking_mb += host_count * required_mb * (vm_memory_mb <= memory_mb)
    return bool((vm_memory_mb.cumsum() - vm_memory_mb < blocking_mb).all())


def _can_place_by_reservation(host_constants: dict[str, Any], size_table: Float64Array) -> bool:
    """Return whether first fit can reserve each VM's full speed and memory, one VM type at a time."""
    capacity, core_mips = host_constants["capacity"], host_constants["core_mips"]
    speed, memory_mb = capacity, host_constants["memory_mb"]
    vm_types, vm_counts = np.unique(size_table, axis=0, return_counts=True)
    for (cores, vm_speed, vm_memory_mb), vm_count in zip(vm_types[::-1], vm_counts[::-1], strict=True):
        slot_counts = np.minimum(speed // vm_speed, memory_mb // vm_memory_mb) * (
            cores * core_mips >= vm_speed
        )
        if slot_counts.sum() < vm_count:
            return False
        placed_counts = np.diff(np.minimum(slot_counts.cumsum(), vm_count), prepend=0)
        speed, memory_mb = speed - placed_counts * vm_speed, memory_mb - placed_counts * vm_memory_mb
    return True

"""Compiles users' components into CloudSim's planner. See `planner`."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cloudenvs.envs.thermal_migration.state import MAX_HISTORY, ThermalMigrationObservable
from cloudenvs.jit import Float64Array, array_field
from cloudenvs.jit.cache import get_array_type
from cloudenvs.jit.types import get_value_type, inline_before_typing
from cloudenvs.jit.user_functions import CompiledFunction, UserFunction, create_rule_class
from cloudenvs_baselines.thermal_migration.components import NO_VM
from cloudenvs_baselines.thermal_migration.consolidator import Consolidator


class Host(NamedTuple):
    """What a user's selector or placement function receives about a host.

    Args:
        number: The index of the host.
        capacity: Its CPU capacity, in MIPS.
        history: The summed demand history of the VMs that the plan so far assigns to it.
        vms: The number of those VMs.
        power_table_w: Its power at 0%, 10%, ... 100% utilization.
        temperature_k: Its current temperature.
        inlet_k: The temperature of its inlet air.
    """

    number: int
    capacity: float
    history: Float64Array
    vms: int
    power_table_w: Float64Array
    temperature_k: float
    inlet_k: float


_HOST_TYPE = get_value_type(Host(0, 0.0, np.empty(0), 0, np.empty(0), 0.0, 0.0))


class UserPlanner(Consolidator):
    """Holds the buffers that users' functions receive. They are copies, which the functions may overwrite."""

    allows_negative_indices: ClassVar[bool] = True

    power_table_w: Float64Array = array_field(MAX_HISTORY)
    histories: Float64Array = array_field("cells")

    @classmethod
    def compute_sizes(cls, env_sizes: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, int]:
        """Add the size of `histories` to the sizes for `env_sizes` and `parameters`."""
        return super().compute_sizes(env_sizes, parameters) | {"cells": env_sizes["vms"] * MAX_HISTORY}

    def is_history_required(self) -> bool:
        """Return True, since users' functions receive histories."""
        return True

    def can_bound_scores(self) -> bool:
        """Return False, since users' functions may return anything."""
        return False

    def copy_host_arrays(self, state: ThermalMigrationObservable, host: int) -> None:
        """Copy the demand history of `host` to `loads`, and its power table to `power_table_w`."""
        self.fill_loads(state, host, NO_VM, state.history_length, 1.0)
        for index in range(state.power_table_w.shape[1]):
            self.power_table_w[index] = state.power_table_w[host, index]

    def copy_vm_history(self, state: ThermalMigrationObservable, row: int, vm: int) -> None:
        """Copy the demand history of `vm` to row `row` of the flat array `histories`."""
        tick_count = state.history_length
        for tick in range(tick_count):
            self.histories[row * tick_count + tick] = (
                state.history[vm, MAX_HISTORY - tick_count + tick] * state.vm_speed[vm]
            )


@inline_before_typing
def _create_host_record(rule: UserPlanner, state: ThermalMigrationObservable, host: int) -> Host:
    rule.copy_host_arrays(state, host)
    return Host(
        host,
        state.capacity[host],
        rule.loads[: state.history_length],
        rule.vm_count[host],
        rule.power_table_w[: state.power_table_w.shape[1]],
        state.temperature_k[host],
        state.inlet_k[host],
    )


def _create_detector_methods(detector: Callable[..., float]) -> dict[str, Any]:
    def is_overloaded(self: UserPlanner, state: ThermalMigrationObservable, host: int, vm: int) -> bool:
        self.fill_loads(state, host, vm, state.history_length, 1.0)
        overloaded = 1.0 * detector(self.loads[: state.history_length], state.capacity[host])
        if np.isnan(overloaded):
            raise ValueError("The detector returned NaN; expected True or False.")
        return overloaded != 0

    return {"is_overloaded": is_overloaded}


def _create_underload_methods(underload: Callable[..., float]) -> dict[str, Any]:
    def is_underloaded(self: UserPlanner, state: ThermalMigrationObservable, host: int) -> bool:
        self.fill_loads(state, host, NO_VM, state.history_length, 1.0)
        underloaded = 1.0 * underload(self.loads[: state.history_length], state.capacity[host])
        if np.isnan(underloaded):
            raise ValueError("The underload rule returned NaN; expected True or False.")
        return underloaded != 0

    return {"is_underloaded": is_underloaded}


def _create_selector_methods(selector: Callable[..., float]) -> dict[str, Any]:
    def select_vm(self: UserPlanner, state: ThermalMigrationObservable, host: int) -> int:
        vm_count = self.list_vms(state, host)
        for row in range(vm_count):
            self.copy_vm_history(state, row, self.vm_buffer[row])
            self.sort_keys[row] = state.vm_memory_mb[self.vm_buffer[row]]
        histories = self.histories[: vm_count * state.history_length].reshape(vm_count, state.history_length)
        selected_row = selector(histories, self.sort_keys[:vm_count], _create_host_record(self, state, host))
        if np.isnan(1.0 * selected_row):
            raise ValueError("The selector returned NaN; expected a row index of `histories`.")
        if not 0 <= selected_row < vm_count:
            raise IndexError("The selector returned an index outside the rows of `histories`.")
        return self.vm_buffer[int(selected_row)]

    return {"select_vm": select_vm}


def _create_placement_methods(placement: Callable[..., float]) -> dict[str, Any]:
    def compute_placement_score(
        self: UserPlanner, state: ThermalMigrationObservable, host: int, vm: int
    ) -> float:
        self.copy_vm_history(state, 0, vm)
        score = 1.0 * placement(
            self.histories[: state.history_length], _create_host_record(self, state, host)
        )
        if np.isnan(score):
            raise ValueError(
                "The placement returned NaN; expected a score. An empty host's history is all 0."
            )
        return score

    def has_equal_empty_host_scores(self: UserPlanner, state: ThermalMigrationObservable) -> bool:
        return False

    return {
        "compute_placement_score": compute_placement_score,
        "has_equal_empty_host_scores": has_equal_empty_host_scores,
    }


_METHOD_FACTORIES = {
    "detector": _create_detector_methods,
    "selector": _create_selector_methods,
    "placement": _create_placement_methods,
    "underload": _create_underload_methods,
}
_ARGUMENT_TYPES = {
    "detector": (get_array_type(float), get_value_type(0.0)),
    "selector": (get_array_type(float, 2), get_array_type(float), _HOST_TYPE),
    "placement": (get_array_type(float), _HOST_TYPE),
    "underload": (get_array_type(float), get_value_type(0.0)),
}


def compile_planner_class(**functions: UserFunction) -> type[Consolidator]:
    """Return the planner class that calls `functions`, keyed by the names of `planner`'s parameters."""
    compiled = {role: function.compile_for(*_ARGUMENT_TYPES[role]) for role, function in functions.items()}
    return _create_planner_class(**compiled) if compiled else Consolidator


@cache
def _create_planner_class(**functions: CompiledFunction) -> type[UserPlanner]:
    methods = {
        name: method
        for role, function in functions.items()
        for name, method in _METHOD_FACTORIES[role](function.dispatcher).items()
    }
    return create_rule_class(
        "CustomPlanner", UserPlanner, methods, partial(_create_planner_class, **functions)
    )

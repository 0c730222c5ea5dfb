"""The three components of a consolidation policy: overload detector, VM selector and placement score."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from cloudenvs.envs.thermal_migration.hardware import compute_power_w, get_max_vm_mips
from cloudenvs.envs.thermal_migration.state import MAX_HISTORY, ThermalMigrationObservable
from cloudenvs.envs.thermal_migration.thermal_model import compute_steady_temperature_k
from cloudenvs.jit import Float64Array, array_field
from cloudenvs.kernels.random import get_stream_id, random_int
from cloudenvs_baselines.thermal_migration import detectors
from cloudenvs_baselines.thermal_migration.correlation import find_most_correlated
from cloudenvs_baselines.thermal_migration.migration_planner import MigrationPlanner

NO_VM = -1
_ROUNDING_TOLERANCE = 1e-9
_DEFAULT_SAFETY = {"thr": 0.8, "iqr": 1.5, "mad": 2.5, "lr": 1.2, "lrr": 1.2}
_SELECTION_STREAM = get_stream_id("random selection")


class ConsolidationComponents(MigrationPlanner):
    """The built-in components, chosen by the parameters `detector`, `selector` and `placement`."""

    detector: Literal["thr", "iqr", "mad", "lr", "lrr"] = Field(
        "thr", description="How to detect an overloaded host"
    )
    safety: float = Field(
        0.8,
        ge=0,
        le=100,
        description="The threshold of `thr` (default 0.8), or the multiplier of `iqr` (1.5), `mad` (2.5), "
        "`lr` and `lrr` (1.2)",
    )
    selector: Literal["mmt", "mc", "mu", "rs", "mtd", "mm"] = Field(
        "mmt", description="How to select the VM that leaves an overloaded host"
    )
    placement: Literal["power", "added_power", "tdr"] = Field(
        "power", description="How to score destinations"
    )
    ratio: Literal["plain", "per_watt", "watts_per_mips"] = Field(
        "watts_per_mips", description="The formula of the temperature distance ratio that `tdr` uses"
    )

    # Sums over each host's scratch list, in list order.
    demand: Float64Array = array_field("hosts")
    capped_demand: Float64Array = array_field("hosts")  # with each VM capped at `get_max_vm_mips`
    free_mips: Float64Array = array_field("hosts")
    max_new_demand: Float64Array = array_field("hosts")  # an upper bound, to skip scoring most hosts
    demand_history: Float64Array = array_field("hosts", MAX_HISTORY)

    measured_power_w: Float64Array = array_field("hosts")  # not updated by planned moves
    loads: Float64Array = array_field(MAX_HISTORY)
    design: Float64Array = array_field(MAX_HISTORY + 1, MAX_HISTORY)
    work: Float64Array = array_field(MAX_HISTORY + 1, MAX_HISTORY)
    selection_count: int

    @classmethod
    def validate_parameters(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return `parameters` with defaults filled in. The default `safety` depends on `detector`."""
        detector = super().validate_parameters(parameters)["detector"]
        return super().validate_parameters({"safety": _DEFAULT_SAFETY[detector], **parameters})

    def is_history_required(self) -> bool:
        """Return whether `demand_history` must be kept up to date."""
        return not self.detector == "thr"  # noqa: SIM201 - kernels compare choices only for equality

    def clear_totals(self, state: ThermalMigrationObservable, host: int) -> None:
        """Reset the sums of `host` to those of an empty host."""
        self.demand[host] = self.capped_demand[host] = 0.0
        self.free_mips[host] = state.capacity[host]
        self.max_new_demand[host] = self.free_mips[host]
        self.demand_history[host, :] = 0.0

    def add_to_totals(self, state: ThermalMigrationObservable, host: int, vm: int) -> None:
        """Add the demand of `vm` to the sums of `host`."""
        capped = min(state.demand[vm], get_max_vm_mips(state, host, vm))
        self.demand[host] += state.demand[vm]
        self.capped_demand[host] += capped
        self.free_mips[host] -= capped
        self.max_new_demand[host] = self.free_mips[host]
        if self.is_history_required():
            speed = state.vm_speed[vm]
            for tick in range(MAX_HISTORY):
                self.demand_history[host, tick] += state.history[vm, tick] * speed
        elif self.capped_demand[host]:
            threshold = (self.safety + _ROUNDING_TOLERANCE) * state.capacity[host]
            self.max_new_demand[host] = min(self.max_new_demand[host], threshold - self.demand[host])

    def fill_loads(
        self, state: ThermalMigrationObservable, host: int, vm: int, tick_count: int, divisor: float
    ) -> None:
        """Write the demand of `host` plus `vm` (or NO_VM) at the last `tick_count` ticks to `loads`.

        Each value is divided by `divisor`.
        """
        speed = 0.0 if vm == NO_VM else state.vm_speed[vm]
        host_history, vm_history = (
            self.demand_history[host, MAX_HISTORY - tick_count :],
            state.history[max(vm, 0), MAX_HISTORY - tick_count :],
        )
        for tick in range(tick_count):
            self.loads[tick] = (host_history[tick] + vm_history[tick] * speed) / divisor

    def is_overloaded(self, state: ThermalMigrationObservable, host: int, vm: int) -> bool:
        """Return whether `host` is overloaded, with `vm` added unless it is NO_VM."""
        capacity, tick_count = state.capacity[host], state.history_length
        load = (self.demand[host] + (0.0 if vm == NO_VM else state.demand[vm])) / capacity
        if self.detector == "thr":
            return load > self.safety
        is_regression = self.detector == "lr" or self.detector == "lrr"
        if tick_count < (detectors.REGRESSION_TICKS if is_regression else detectors.MIN_DISPERSION_TICKS):
            return load > detectors.FALLBACK_THRESHOLD
        self.fill_loads(
            state, host, vm, detectors.REGRESSION_TICKS if is_regression else tick_count, capacity
        )
        if is_regression:
            return self.safety * detectors.predict_next_load(self.loads) >= 1.0
        if self.detector == "iqr":
            return load > 1.0 - self.safety * detectors.compute_interquartile_range(self.loads[:tick_count])
        return load > 1.0 - self.safety * detectors.compute_median_absolute_deviation(self.loads[:tick_count])

    def is_regression_active(self, state: ThermalMigrationObservable) -> bool:
        """Return whether the detector is a regression, and `state` has enough history for it."""
        is_regression = self.detector == "lr" or self.detector == "lrr"
        return is_regression and state.history_length >= detectors.REGRESSION_TICKS

    def forecast_vm(self, state: ThermalMigrationObservable, vm: int) -> float:
        """Return what `vm` adds to the demand that the detector compares with its threshold, in MIPS."""
        if not self.is_regression_active(state):
            return state.demand[vm]
        recent = state.history[vm, MAX_HISTORY - detectors.REGRESSION_TICKS :]
        return detectors.predict_next_load(recent) * state.vm_speed[vm]

    def compute_max_new_forecast(self, state: ThermalMigrationObservable, host: int) -> float:
        """Return the `forecast_vm` above which a VM is known to overload `host`, up to rounding."""
        if self.detector == "thr" or self.capped_demand[host] == 0.0:  # `max_new_demand` covers `thr`
            return math.inf
        if self.is_regression_active(state):
            recent = self.demand_history[host, MAX_HISTORY - detectors.REGRESSION_TICKS :]
            return state.capacity[host] / self.safety - detectors.predict_next_load(recent)
        is_fallback = state.history_length < detectors.MIN_DISPERSION_TICKS
        return (detectors.FALLBACK_THRESHOLD if is_fallback else 1.0) * state.capacity[host] - self.demand[
            host
        ]

    def select_vm(self, state: ThermalMigrationObservable, host: int) -> int:
        """Return the VM to migrate off the overloaded `host`. Ties go to the first in its list."""
        vms = self.vm_buffer[: self.list_vms(state, host)]
        if self.selector == "rs":
            self.selection_count += 1
            return vms[random_int(len(vms), state.episode_key, _SELECTION_STREAM, self.selection_count, 0)]
        if self.selector == "mc" and 1 < len(vms) <= state.history_length:
            index = find_most_correlated(
                state.history, state.history_length, vms, self.design, self.work, self.loads
            )
            if index >= 0:
                return vms[index]
        best_vm, best_score = vms[0], math.inf
        for vm in vms:
            score = self.compute_selection_score(state, host, vm)
            if score < best_score:
                best_vm, best_score = vm, score
        return best_vm

    def compute_selection_score(self, state: ThermalMigrationObservable, host: int, vm: int) -> float:
        """Return the score for migrating `vm` off `host`. The lowest is selected."""
        if self.selector == "mu":
            return state.demand[vm] / state.vm_speed[vm]
        remaining_load = max(self.demand[host] - state.demand[vm], 0.0) / state.capacity[host]
        if self.selector == "mtd":
            return self.compute_distance_k(state, host, compute_power_w(state, host, remaining_load))
        if self.selector == "mm":  # the smallest VM that ends the overload, or else the largest
            return -remaining_load if remaining_load <= self.safety else remaining_load
        return state.vm_memory_mb[vm]

    def compute_distance_k(self, state: ThermalMigrationObservable, host: int, power_w: float) -> float:
        """Return the distance from `optimal_k` of the steady-state temperature of `host` at `power_w`."""
        return abs(state.config.optimal_k - compute_steady_temperature_k(state, host, power_w))

    def compute_distance_ratio(self, state: ThermalMigrationObservable, host: int, power_w: float) -> float:
        """Return the temperature distance ratio of `host` at `power_w`, by the formula `ratio`."""
        distance_k = self.compute_distance_k(state, host, power_w)
        if self.ratio == "per_watt":
            return distance_k / power_w
        scale = power_w / state.capacity[host] if self.ratio == "watts_per_mips" else 1.0
        return scale * distance_k / state.config.optimal_k

    def has_equal_empty_host_scores(self, state: ThermalMigrationObservable) -> bool:
        """Return whether all empty hosts of one type have the same placement score in `state`."""
        config = state.config
        has_uneven_inlets = config.rack_rise_k + config.rack_spread_k + config.recirculation_k_per_w > 0.0
        return not (self.placement == "tdr" and has_uneven_inlets)

    def compute_placement_score(self, state: ThermalMigrationObservable, host: int, vm: int) -> float:
        """Return the score of `host` as the destination of `vm`. The lowest is selected."""
        return self.compute_score_at_demand(state, host, state.demand[vm])

    def compute_score_at_demand(self, state: ThermalMigrationObservable, host: int, demand: float) -> float:
        """Return the built-in score of `host` as the destination of a VM with `demand` MIPS."""
        after_w = compute_power_w(state, host, (self.capped_demand[host] + demand) / state.capacity[host])
        value = self.compute_distance_ratio(state, host, after_w) if self.placement == "tdr" else after_w
        return value - self.compute_score_offset(state, host)

    def compute_score_offset(self, state: ThermalMigrationObservable, host: int) -> float:
        """Return the power or distance ratio of `host` before a VM is added, which its score subtracts."""
        if self.placement == "power":  # as in CloudSim, this omits the idle power of a host that is off
            return self.measured_power_w[host]
        before_w = compute_power_w(state, host, self.capped_demand[host] / state.capacity[host])
        if self.placement == "added_power":
            return before_w * (self.vm_count[host] > 0)
        return self.compute_distance_ratio(state, host, before_w)

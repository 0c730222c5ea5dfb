"""The cost terms, and the metrics of a finished episode."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.envs.thermal_migration.state import ThermalMigrationState
from cloudenvs.jit import inline_kernel, kernel

CORE_HOURS_PER_MIPS_S = 1 / (2660 * 3600)  # a G5 core


class Costs(NamedTuple):
    """The cost terms, accumulated since the reset."""

    priced_energy_kwh: Annotated[float, "Energy times `energy_price`; `cost` divides it by the mean price"]
    unserved_core_h: Annotated[float, "Demand that was not served, in hours of a 2,660 MIPS core"]
    migrations: Annotated[float, "Migrations started"]
    degree_hours: Annotated[float, "Kelvin-hours above `limit_k`, summed over the hosts"]


class Metrics(NamedTuple):
    """The metrics of a finished episode."""

    energy_kwh: Annotated[float, "Energy of the hosts, their startups and their cooling"]
    unserved: Annotated[
        float, "Fraction of the demand lost to overload, core limits and migration, over whole intervals"
    ]
    slatah: Annotated[
        float, "SLA violation time per active host: fraction of time with demand unmet, as in CloudSim"
    ]
    slatah_fastest: Annotated[float, "`slatah` of the hosts of highest capacity"]
    overload_time: Annotated[float, "Fraction of the active hosts' time at 100% CPU: the paper's SLATAH"]
    pdm: Annotated[float, "Performance degradation due to migration: fraction of demand lost"]
    slav: Annotated[float, "SLA violation: `slatah` times `pdm`"]
    esv: Annotated[float, "Energy and SLA violation: `energy_kwh` times `slav`"]
    host_shutdowns: Annotated[float, "Number of host shutdowns"]
    active_hosts: Annotated[float, "Mean number of hosts that were on"]
    peak_temperature_k: Annotated[float, "The highest temperature of any host"]
    distance_from_optimal_k: Annotated[float, "Mean distance of the running hosts from `optimal_k`"]
    deleted_vms: Annotated[float, "Number of VMs deleted under `delete_idle_vms`"]


def get_cost_weights(config: ThermalMigrationConfig) -> Costs:
    # The penalties are in kWh at the mean price, so the unit of `energy_price` must not outweigh them.
    """Return the weight of each cost term under `config`."""
    energy_weight = 1.0 / config.compute_price_scale()
    return Costs(energy_weight, config.unserved_weight, config.migration_weight, config.heat_weight)


@inline_kernel
def compute_costs(state: ThermalMigrationState) -> Costs:
    """Return the cost terms of `state` so far."""
    return Costs(
        priced_energy_kwh=state.priced_energy_j * state.price_scale * KWH_PER_J,
        unserved_core_h=state.unserved_mips_s * CORE_HOURS_PER_MIPS_S,
        migrations=state.migration_count,
        degree_hours=state.degree_s / 3600,
    )


@inline_kernel
def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


@kernel
def compute_metrics(state: ThermalMigrationState) -> Metrics:
    """Return the metrics of the finished episode of `state`."""
    energy_kwh = state.energy_j * KWH_PER_J
    on_s, violation_s = state.on_s.sum(), state.violation_s.sum()
    max_capacity, fastest_on_s, fastest_violation_s = state.capacity[state.capacity.argmax()], 0.0, 0.0
    for host in range(len(state.capacity)):
        if state.capacity[host] == max_capacity:
            fastest_on_s += state.on_s[host]
            fastest_violation_s += state.violation_s[host]
    slatah = _divide_or_zero(violation_s, on_s)
    pdm = _divide_or_zero(state.migration_shortfall_mips_s, state.stepwise_demand_mips_s)
    return Metrics(
        energy_kwh=energy_kwh,
        unserved=_divide_or_zero(state.unserved_mips_s, state.demand_mips_s),
        slatah=slatah,
        slatah_fastest=_divide_or_zero(fastest_violation_s, fastest_on_s),
        overload_time=_divide_or_zero(state.overload_s, on_s),
        pdm=pdm,
        slav=slatah * pdm,
        esv=energy_kwh * slatah * pdm,
        host_shutdowns=state.shutdown_count,
        active_hosts=_divide_or_zero(on_s, state.now_s),
        peak_temperature_k=state.peak_k,
        distance_from_optimal_k=_divide_or_zero(state.distance_k_s, state.powered_s),
        deleted_vms=state.deleted_vm_count,
    )

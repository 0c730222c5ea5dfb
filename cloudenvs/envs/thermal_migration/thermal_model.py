"""Host temperatures: each host is a lumped RC circuit, driven by its mean power over an interval."""

import math

from cloudenvs.envs.thermal_migration.hardware import compute_load_at_power
from cloudenvs.envs.thermal_migration.state import ThermalMigrationObservable, ThermalMigrationState
from cloudenvs.jit import inline_kernel, kernel


@inline_kernel
def compute_steady_temperature_k(state: ThermalMigrationObservable, host: int, power_w: float) -> float:
    """Return the temperature that `host` converges to at the constant power `power_w`."""
    return state.inlet_k[host] + power_w * state.resistance_k_per_w[host]


@inline_kernel
def set_inlet_temperature(state: ThermalMigrationState, host: int, inlet_k: float) -> None:
    """Set the inlet temperature of `host` to `inlet_k`, and update its `cool_load`."""
    if inlet_k != state.inlet_k[host]:
        state.inlet_k[host] = inlet_k
        power_w = (state.config.limit_k - inlet_k) / state.resistance_k_per_w[host]
        state.cool_load[host] = compute_load_at_power(state, host, power_w)


@kernel
def integrate_excess_k_s(
    start_k: float, end_k: float, steady_k: float, duration_s: float, tau_s: float
) -> float:
    """Integrate the positive part of a temperature, relative to `limit_k`, over `duration_s`.

    It runs from `start_k` to `end_k`, and converges to `steady_k` with the time constant `tau_s`.
    """
    if start_k >= 0.0 and end_k >= 0.0:
        return steady_k * duration_s + (start_k - end_k) * tau_s
    crossing_s = tau_s * math.log(1.0 - start_k / steady_k)
    if end_k > 0.0:
        return steady_k * (duration_s - crossing_s) - end_k * tau_s
    return steady_k * crossing_s + start_k * tau_s


@kernel
def update_temperatures(state: ThermalMigrationState, duration_s: float) -> None:
    """Advance the temperatures by `duration_s`, given each host's `state.interval_energy_j`."""
    config, energy_j, host_count = state.config, state.interval_energy_j, len(state.capacity)
    weight, inverse_duration, limit_k = state.recirculation_weight, 1.0 / duration_s, config.limit_k
    slot, tau_s, decay = 0, 0.0, 0.0
    for host in range(host_count):
        # This runs at most once. With `if`, the step is slower, as if LLVM evaluated exp for every host.
        while state.time_constant_s[host] != tau_s:
            tau_s = state.time_constant_s[host]
            decay = math.exp(-duration_s / tau_s)
        below_j = energy_j[host - 1] * weight[host - 1] if slot else 0.0
        slot = slot + 1 if slot + 1 < config.rack_size else 0
        above_j = energy_j[host + 1] * weight[host + 1] if slot and host + 1 < host_count else 0.0
        rise_k = config.recirculation_k_per_w * (below_j + above_j) * inverse_duration
        set_inlet_temperature(state, host, state.base_inlet_k[host] + rise_k)

        start_k = state.temperature_k[host]
        steady_k = compute_steady_temperature_k(state, host, energy_j[host] * inverse_duration)
        end_k = state.temperature_k[host] = steady_k + (start_k - steady_k) * decay
        if max(start_k, end_k) > limit_k:
            state.degree_s += integrate_excess_k_s(
                start_k - limit_k, end_k - limit_k, steady_k - limit_k, duration_s, tau_s
            )
        if energy_j[host]:
            state.distance_k_s += abs(end_k - config.optimal_k) * duration_s
            state.powered_s += duration_s
        state.peak_k = max(state.peak_k, end_k)

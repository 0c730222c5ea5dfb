"""Thermal migration: select which VMs migrate to which hosts."""

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.envs.thermal_migration import (
    cluster_state,
    config,
    description,
    dynamics,
    future,
    generator,
    lower_bound,
    metrics,
    observation,
    state,
)
from cloudenvs.traces import Usage
lazy from cloudenvs.envs.thermal_migration import recorder, renderer

DEFINITION = EnvDefinition(
    name="thermal-migration",
    summary="Migrate VMs to save energy without overloading or overheating hosts",
    config_class=config.ThermalMigrationConfig,
    scenarios=config.SCENARIOS,
    observable_class=state.ThermalMigrationObservable,
    state_class=state.ThermalMigrationState,
    build_allocation_spec=generator.build_allocation_spec,
    reset_state=dynamics.reset_state,
    is_valid=dynamics.is_valid,
    advance_state=dynamics.advance_state,
    get_candidate_features=observation.get_candidate_features,
    get_context_features=observation.get_context_features,
    get_cost_weights=metrics.get_cost_weights,
    compute_costs=metrics.compute_costs,
    compute_metrics=metrics.compute_metrics,
    compute_lower_bound=lower_bound.compute_lower_bound,
    load_renderer=lambda: renderer,
    load_recorder=lambda: recorder,
    get_cluster_state=cluster_state.get_cluster_state,
    resample_future=future.resample_future,
    describe_simulation=description.describe_simulation,
    trace_type=Usage,
    cost_label="energy plus penalties (kWh)",
    summary_metrics=("energy_kwh", "migrations", "unserved", "slav", "degree_hours"),
    trade_off_metrics=("energy_kwh", "unserved"),
    episode_counts={"cloudsim": 3, "paper": 3, "default": 30, "daily": 30, "large": 1, "replay": 1},
)

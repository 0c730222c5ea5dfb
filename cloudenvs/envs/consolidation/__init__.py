"""Consolidation with failures: which VM to switch off, and where its applications go."""

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.envs.consolidation import (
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
from cloudenvs.traces import Jobs
lazy from cloudenvs.envs.consolidation import recorder, renderer

DEFINITION = EnvDefinition(
    name="consolidation",
    summary="Place applications and switch VMs off, while VMs fail and boots take time",
    config_class=config.ConsolidationConfig,
    scenarios=config.SCENARIOS,
    observable_class=state.ConsolidationObservable,
    state_class=state.ConsolidationState,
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
    trace_type=Jobs,
    cost_label="energy plus penalties (kWh)",
    summary_metrics=("energy_kwh", "downtime_h", "waiting_h", "migrations"),
    trade_off_metrics=("energy_kwh", "overruns"),
    episode_counts={"paper": 300, "default": 300, "large": 3, "replay": 1},
)

"""Provisioning: dispatch each arriving job to one VM."""

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.envs.provisioning import (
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
lazy from cloudenvs.envs.provisioning import recorder, renderer

DEFINITION = EnvDefinition(
    name="provisioning",
    summary="Send each arriving job to one VM's queue",
    config_class=config.ProvisioningConfig,
    scenarios=config.SCENARIOS,
    observable_class=state.ProvisioningObservable,
    state_class=state.ProvisioningState,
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
    cost_label="mean turnaround (s)",
    summary_metrics=("p99_s", "slowdown", "utilization"),
    trade_off_metrics=("turnaround_s", "p99_s"),
    episode_counts={"paper": 1000, "default": 1000, "large": 5, "replay": 1},
)

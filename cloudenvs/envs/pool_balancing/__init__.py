"""Pool balancing: which host gets a VM, and which VM leaves a hot host."""

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.envs.pool_balancing import (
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
lazy from cloudenvs.envs.pool_balancing import recorder, renderer

DEFINITION = EnvDefinition(
    name="pool-balancing",
    summary="Place and evict VMs so that CPU, memory and network stay balanced",
    config_class=config.PoolBalancingConfig,
    scenarios=config.SCENARIOS,
    observable_class=state.PoolBalancingObservable,
    state_class=state.PoolBalancingState,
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
    cost_label="imbalance plus penalties",
    summary_metrics=("imbalance", "waiting_s", "overload", "migrations"),
    trade_off_metrics=("imbalance", "waiting_s"),
    episode_counts={"paper": 50, "default": 200, "large": 2, "replay": 1},
)

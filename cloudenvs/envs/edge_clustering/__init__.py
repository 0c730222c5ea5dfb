"""Edge clustering: form a cluster of devices for each task."""

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.envs.edge_clustering import (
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
lazy from cloudenvs.envs.edge_clustering import recorder, renderer

DEFINITION = EnvDefinition(
    name="edge-clustering",
    summary="Form a cluster of edge devices for each task, while devices come and go",
    config_class=config.EdgeClusteringConfig,
    scenarios=config.SCENARIOS,
    observable_class=state.EdgeClusteringObservable,
    state_class=state.EdgeClusteringState,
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
    cost_label="mean flow time, or makespan in the paper's scenarios (s)",
    summary_metrics=("p99_s", "makespan_s", "cluster_size"),
    trade_off_metrics=("flow_time_s", "p99_s"),
    episode_counts={"paper": 300, "trial": 300, "default": 500, "large": 5, "replay": 1},
)

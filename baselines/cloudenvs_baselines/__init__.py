"""The papers' proposed policies, their baselines and strong heuristics."""

from collections.abc import Mapping
from dataclasses import replace

from cloudenvs.experiments.suite.tuned_baselines import TUNED_PAPER, load_tuned_baselines
from cloudenvs.policies.registry import PolicySpec, parse_parameters
from cloudenvs_baselines import (
    consolidation,
    edge_clustering,
    pool_balancing,
    provisioning,
    thermal_migration,
)


def _add_tuned_paper_policy(environment: str, specs: Mapping[str, PolicySpec]) -> dict[str, PolicySpec]:
    """Return `specs` with `<paper's policy>-tuned` after the paper's policy, if that has parameters."""
    policy = load_tuned_baselines()[environment]["default"][TUNED_PAPER]["policy"]
    name, parameters = policy.partition("(")[0], parse_parameters(policy)
    if not parameters:
        return dict(specs)
    description = f"`{name}` with its parameters tuned on `default`"
    tuned = replace(specs[name], description=description, parameters={**specs[name].parameters, **parameters})
    return {name: specs[name], f"{name}-tuned": tuned, **specs}


_UNTUNED_POLICIES = {
    "provisioning": provisioning.POLICIES,
    "pool-balancing": pool_balancing.POLICIES,
    "edge-clustering": edge_clustering.POLICIES,
    "consolidation": consolidation.POLICIES,
    "thermal-migration": thermal_migration.POLICIES,
}
POLICIES = {name: _add_tuned_paper_policy(name, specs) for name, specs in _UNTUNED_POLICIES.items()}

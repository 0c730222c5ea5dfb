"""Policies for edge clustering."""

from cloudenvs.policies.registry import PolicySpec

_CLUSTERS, _LIST_SCHEDULER = f"{__name__}.clusters", f"{__name__}.list_scheduling:ListScheduler"

POLICIES = {
    "dynamic-clustering": PolicySpec(
        f"{__name__}.dynamic:DynamicClustering", "Large tasks get the fast masters and more workers", "paper"
    ),
    "single-cluster": PolicySpec(f"{_CLUSTERS}:SingleCluster", "All devices, one task at a time"),
    "water-filling": PolicySpec(
        _LIST_SCHEDULER, "Tasks in order, each to the least loaded device", parameters={"order": "arrival"}
    ),
    "cta-hwa": PolicySpec(
        _LIST_SCHEDULER, "Shortest first, each to its earliest finish", parameters={"order": "shortest"}
    ),
    "heft": PolicySpec(
        _LIST_SCHEDULER, "Longest first, each to its earliest finish", parameters={"order": "longest"}
    ),
    "fixed-size": PolicySpec(f"{_CLUSTERS}:FixedSize", "Shortest first, on clusters of one size"),
    "adaptive": PolicySpec(
        f"{_CLUSTERS}:Adaptive",
        "Shortest first, on clusters that shrink with the backlog; the strongest heuristic",
    ),
    "random": PolicySpec("cloudenvs.engine.rule:Random", "A uniformly random valid action"),
}

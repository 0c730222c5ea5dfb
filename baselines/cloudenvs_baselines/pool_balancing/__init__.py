"""Policies for pool balancing."""

from cloudenvs.policies.registry import PolicySpec

_RULES = f"{__name__}.placement"

POLICIES = {
    "min-variance": PolicySpec(
        f"{_RULES}:MinVariance", "The host that minimizes the domain's load variance", "paper"
    ),
    "utilization-product": PolicySpec(
        f"{_RULES}:UtilizationProduct", "The paper's baseline: the largest product of unused fractions"
    ),
    "round-robin": PolicySpec(f"{_RULES}:RoundRobin", "The least recently selected host"),
    "weighted-round-robin": PolicySpec(
        f"{_RULES}:WeightedRoundRobin", "Round robin, weighted by CPU capacity"
    ),
    "least-load": PolicySpec(f"{_RULES}:LeastLoad", "The host of lowest composite load"),
    "first-fit": PolicySpec(f"{_RULES}:FirstFit", "The first host with enough free capacity"),
    "best-fit": PolicySpec(f"{_RULES}:BestFit", "The host that is left with the least free capacity"),
    "dot-product": PolicySpec(f"{_RULES}:DotProduct", "The host whose free resources best match the request"),
    "kubernetes": PolicySpec(f"{_RULES}:Kubernetes", "Least allocated plus balanced allocation"),
    "thrifty": PolicySpec(
        f"{__name__}.thrifty:Thrifty",
        "Minimum variance with headroom and selective migration; the strongest heuristic",
    ),
    "random": PolicySpec("cloudenvs.engine.rule:Random", "A uniformly random valid action"),
}

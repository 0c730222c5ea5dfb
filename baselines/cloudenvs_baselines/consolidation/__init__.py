"""Policies for consolidation."""

from cloudenvs.policies.registry import PolicySpec

_PAPER = f"{__name__}.round_robin"

POLICIES = {
    "fault-tolerant": PolicySpec(
        f"{_PAPER}:FaultTolerant",
        "Drains an underused VM only if the rest could also absorb a failure of the most utilized VM",
        "paper",
    ),
    "fault-tolerant-mean": PolicySpec(
        f"{_PAPER}:FaultTolerant",
        "`fault-tolerant`, guaranteeing the VM nearest the mean utilization",
        parameters={"guarantee": "mean"},
    ),
    "fault-tolerant-min": PolicySpec(
        f"{_PAPER}:FaultTolerant",
        "`fault-tolerant`, guaranteeing the least utilized VM",
        parameters={"guarantee": "min"},
    ),
    "threshold": PolicySpec(
        f"{_PAPER}:Threshold", "Drains every underused VM, booting new ones if necessary"
    ),
    "threshold-careful": PolicySpec(
        f"{_PAPER}:CarefulThreshold", "Drains an underused VM if its applications fit on the others"
    ),
    "none": PolicySpec(
        f"{_PAPER}:RoundRobin", "Boots a VM only when an application needs it, and stops none"
    ),
    "always-on": PolicySpec(
        f"{__name__}.best_fit:AlwaysOn",
        "Boots every VM at the first review and stops none; places as `best-fit`",
    ),
    "best-fit": PolicySpec(
        f"{__name__}.best_fit:BestFit", "Best-fit packing with reserve capacity; the strongest heuristic"
    ),
    "random": PolicySpec("cloudenvs.engine.rule:Random", "A uniformly random valid action"),
}

"""Policies for provisioning."""

from cloudenvs.policies.registry import PolicySpec

_RULES = f"{__name__}.dispatch"

POLICIES = {
    "fvpre": PolicySpec(
        f"{__name__}.fvpre:Fvpre", "Two fuzzy stages weigh each VM's load, speed and queue", "paper"
    ),
    "rrma": PolicySpec(f"{_RULES}:Rrma", "Paper's baseline: the most reliable VM, ignoring queues"),
    "rorms": PolicySpec(
        f"{_RULES}:Rorms", "Paper's baseline: the lowest turnaround predicted from past runs"
    ),
    "random": PolicySpec("cloudenvs.engine.rule:Random", "A uniformly random VM"),
    "round-robin": PolicySpec(f"{_RULES}:RoundRobin", "Each VM in turn"),
    "shortest-queue": PolicySpec(f"{_RULES}:ShortestQueue", "The VM with the fewest jobs"),
    "power-of-two": PolicySpec(f"{_RULES}:PowerOfTwo", "The shorter queue of two random VMs"),
    "least-work": PolicySpec(f"{_RULES}:LeastWork", "The VM that will be free first"),
    "earliest-finish": PolicySpec(f"{_RULES}:EarliestFinish", "The VM that would finish the job first"),
    "size-aware": PolicySpec(
        f"{_RULES}:SizeAware", "Reserves slow VMs for small jobs; the strongest heuristic"
    ),
}

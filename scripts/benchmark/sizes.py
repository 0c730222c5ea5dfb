"""The sizes that the benchmark adds to the scenarios. No agent or parameter was tuned on them."""

from typing import Any

TENFOLD: dict[str, dict[str, Any]] = {  # ten times the machines and the jobs of `default`
    "provisioning": {"vms": 100, "jobs": 3_000},
    "pool-balancing": {"hosts": 200, "jobs": 8_000},
    "edge-clustering": {"devices": 160, "window": 160, "jobs": 3_000},
    "consolidation": {"vms": 320, "jobs": 6_000},
    "thermal-migration": {"hosts": 500, "vms": 800},
}

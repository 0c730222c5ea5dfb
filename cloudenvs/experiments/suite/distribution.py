"""The suite's training distribution: a fixed list of variants for each environment."""

import math
from typing import Any

from cloudenvs.experiments.suite.cases import get_suite_environment, list_suite_cases

VARIANT_COUNT = 64
_PRIMES = (2, 3, 5, 7, 11, 13, 17)
_JOB_RANGES = {"burstiness": (0.0, 0.95), "duration_spread": (0.7, 1.6)}

# Integer ranges are log-uniform, and the others uniform. "A per B" sets the key A to a multiple of the key B.
TRAINING_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "provisioning": {
        "vms": (4, 50),
        "jobs per vms": (20, 100),
        "load": (0.45, 0.95),
        **_JOB_RANGES,
        "estimate_error": (0.1, 0.5),
    },
    "pool-balancing": {
        "hosts": (6, 80),
        "jobs per hosts": (25, 120),
        "load": (0.25, 0.8),
        **_JOB_RANGES,
        "vm_size": (0.05, 0.12),
    },
    "edge-clustering": {
        "devices": (6, 64),
        "jobs per devices": (12, 60),
        "load": (0.25, 0.85),
        **_JOB_RANGES,
        "serial_share": (0.1, 0.35),
        "window per devices": (1, 1),
    },
    "consolidation": {
        "vms": (10, 128),
        "jobs per vms": (12, 60),
        "load": (0.1, 0.65),
        **_JOB_RANGES,
        "failure_scale_s": (7_200.0, 28_800.0),
    },
    "thermal-migration": {
        "hosts": (12, 150),
        "vms per hosts": (0.7, 3.3),
        "ambient_k": (305.0, 310.0),
    },
}


def get_training_variants(env_id: str) -> list[dict[str, Any]]:
    """Return the suite's training distribution, as the `variants=` of an environment or of `train`.

    It holds the configs of the cases marked "inside", and points that fill the published ranges evenly.

    Args:
        env_id: The environment's name or Gymnasium id.
    """
    environment = get_suite_environment(env_id)
    inside_cases = [case for case in list_suite_cases(environment) if case.group == "inside"]
    variants = [{"scenario": case.scenario, **case.config} for case in inside_cases]
    scenarios = list(dict.fromkeys(case.scenario for case in inside_cases))
    for index in range(VARIANT_COUNT - len(inside_cases)):
        variants.append({"scenario": scenarios[index % len(scenarios)], **_compute_point(environment, index)})
    return variants


def _compute_point(environment: str, index: int) -> dict[str, Any]:
    """Return point `index` of a Richtmyer sequence, which depends on no library's random generator."""
    point: dict[str, Any] = {}
    for (name, (low, high)), prime in zip(TRAINING_RANGES[environment].items(), _PRIMES, strict=False):
        fraction = (index + 1) * math.sqrt(prime) % 1
        key, _, base_key = name.partition(" per ")
        value = low * (high / low) ** fraction if isinstance(low, int) else low + (high - low) * fraction
        if base_key or isinstance(low, int):
            point[key] = round(value * point.get(base_key, 1))
        else:
            point[key] = float(f"{value:.3g}")
    return point

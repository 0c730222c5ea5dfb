"""The suite's generated cases. Any change here, or in the distribution, needs a new `SUITE_VERSION`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cloudenvs.errors import InputError
from cloudenvs.registry import get_environment_name

SUITE_VERSION = 1
FIRST_TEST_SEED = 2**60  # above the seeds that users evaluate on, and below those of validation and training
SEEDS_PER_CASE = 2**32  # cases share no seed, so their sampling errors are independent

type CaseGroup = Literal["inside", "outside", "trace"]


@dataclass(frozen=True)
class SuiteCase:
    """One test case of an environment's suite.

    Attributes:
        name: Its value in the `case` column.
        group: "inside" or "outside" the training distribution, or "trace" for a real trace.
        scenario: The named config that it starts from.
        config: Config keys that override the scenario's.
        episodes: The number of test episodes.
        first_seed: The seed of the first test episode. The others follow consecutively.
    """

    name: str
    group: CaseGroup
    scenario: str
    config: Mapping[str, Any]
    episodes: int
    first_seed: int


# The episode counts equalize the cases' standard errors, as far as their run time allows.
_CASES: dict[str, dict[str, tuple[CaseGroup, int, dict[str, Any]]]] = {
    "provisioning": {
        "default": ("inside", 2_000, {}),
        "light": ("inside", 2_000, {"load": 0.5}),
        "heavy": ("inside", 2_000, {"load": 0.95}),
        "small": ("inside", 4_000, {"vms": 4, "jobs": 120}),
        "steady": ("inside", 1_000, {"burstiness": 0.0, "duration_spread": 0.8}),
        "tenfold": ("outside", 40, {"vms": 100, "jobs": 3_000}),
        "long": ("outside", 300, {"jobs": 3_000}),
        "shifted": ("outside", 2_000, {"duration_spread": 1.9, "estimate_error": 0.8, "failure_rate": 0.15}),
    },
    "pool-balancing": {
        "default": ("inside", 500, {}),
        "light": ("inside", 500, {"load": 0.3}),
        "heavy": ("inside", 500, {"load": 0.75}),
        "small": ("inside", 2_000, {"hosts": 6, "jobs": 240}),
        "steady": ("inside", 500, {"burstiness": 0.0, "duration_spread": 0.8}),
        "tenfold": ("outside", 16, {"hosts": 200, "domains": 4, "jobs": 8_000}),
        "long": ("outside", 60, {"jobs": 8_000}),
        "shifted": ("outside", 400, {"vm_size": 0.16, "multi_vm_share": 0.3, "outage_rate": 0.004}),
    },
    "edge-clustering": {
        "default": ("inside", 1_000, {}),
        "light": ("inside", 1_000, {"load": 0.3}),
        "heavy": ("inside", 1_000, {"load": 0.8}),
        "small": ("inside", 2_000, {"devices": 6, "window": 6, "jobs": 120}),
        "steady": ("inside", 500, {"burstiness": 0.0, "duration_spread": 0.8}),
        "tenfold": ("outside", 20, {"devices": 160, "window": 160, "jobs": 3_000}),
        "long": ("outside", 100, {"jobs": 3_000}),
        "shifted": ("outside", 1_000, {"duration_spread": 1.9, "uptime": 25.0, "communication": 0.08}),
    },
    "consolidation": {
        "default": ("inside", 600, {}),
        "light": ("inside", 1_000, {"load": 0.12}),
        "heavy": ("inside", 600, {"load": 0.6}),
        "small": ("inside", 2_000, {"vms": 10, "jobs": 200}),
        "steady": ("inside", 400, {"burstiness": 0.0, "duration_spread": 0.8}),
        "tenfold": ("outside", 24, {"vms": 320, "jobs": 6_000}),
        "long": ("outside", 100, {"jobs": 6_000}),
        "shifted": ("outside", 600, {"failure_scale_s": 3_600.0, "migration_j": 6_000.0, "boot_s": 180.0}),
    },
    "thermal-migration": {
        "default": ("inside", 60, {}),
        "light": ("inside", 100, {"vms": 40}),
        "heavy": ("inside", 40, {"vms": 160}),
        "small": ("inside", 200, {"hosts": 12, "vms": 20}),
        "daily": ("inside", 60, {"scenario": "daily"}),
        "tenfold": ("outside", 6, {"hosts": 500, "vms": 800}),
        "long": ("outside", 20, {"samples": 1_152}),
        "shifted": ("outside", 60, {"ambient_k": 313.0, "vm_cores": 3, "host_memory_mb": 49_152}),
    },
}
SUITE_ENVIRONMENTS = tuple(_CASES)


def get_suite_environment(env_id: str) -> str:
    """Return the short name of `env_id`, or raise `InputError` if the suite does not cover it."""
    environment = get_environment_name(env_id)
    if environment not in _CASES:
        raise InputError(f"The suite has no cases for {environment!r}. It covers {', '.join(_CASES)}.")
    return environment


def list_suite_cases(env_id: str) -> list[SuiteCase]:
    """Return the generated test cases of an environment's suite.

    Args:
        env_id: The environment's name or Gymnasium id.
    """
    cases = []
    for index, (name, (group, episode_count, values)) in enumerate(
        _CASES[get_suite_environment(env_id)].items()
    ):
        config, first_seed = dict(values), FIRST_TEST_SEED + index * SEEDS_PER_CASE
        scenario = config.pop("scenario", "default")
        cases.append(SuiteCase(name, group, scenario, config, episode_count, first_seed))
    return cases

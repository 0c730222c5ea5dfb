"""Learned policies: one candidate-scoring network, the algorithms that train it, and the shipped agents."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cloudenvs.policies.registry import PolicySpec
from cloudenvs.registry import BUILT_IN_NAMES
lazy from cloudenvs_agents.agent import load_policy

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"
_DESCRIPTIONS = {
    "pg": "A scorer trained on the suite's distribution",
    "es": "A scorer trained by evolution strategies",
    "ppo": "A scorer trained by MaskablePPO",
}


def _load_weights(path: Path) -> Mapping[str, Any]:
    return load_policy(path).load_constants()


POLICIES = {
    environment: {
        name: PolicySpec(
            f"{__name__}.network.compiled:Scorer",
            description,
            "learned",
            constants=partial(_load_weights, path),
        )
        for name, description in _DESCRIPTIONS.items()
        if (path := SHIPPED_DIRECTORY / f"{environment}-{name}.safetensors").exists()
    }
    for environment in BUILT_IN_NAMES
}

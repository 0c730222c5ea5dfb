import numpy as np
import pytest

import cloudenvs
from cloudenvs.policies.registry import list_default_policies


def select_first_valid(observation):
    """Return the no-op if it is valid, and otherwise the first valid action."""
    return np.argmax(observation["action_mask"])


@pytest.fixture(
    params=[
        pytest.param(env_name, marks=pytest.mark.xdist_group(env_name))
        for env_name in ("pool-balancing", "edge-clustering")
    ]
)
def env_name(request):
    return request.param


def test_the_best_heuristic_is_30_percent_under_random(env_name):
    table = cloudenvs.evaluate(env_name, list_default_policies(env_name), episodes=200)
    costs = table[table["kind"] != "learned"].groupby("policy")["cost"].mean()
    assert costs.min() < 0.7 * costs["random"]


def test_the_no_op_policy_is_among_the_two_worst(env_name):
    costs = (
        cloudenvs.evaluate(env_name, [*list_default_policies(env_name), select_first_valid], 30)
        .groupby("policy")["cost"]
        .mean()
    )
    assert "select_first_valid" in costs.nlargest(2)

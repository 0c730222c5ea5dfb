import gymnasium as gym
import pytest

import cloudenvs
from cloudenvs.envs.consolidation.state import NO_OP

ENV_ID = "cloudenvs/Consolidation-v0"
pytestmark = pytest.mark.xdist_group("consolidation")


def get_first_review_action(name, sizes):
    """Put one application on each VM, and return the policy's first action at the review."""
    trace = cloudenvs.Jobs([0] * len(sizes), [1_000] * len(sizes), cpu=sizes)
    env = gym.make(ENV_ID, trace=trace, load=None, failure_scale_s=None)
    env.reset(seed=0)
    for vm in range(len(sizes)):
        observation = env.step(vm + 1)[0]
    return cloudenvs.make_policy(name, env)(observation)


@pytest.mark.parametrize(
    ("name", "sizes", "expected"),
    [
        ("none", [0.1, 0.1], NO_OP),
        ("threshold", [0.9, 0.3], 2),
        ("threshold-careful", [0.9, 0.3], NO_OP),
        ("threshold-careful", [0.6, 0.3], 2),
        ("fault-tolerant", [0.6, 0.3], NO_OP),  # nothing would be left for the guaranteed VM's application
        ("fault-tolerant(level=0.15)", [0.8, 0.1, 0.2, 0.4], 2),  # 0.8 joins 0.2, and 0.1 joins 0.4
        ("fault-tolerant(level=0.15)", [0.9, 0.1, 0.2, 0.4], NO_OP),
        ("fault-tolerant-min(level=0.15)", [0.9, 0.1, 0.2, 0.4], 2),
        ("fault-tolerant-mean(level=0.15)", [0.9, 0.1, 0.2, 0.4], 2),
    ],
)
def test_paper_policies_drain_the_expected_vm(name, sizes, expected):
    assert get_first_review_action(name, sizes) == expected


def test_best_fit_has_the_lowest_cost_of_the_heuristics():
    table = cloudenvs.evaluate(ENV_ID, cloudenvs.list_policies(ENV_ID), episodes=100)
    assert table[table["kind"] != "learned"].groupby("policy")["cost"].mean().idxmin() == "best-fit"

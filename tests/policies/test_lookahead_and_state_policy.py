from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd
import pytest

import cloudenvs
from cloudenvs.policies.registry import list_default_policies

pytestmark = pytest.mark.xdist_group("provisioning")


class RoundRobin:
    def reset(self):
        self.step_count = 0

    def __call__(self, state, action_mask):
        self.step_count += 1
        return (self.step_count - 1) % len(action_mask)


def test_a_state_policy_is_reset_between_episodes_and_runs_in_another_process():
    expected = cloudenvs.evaluate("provisioning", ["round-robin"], 3, jobs=25)["cost"].tolist()
    policy = cloudenvs.state_policy(RoundRobin())
    assert cloudenvs.evaluate("provisioning", [policy], 3, jobs=25)["cost"].tolist() == expected
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        first_vm = cloudenvs.state_policy(lambda state, action_mask: 0)
        remote = cloudenvs.evaluate("provisioning", [first_vm], 1, executor=executor)
    assert remote["cost"][0] == cloudenvs.evaluate("provisioning", [lambda _: 0], 1)["cost"][0]


def test_a_benchmark_loads_a_state_policy_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import cloudenvs\n"
        "@cloudenvs.state_policy\n"
        "def shortest(state, action_mask):\n"
        "    return state.queue_length.argmin()\n"
    )
    table = cloudenvs.run_benchmark(
        "provisioning", [f"{tmp_path}/mine.py:shortest", "random"], episodes=5
    ).table
    costs = table.groupby("policy")["cost"].mean()
    assert costs["shortest"] < costs["random"]


def test_lookahead_is_a_named_policy_outside_the_default_benchmark():
    policies = {
        "named": "lookahead(base=size-aware(run_weight=0.2), rollouts=4)",
        "object": cloudenvs.lookahead(base="size-aware(run_weight=0.2)", rollouts=4),
    }
    costs = cloudenvs.evaluate("provisioning", policies, 2, jobs=40).set_index("policy")["cost"]
    pd.testing.assert_series_equal(costs["named"], costs["object"], check_index=False)
    assert "lookahead" not in list_default_policies("provisioning")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rollouts": 0}, "rollouts=0"),
        ({"horizont": 3}, "Did you mean 'horizon'"),
        ({"base": "size-awar"}, "base of lookahead: Unknown policy"),
        ({"base": len}, "base of lookahead: Expected a policy's name"),
    ],
)
def test_lookahead_rejects_a_bad_parameter_by_name(parameters, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        cloudenvs.evaluate("provisioning", [cloudenvs.lookahead(**parameters)], 1)

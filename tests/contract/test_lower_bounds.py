from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cloudenvs
from cloudenvs.policies.registry import list_default_policies


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32), scenario=st.sampled_from(["default", "paper"]), load=st.floats(0.05, 1.5))
def test_no_policy_goes_under_the_lower_bound(env_id, env_case, seed, scenario, load):
    arguments = {"episodes": 3, "seed": seed, "scenario": scenario} | env_case.SMALL
    if scenario == "default":
        arguments["load"] = load
    costs = (
        cloudenvs.evaluate(env_id, list_default_policies(env_id), **arguments).groupby("seed")["cost"].min()
    )
    bounds = cloudenvs.lower_bounds(env_id, **arguments).set_index("seed")["lower_bound"]
    assert (costs >= bounds * (1 - 1e-9)).all()

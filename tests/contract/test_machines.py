"""`machines=` and `load=None`, in every environment."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cloudenvs
from cloudenvs.registry import load_definition


@pytest.fixture
def evaluate_costs(env_id, env_case):
    def compute_costs(**settings):
        replaced = load_definition(env_id).config_class.replaced_by_machines
        small = {key: value for key, value in env_case.SMALL.items() if key not in replaced}
        return cloudenvs.evaluate(env_id, cloudenvs.list_policies(env_id)[0], 2, **small | settings)[
            "cost"
        ].tolist()

    return compute_costs


def test_a_csv_and_a_data_frame_describe_the_same_machines(evaluate_costs, env_case, tmp_path):
    kinds = pd.DataFrame(env_case.MACHINES)
    kinds.rename(columns=str.upper).assign(name="x").to_csv(tmp_path / "machines.csv", sep=";", index=False)
    one_by_one = kinds.loc[kinds.index.repeat(kinds["count"])].drop(columns="count")
    assert evaluate_costs(machines=tmp_path / "machines.csv") == evaluate_costs(machines=one_by_one)
    assert evaluate_costs(machines=kinds) != evaluate_costs(
        machines=kinds[:1].assign(count=kinds["count"].sum())
    )


def test_a_trace_replays_as_recorded_on_the_users_machines(evaluate_costs, env_case):
    recorded, scaled = (
        evaluate_costs(machines=env_case.MACHINES, trace=env_case.TRACE, load=load) for load in (None, 0.05)
    )
    assert np.isfinite(recorded).all()
    assert recorded != scaled


def test_bad_machines_are_rejected(env_id, env_case):
    first, *_ = load_definition(env_id).config_class.machine_columns
    replaced, *_ = load_definition(env_id).config_class.replaced_by_machines
    for settings, message in [
        ({"machines": env_case.MACHINES | {first: [1, -1]}}, f"row 2, column {first}"),
        ({"machines": env_case.MACHINES | {first: [1, "fast"]}}, f"column {first}"),
        ({"machines": env_case.MACHINES | {"count": [10**9, 1]}}, "100,000 machines"),
        ({"machines": {"color": [1]}}, f"no column '{first}'"),
        ({"machines": env_case.MACHINES, replaced: 3}, f"replaces {replaced}"),
    ]:
        with pytest.raises(cloudenvs.InputError, match=message):
            gym.make(env_id, **settings)

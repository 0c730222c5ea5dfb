import gymnasium as gym
import numpy as np
import pytest

import cloudenvs

ID = "cloudenvs/Provisioning-v0"


def select_shortest_queue(observation):
    return observation["candidates"][:, 3].argmin()


class RoundRobin:
    def reset(self):
        self.vm_index = -1

    def __call__(self, observation):
        self.vm_index += 1
        return self.vm_index % 7


def test_a_row_per_policy_and_episode():
    table = cloudenvs.evaluate(ID, ["fvpre", "random", select_shortest_queue], episodes=2, seed=5)
    assert list(table.columns[:5]) == ["policy", "kind", "seed", "steps", "cost"]
    assert table[["policy", "kind", "seed"]].to_numpy().tolist() == [
        [policy, kind, seed]
        for policy, kind in [("fvpre", "paper"), ("random", "heuristic"), ("select_shortest_queue", "custom")]
        for seed in (5, 6)
    ]


@pytest.mark.parametrize(
    ("name", "user_policy"), [("shortest-queue", select_shortest_queue), ("round-robin", RoundRobin())]
)
def test_a_users_copy_of_a_baseline_scores_the_same(name, user_policy):
    table = cloudenvs.evaluate(
        ID, {"baseline": name, "user_policy": user_policy}, episodes=3, threads=2, vms=7
    )
    assert np.array_equal(table["cost"][:3], table["cost"][3:])


def test_parameters_in_a_name_reach_the_rule():
    table = cloudenvs.evaluate(
        ID, ["earliest-finish", "size-aware(skip=-10, skip_growth=0, run_weight=1)"], 3
    )
    assert np.array_equal(table["cost"][:3], table["cost"][3:])


def test_several_traces_add_a_column_to_pair_by():
    traces = {"short": cloudenvs.Jobs([0, 1], [1, 1]), "long": cloudenvs.Jobs([0, 1, 2], [1, 1, 1])}
    table = cloudenvs.evaluate(ID, ["random"], episodes=1, trace=traces)
    assert table[["trace", "steps"]].to_numpy().tolist() == [["short", 2], ["long", 3]]


def test_progress_counts_up_to_the_total():
    calls = []
    cloudenvs.evaluate(
        ID, ["random", "fvpre"], episodes=50, threads=2, progress=lambda *call: calls.append(call)
    )
    assert [call[1] for call in calls] == sorted(call[1] for call in calls)
    assert calls[-1] == ("fvpre", 100, 100)


def test_a_failing_policy_is_named_with_its_seed():
    with pytest.raises(cloudenvs.InputError, match=r"'out_of_range' failed on seed 4. Action 99"):
        cloudenvs.evaluate(ID, {"out_of_range": lambda observation: 99}, seed=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env_id": "provisoning"}, "Did you mean 'provisioning'"),
        ({"policies": ["fvpr"]}, "Unknown policy 'fvpr'.*earliest-finish"),
        ({"policies": ["size-aware(skp=1)"]}, "Unknown policy parameter 'skp'.*run_weight"),
        ({"policies": ["size-aware(run_weight=-1)"]}, "run_weight=-1.*greater than or equal to 0"),
        ({"policies": ["size-aware(print(1))"]}, "Cannot read the policy"),
        ({"policies": ["random", "random"]}, "Two policies"),
        ({"policies": [3]}, "A policy is a name"),
        ({"scenario": "huge"}, "Unknown scenario 'huge'.*paper, default, large"),
        ({"vm": 3}, "Unknown config key 'vm'. Did you mean 'vms'"),
        ({"vms": 0}, "vms=0.*greater than or equal to 1"),
        ({"load": float("nan")}, "load=nan"),
        ({"load": None}, "needs a trace"),
        ({"trace": "jobs.csv"}, "load_trace"),
        ({"episodes": 0}, "episodes must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        cloudenvs.evaluate(**{"env_id": ID, "policies": ["random"]} | arguments)


def test_a_policy_binds_through_wrappers():
    env = gym.wrappers.FlattenObservation(gym.make(ID))
    env.reset(seed=0)
    assert cloudenvs.make_policy("round-robin", env).select_action() == 0


@cloudenvs.scorer
def score_finish_time(row, context):
    return row[0]


@cloudenvs.scorer
def read_out_of_bounds(row, context):
    return row[99]


def test_a_scorer_matches_the_equivalent_built_in_rule():
    table = cloudenvs.evaluate(ID, [score_finish_time, "earliest-finish"], episodes=20, threads=2)
    assert table["policy"][0] == "score_finish_time"
    assert np.array_equal(table["cost"][:20], table["cost"][20:])


def test_failing_policies_do_not_remove_other_policies_rows():
    policies = {"divides": lambda observation: 1 // 0, "fvpre": "fvpre", "reads": read_out_of_bounds}
    with pytest.warns(UserWarning, match="failed on seed 3"):
        table = cloudenvs.evaluate(ID, policies, episodes=2, seed=3)
    assert table.equals(cloudenvs.evaluate(ID, ["fvpre"], episodes=2, seed=3))
    assert "ZeroDivisionError" in table.attrs["failures"]["divides"]
    assert "IndexError" in table.attrs["failures"]["reads"]


def test_lower_bounds_take_the_keyword_arguments_of_evaluate():
    arguments = {"policies": ["size-aware"], "episodes": 3, "seed": 4, "threads": 2, "jobs": 30}
    bounds = cloudenvs.lower_bounds(ID, **arguments)
    assert bounds.equals(cloudenvs.lower_bounds(ID, 3, 4, jobs=30))
    assert bounds["seed"].tolist() == [4, 5, 6]
    assert bounds["lower_bound"].between(1e-9, cloudenvs.evaluate(ID, **arguments)["cost"]).all()

"""`tune` finds known optima of real, integer and categorical parameters, on held-out seeds."""

import math

import numpy as np
import pytest

import cloudenvs
from cloudenvs import InputError
from cloudenvs_agents import tuning
from cloudenvs_agents.parameter_space import ParameterSpace


def replace_costs(monkeypatch, compute_cost):
    """Replace the simulation with `compute_cost`, plus noise that is common to the points of one call."""

    def compute_costs(self, points, episode_count, first_seed, trace):
        return (
            np.array([compute_cost(**point) for point in points]) + np.random.default_rng(first_seed).normal()
        )

    monkeypatch.setattr(tuning._Search, "compute_costs", compute_costs)


def test_real_parameters_reach_an_optimum_between_grid_points(monkeypatch):
    def compute_cost(skip, skip_growth, run_weight, patience):
        return (skip + 0.2) ** 2 + (skip_growth - 0.5) ** 2 + run_weight + math.log((patience + 1) / 400) ** 2

    replace_costs(monkeypatch, compute_cost)
    parameters = tuning.tune("provisioning", "size-aware", trials=600).parameters
    expected = {"skip": -0.2, "skip_growth": 0.5, "run_weight": 0, "patience": 399}
    assert parameters == pytest.approx(expected, rel=0.03, abs=0.01)


def test_integer_and_categorical_parameters_reach_their_optimum(monkeypatch):
    def compute_cost(masters, worker_counts, reverse):
        return abs(masters - 7) + (worker_counts != (2, 4)) + (not reverse)

    replace_costs(monkeypatch, compute_cost)
    result = tuning.tune("edge-clustering", "dynamic-clustering", trials=120)
    assert result.policy == "dynamic-clustering(masters=7, worker_counts=(2, 4), reverse=True)"


def test_parameters_that_define_a_policy_are_not_tuned():
    space = ParameterSpace("thermal-migration", "ta-vmm(safety=0.7)", action_count=81)
    assert {"lower_threshold", "one_per_host"} <= space.initial_parameters.keys()
    assert not {"detector", "selector", "placement"} & space.initial_parameters.keys()
    assert space.build_grid()[0]["safety"] == 0.7


def test_trial_budget_is_reproducible_and_beats_a_grid_on_other_seeds():
    config = {"burstiness": 0.0, "duration_spread": 0.8}
    first, second = (
        tuning.tune("provisioning", "size-aware", trials=48, episodes=16, threads=threads, **config)
        for threads in (1, 2)
    )
    assert first == second
    grid = [f"size-aware(skip={skip}, run_weight={weight})" for skip in (0, 0.3, 0.6) for weight in (1, 2)]
    table = cloudenvs.evaluate("provisioning", [first.policy, *grid], episodes=200, **config)
    assert table.groupby("policy")["cost"].mean().idxmin() == first.policy


def test_search_never_runs_on_test_or_benchmark_seeds(monkeypatch):
    first_seeds = []

    def record_seed(env_id, policies, episodes, seed, *arguments, **config):
        first_seeds.append(seed)
        return cloudenvs.evaluate(env_id, policies, episodes, seed, *arguments, **config)

    monkeypatch.setattr(tuning, "evaluate", record_seed)
    tuning.tune("provisioning", "rorms", trials=24, episodes=1)
    assert min(first_seeds[:-1]) >= 2**62
    assert first_seeds[-1] == 2**61


@pytest.mark.parametrize(
    ("policy", "arguments", "message"),
    [("fvpre", {}, "has no parameter"), ("size-aware", {"trials": 0}, "trials must be an integer")],
)
def test_invalid_argument_is_rejected(policy, arguments, message):
    with pytest.raises(InputError, match=message):
        tuning.tune("provisioning", policy, **arguments)

"""Which values a scorer or planner reads, and how it reaches another process."""

import pickle
import sys
import threading
from types import ModuleType

import gymnasium as gym
import numba
import numpy as np
import pytest
from numba.extending import register_jitable

import cloudenvs
from cloudenvs.jit.user_functions import UserFunction
from cloudenvs_baselines.thermal_migration import planner

pytestmark = pytest.mark.filterwarnings("ignore:Numba cannot compile")

ID = "cloudenvs/Provisioning-v0"
WEIGHT, OFFSET = 0.0, 0.0
WEIGHT_ARRAY = np.zeros(1)
WEIGHT_DICT = {"weight": 0.0}
LOCK = threading.Lock()
settings = ModuleType("settings")
settings.weight = 0.0


@pytest.fixture(autouse=True)
def reset_weight():
    set_weight(0.0)


def set_weight(value):
    global WEIGHT
    WEIGHT = WEIGHT_ARRAY[0] = WEIGHT_DICT["weight"] = settings.weight = value


def call_function(function, value=1.0):
    return function.compile_for(numba.float64).dispatcher(value)


def multiply_plain(value):
    return WEIGHT * value


@numba.njit
def multiply_jit(value):
    return WEIGHT * value


@numba.njit
def multiply_nested(value):
    return multiply_jit(value)


@register_jitable
def multiply_jitable(value):
    return WEIGHT * value


@numba.njit("int64(float64)")
def truncate_sum(value):
    return WEIGHT + value


WEIGHT_READERS = {
    "global": lambda value: WEIGHT * value,
    "array": lambda value: WEIGHT_ARRAY[0] * value,
    "dict": lambda value: WEIGHT_DICT["weight"] * value,
    "module attribute": lambda value: settings.weight * value,
    "plain helper": lambda value: multiply_plain(value),
    "nested njit helpers": lambda value: multiply_nested(value),
    "jitable helper": lambda value: multiply_jitable(value),
    "helper with a signature": lambda value: truncate_sum(value / 2),
    "njit helper of an interpreted function": lambda value: multiply_plain(0.0) + multiply_jit(value),
}


@pytest.mark.parametrize("reader", WEIGHT_READERS)
def test_a_function_reads_the_current_value_unless_one_was_created_per_value(reader):
    first = UserFunction(WEIGHT_READERS[reader])
    for weight in (2.0, 3.0):
        set_weight(weight)
        assert call_function(first) == weight
    payload = pickle.dumps(first)

    functions = []
    for weight in (2.0, 3.0):
        set_weight(weight)
        functions.append(UserFunction(WEIGHT_READERS[reader]))
    set_weight(4.0)
    assert [call_function(function) for function in functions] == [2.0, 3.0]

    copies = [pickle.loads(payload) for _ in range(2)]
    assert call_function(copies[0]) == 3.0
    assert copies[0].compile_for(numba.float64) is copies[1].compile_for(numba.float64)


def test_only_the_variable_that_differed_at_creation_is_pinned(monkeypatch):
    functions = []
    for weight in (2.0, 3.0):
        functions.append(UserFunction(lambda value: weight * value + OFFSET))  # noqa: B023
    monkeypatch.setitem(globals(), "OFFSET", 10.0)
    assert [call_function(function) for function in functions] == [12.0, 13.0]


def test_an_interpreted_function_keeps_its_side_effects_and_unpicklable_globals():
    calls = []

    def record_call(value):
        with LOCK:
            calls.append(value)
        return value

    function = UserFunction(record_call)
    assert [call_function(function, 1.0), call_function(function, 2.0)] == calls == [1.0, 2.0]


def score_weighted(row, context):
    return (1 - WEIGHT) * row[0] + WEIGHT * row[3]


def test_a_sweep_of_scorers_matches_the_built_in_rules_and_survives_pickling():
    policies = {}
    for weight in (0.0, 1.0):
        set_weight(weight)
        policies[weight] = cloudenvs.scorer(score_weighted)
    expected = cloudenvs.evaluate(ID, ["earliest-finish", "shortest-queue"], 3)["cost"]
    assert cloudenvs.evaluate(ID, policies, 3)["cost"].equals(expected)
    assert cloudenvs.evaluate(ID, pickle.loads(pickle.dumps(policies)), 3)["cost"].equals(expected)

    env = gym.make(ID).unwrapped
    policy = cloudenvs.make_policy(policies[0.0], env)
    observation, _ = env.reset(seed=0)
    env, policy = pickle.loads(pickle.dumps((env, policy)))
    terminated = False
    while not terminated:
        observation, _, terminated, _, info = env.step(policy(observation))
    assert info["metrics"]["cost"] == expected[0]


class ExitsInReset:
    def reset(self):
        sys.exit(0)

    def __call__(self, observation):
        return 0


@pytest.mark.parametrize(
    "policy",
    [lambda observation: sys.exit(), ExitsInReset(), cloudenvs.scorer(lambda row, context: sys.exit(0))],
    ids=["function", "reset", "scorer"],
)
def test_system_exit_is_a_policy_failure(policy):
    with pytest.raises(cloudenvs.InputError, match=r"'exits' failed on seed 4.*SystemExit"):
        cloudenvs.evaluate(ID, {"exits": policy}, episodes=1, seed=4)


@pytest.mark.xdist_group("thermal-migration")
def test_nan_or_system_exit_in_a_planner_part_is_a_policy_failure():
    # The parts are interpreted, so all cases share one compilation of the planner.
    results = {"detector": lambda: True, "selector": lambda: 0, "placement": lambda: 0.0}
    policy = planner(
        detector=lambda history, capacity: history[-1] > 0.5 * capacity and results["detector"](),
        selector=lambda histories, memory_mb, host: results["selector"](),
        placement=lambda history, host: results["placement"](),
    )
    for role, valid_result in list(results.items()):
        for result, message in [(lambda: np.nan, f"The {role} returned NaN"), (sys.exit, "SystemExit")]:
            results[role] = result
            with pytest.raises(cloudenvs.InputError, match=message):
                cloudenvs.evaluate("thermal-migration", [policy], 1)
        results[role] = valid_result


def test_a_planner_pickles_with_the_current_values():
    policy = planner(detector=lambda history, capacity: history[-1] > WEIGHT * capacity)
    payload, rule_class = pickle.dumps(policy), policy.load()
    set_weight(0.9)
    assert policy.load() is not rule_class
    assert pickle.loads(payload).load() is rule_class

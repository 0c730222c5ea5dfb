import csv

import gymnasium as gym
import numpy as np
import pytest
from skfuzzy import control

import cloudenvs
from cloudenvs_baselines.provisioning import fuzzy_system
from cloudenvs_baselines.provisioning.mamdani import infer_output
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/Provisioning-v0"
STAGES = [fuzzy_system.build_vm_state_rules, fuzzy_system.build_availability_rules]
pytestmark = [pytest.mark.filterwarnings("ignore::DeprecationWarning"), pytest.mark.xdist_group("fuzzy")]


@pytest.fixture(scope="module")
def references():
    """scikit-fuzzy's own evaluation of each stage, on arrays."""

    def make_reference(rules):
        system = control.ControlSystem(rules)

        def compute_output(*inputs):
            simulation = control.ControlSystemSimulation(system)
            for term, values in zip(rules[0].antecedent_terms, inputs, strict=True):
                simulation.input[term.parent.label] = np.array(values)
            simulation.compute()
            return next(iter(simulation.output.values()))

        return compute_output

    return [make_reference(rules()) for rules in STAGES]


@pytest.mark.parametrize("stage", [0, 1])
def test_each_stage_is_within_2e_4_of_scikit_fuzzy(references, stage):
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.random((1_500, 3)), rng.integers(9, size=(300, 3)) / 8])
    table = fuzzy_system.build_consequent_table(STAGES[stage]())
    actual = [infer_output(table, np.empty(table.max() + 1), *point) for point in points]
    assert actual == pytest.approx(references[stage](*points.T), abs=2e-4)


def test_the_compiled_policy_takes_the_vm_that_scikit_fuzzy_rates_best(references):
    env = gym.make(ENV_ID)
    policy = cloudenvs.make_policy("fvpre", env)
    observation, _ = env.reset(seed=0)
    state, records = get_state(env), []
    for _ in range(100):
        records.append(
            (
                state.reported_load.copy(),
                state.speed.copy(),
                state.queue_length.copy(),
                policy(observation),
            )
        )
        observation = env.step(records[-1][-1])[0]
    load, speed, queue, actions = map(np.array, zip(*records, strict=True))
    vm_state = references[0](*(1 - load.reshape(-1, 3).T))
    headroom = 1 - queue / np.maximum(queue.max(axis=1, keepdims=True), 1)
    weight = references[1]((speed / speed.max(axis=1, keepdims=True)).ravel(), headroom.ravel(), vm_state)
    score = weight.reshape(speed.shape) * speed / (queue + 1)
    assert score[np.arange(100), actions] == pytest.approx(score.max(axis=1), abs=5e-4)


@pytest.mark.parametrize("stage", [0, 1])
def test_the_rules_are_the_papers(shared, stage):
    with (shared / f"papers/fvpre-rules-{stage + 1}.csv").open() as file:
        published = {tuple(line[1:]) for line in list(csv.reader(file))[1:]}
    actual = {
        (*(term.label for term in rule.antecedent_terms), rule.consequent[0].term.label)
        for rule in STAGES[stage]()
    }
    assert actual == published

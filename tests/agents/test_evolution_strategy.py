import pytest

from cloudenvs_agents.algorithms.evolution_strategy import EsLearner
from cloudenvs_agents.training_setup import TrainingSetup

SETUP = TrainingSetup("provisioning", overrides={"jobs": 100})
pytestmark = pytest.mark.xdist_group("provisioning")


def run_generations(learner, generations):
    for _ in range(generations):
        learner.run_iteration(0.0)
    return learner


def test_es_from_random_weights_beats_the_papers_policy():
    learner = run_generations(EsLearner(SETUP, SETUP.initialize_agent()), 60)
    assert (
        SETUP.validate_policy(learner.get_agent().to_policy())["cost"]
        < SETUP.validate_policy("fvpre")["cost"]
    )

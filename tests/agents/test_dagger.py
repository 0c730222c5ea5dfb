import numpy as np

from cloudenvs_agents.algorithms import dagger
from cloudenvs_agents.training_setup import TrainingSetup


def train_clone(monkeypatch, setup, expert, updates):
    monkeypatch.setattr(dagger, "ROUND_COUNT", 2)
    monkeypatch.setattr(dagger, "UPDATES_PER_ROUND", updates)
    return dagger.imitate_policy(setup, expert, setup.initialize_agent())


def test_a_clone_costs_the_same_as_its_expert(monkeypatch):
    setup = TrainingSetup("provisioning")
    cost = setup.validate_policy(train_clone(monkeypatch, setup, "least-work", 400).to_policy())["cost"]
    assert abs(cost / setup.validate_policy("least-work")["cost"] - 1) < 0.05


def test_the_seed_determines_the_clone(monkeypatch):
    first, again, other = (
        train_clone(monkeypatch, TrainingSetup("edge-clustering", seed=seed), "adaptive", 5)
        for seed in (1, 1, 2)
    )
    np.testing.assert_equal(dict(first.tensors), dict(again.tensors))
    assert (first.tensors["direct"] != other.tensors["direct"]).any()

from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cloudenvs_agents import storage
from cloudenvs_agents.algorithms import ppo
from cloudenvs_agents.sb3 import make_ppo
from cloudenvs_agents.sb3.settings import SETTINGS
from cloudenvs_agents.training_setup import TrainingSetup

SETUP = TrainingSetup("consolidation", overrides={"jobs": 20, "vms": 6})  # episodes differ in length
pytestmark = pytest.mark.xdist_group("consolidation")


@pytest.fixture(scope="module")
def initial():
    return SETUP.initialize_agent()


@pytest.fixture(autouse=True)
def small_rollouts(monkeypatch):
    settings = replace(SETTINGS["consolidation"], num_envs=8, n_steps=64, batch_count=2)
    monkeypatch.setitem(SETTINGS, "consolidation", settings)


def train_learner(initial, directory, iteration_count):
    learner = ppo.PpoLearner(SETUP, initial, directory)
    for _ in range(iteration_count):
        learner.run_iteration(0.0)
    return learner


def test_the_learner_starts_as_make_ppo_does(initial, tmp_path):
    expected = make_ppo("consolidation", **SETUP.overrides).policy.to_agent("consolidation")
    np.testing.assert_equal(train_learner(initial, tmp_path, 0).get_agent().tensors, expected.tensors)


def test_tensorboard_gets_the_cost_and_the_losses(initial, tmp_path):
    train_learner(initial, tmp_path, 10)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert len(events.Scalars("train/value_loss")) == 10
    assert min(event.value for event in events.Scalars("episode/cost")) > 0


@pytest.mark.parametrize("max_stored_actions", [ppo.MAX_STORED_ACTIONS, 8])
def test_a_restored_learner_continues_exactly(initial, max_stored_actions, tmp_path, monkeypatch):
    monkeypatch.setattr(ppo, "MAX_STORED_ACTIONS", max_stored_actions)
    learner, restored = train_learner(initial, tmp_path, 9), train_learner(initial, tmp_path, 0)
    storage.save_arrays(tmp_path / "state", "state", 1, learner.get_state(), {})
    saved = storage.load_arrays(tmp_path / "state", "state", 1)[0]
    restored.restore_state(saved)
    for each in (learner, restored):
        each.run_iteration(0.5)
    np.testing.assert_equal(restored.get_state(), learner.get_state())
    assert restored.get_state()["optimizer.0.step"] > saved["optimizer.0.step"]
    assert saved["episodes.actions"].size <= max_stored_actions


def test_a_warm_start_is_frozen_while_the_critic_learns(initial, tmp_path):
    trained = train_learner(initial, tmp_path, 1).get_agent()
    learner = train_learner(trained, tmp_path, 0)
    critic = learner.get_state()["network.critic.0.weight"]
    for _ in range(ppo.WARMUP_ROLLOUT_COUNT):
        learner.run_iteration(0.0)
    np.testing.assert_equal(learner.get_agent().tensors, trained.tensors)
    assert (learner.get_state()["network.critic.0.weight"] != critic).any()
    learner.run_iteration(0.0)
    assert (learner.get_agent().tensors["direct"] != trained.tensors["direct"]).any()

import gymnasium as gym
import minari
import numpy as np
import pytest
from numpy.testing import assert_equal

import cloudenvs
from cloudenvs.experiments import datasets
from helpers.rollouts import run_episode

ID = "cloudenvs/Consolidation-v0"
pytestmark = pytest.mark.xdist_group("consolidation")


@pytest.fixture(autouse=True)
def datasets_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def test_a_dataset_holds_the_environments_episodes_and_evaluates_returns(monkeypatch):
    monkeypatch.setattr(datasets, "BATCH_BYTES", 500_000)  # several batches
    cloudenvs.collect_dataset(ID, "fault-tolerant", "test/paper-v0", episodes=7, seed=3, jobs=40)
    dataset = minari.load_dataset("test/paper-v0")
    costs = cloudenvs.evaluate(ID, ["fault-tolerant", "random"], 7, 3, jobs=40).pivot(
        index="seed", columns="policy", values="cost"
    )
    assert [-episode.rewards.sum() for episode in dataset] == pytest.approx(costs["fault-tolerant"].tolist())
    assert minari.get_normalized_score(dataset, -costs["random"].mean()) == pytest.approx(0)
    assert 0 < minari.get_normalized_score(dataset, -costs["fault-tolerant"].mean()) <= 1

    env, stored = dataset.recover_environment(), dataset[5]
    expected = run_episode(env, cloudenvs.make_policy("fault-tolerant", env), seed=8)
    assert_equal(stored.actions, expected.actions)
    assert_equal(stored.observations["action_mask"], [each["action_mask"] for each in expected.observations])
    assert_equal(stored.observations["candidates"], [each["candidates"] for each in expected.observations])
    assert stored.terminations.nonzero()[0].tolist() == [len(stored) - 1]
    np.testing.assert_allclose(
        np.sum(list(stored.infos["reward_terms"].values()), axis=0)[1:], stored.rewards, atol=1e-12
    )


def test_by_default_it_stores_training_seeds_and_only_valid_actions():
    trace = cloudenvs.Jobs(np.arange(30.0), np.full(30, 500.0))
    dataset = cloudenvs.collect_dataset(ID, lambda _: 3, "constant-v0", 2, trace=trace, observation="flat")
    assert min(each["seed"] for each in dataset.storage.get_episode_metadata([0, 1])) >= 2**62
    for episode in dataset:
        assert episode.infos["action_mask"][np.arange(len(episode)), episode.actions].all()
        assert episode.observations[0] in gym.make(ID, observation="flat").observation_space


def test_a_failure_leaves_no_dataset_and_never_replaces_one():
    with pytest.raises(cloudenvs.InputError, match="outside 0 to"):
        cloudenvs.collect_dataset(ID, lambda _: -1, "mine-v0", 1, jobs=5)
    cloudenvs.collect_dataset(ID, "random", "mine-v0", 1, jobs=5)
    for dataset_id, message in [
        ("mine-v0", "exists"),
        ("../mine-v0", "must look like"),
        ("mine", "must look like"),
    ]:
        with pytest.raises(cloudenvs.InputError, match=message):
            cloudenvs.collect_dataset(ID, "random", dataset_id, 2, jobs=5)
    assert minari.load_dataset("mine-v0").total_episodes == 1

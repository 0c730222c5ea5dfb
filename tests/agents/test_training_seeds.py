"""Every learner uses seeds of at least 2**62, which differ between training seeds."""

import pytest

from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.engine.engine import Engine
from cloudenvs.experiments.episodes import MAX_EPISODES
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.algorithms import dagger, ppo
from cloudenvs_agents.algorithms.evolution_strategy import EsLearner
from cloudenvs_agents.algorithms.policy_gradient import PgLearner
from cloudenvs_agents.sb3.settings import SETTINGS, PpoSettings
from cloudenvs_agents.training_setup import FIRST_VALIDATION_SEED, TrainingSetup

pytestmark = pytest.mark.xdist_group("provisioning")


@pytest.fixture
def episode_seeds(monkeypatch):
    """Collect the seeds of compiled rollouts, and of the episode that each observation belongs to."""
    seeds, run_rollouts, build_observation = set(), BoundPolicy.run_rollouts, Engine.build_observation

    def record_rollout(self, batch_seeds, *arguments):
        seeds.update(batch_seeds.tolist())
        return run_rollouts(self, batch_seeds, *arguments)

    def record_observation(self, *arguments):
        seeds.update(self.states.rows[:, self.states.field_layouts["seed"].word].tolist())
        return build_observation(self, *arguments)

    monkeypatch.setattr(BoundPolicy, "run_rollouts", record_rollout)
    monkeypatch.setattr(Engine, "build_observation", record_observation)
    return seeds


@pytest.mark.parametrize("learner_name", ["pg", "es", "ppo", "imitation"])
def test_training_seeds_share_no_episode(learner_name, episode_seeds, monkeypatch, tmp_path):
    monkeypatch.setitem(SETTINGS, "provisioning", PpoSettings(num_envs=4, n_steps=32, batch_count=1))
    for name, value in {"ROUND_COUNT": 2, "UPDATES_PER_ROUND": 1, "STEPS_PER_ROUND": 200}.items():
        monkeypatch.setattr(dagger, name, value)

    def collect_seeds(setup):
        episode_seeds.clear()
        if learner_name == "pg":
            learner = PgLearner(setup, shipped_agent, hyperparameters={"group_count": 1})
            for _ in range(12):
                learner.run_iteration(0.0)
                episode_seeds.add(learner.pool.workers[0].engines[0].states.seed)
        elif learner_name == "imitation":
            dagger.imitate_policy(setup, "least-work", shipped_agent)
        elif learner_name == "ppo":
            ppo.PpoLearner(setup, shipped_agent, tmp_path).run_iteration(0.0)
        else:
            EsLearner(setup, setup.initialize_agent()).run_iteration(0.0)
        return set(episode_seeds)

    shipped_agent = Agent.load(SHIPPED_DIRECTORY / "provisioning-es.safetensors")
    first, second = (
        collect_seeds(TrainingSetup("provisioning", overrides={"jobs": 20}, seed=seed)) for seed in (0, 1)
    )
    assert min(len(first), len(second)) > 10
    assert first.isdisjoint(second)
    assert min(first | second) >= 2**62 > FIRST_VALIDATION_SEED + MAX_EPISODES

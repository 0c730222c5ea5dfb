"""`evaluate` against SB3's own evaluation loop. Untrained networks suffice, and are sensitive to inputs."""

import pickle

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_maskable_policy
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import cloudenvs
from cloudenvs.policies import batch_rollouts
from cloudenvs.policies.references import resolve_policies
from cloudenvs.policies.runners import iterate_episode
from cloudenvs.registry import load_definition

ID = "cloudenvs/Provisioning-v0"
CONFIG = {"jobs": 30}
SEEDS = (5, 6, 7)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Make the last episode reuse an environment, whose frame stack and recurrent state must then reset."""
    monkeypatch.setattr(batch_rollouts, "MAX_BATCH_SIZE", 2)


def create_env(observation="dict", wrapper=gym.Wrapper):
    return DummyVecEnv([lambda: wrapper(gym.make(ID, observation=observation, **CONFIG))])


def create_model(algorithm, env):
    network = "MultiInput" if isinstance(env.observation_space, gym.spaces.Dict) else "Mlp"
    network += "LstmPolicy" if algorithm is RecurrentPPO else "Policy"
    options = {"buffer_size": 64} if algorithm is DQN else {"n_steps": 32, "batch_size": 32, "n_epochs": 1}
    return algorithm(network, env, seed=0, **options).learn(32)


def compute_sb3_costs(model):
    env, costs = model.get_env(), []
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False

    def record_cost(variables, _):
        if variables["done"]:
            costs.append(variables["info"]["metrics"]["cost"])

    run_episodes = evaluate_maskable_policy if isinstance(model, MaskablePPO) else evaluate_policy
    for seed in SEEDS:
        env.seed(seed)
        run_episodes(model, env, 1, callback=record_cost, warn=False)
    return costs


def compute_costs(model, **arguments):
    return cloudenvs.evaluate(ID, [model], len(SEEDS), SEEDS[0], **CONFIG, **arguments)["cost"].tolist()


CASES = {
    "flat VecNormalize": (PPO, lambda: VecNormalize(create_env("flat"))),
    "off-policy VecNormalize": (DQN, lambda: VecNormalize(VecMonitor(create_env("flat")), clip_obs=1.0)),
    "norm_obs_keys": (MaskablePPO, lambda: VecNormalize(create_env(), norm_obs_keys=["candidates"])),
    "recurrent": (RecurrentPPO, lambda: create_env("flat")),
    "recurrent dict": (RecurrentPPO, lambda: VecNormalize(create_env(), norm_obs_keys=["candidates"])),
    "stack, then normalize": (PPO, lambda: VecNormalize(VecFrameStack(create_env("flat"), 3))),
    "extract, normalize, stack": (
        PPO,
        lambda: VecFrameStack(VecNormalize(VecExtractDictObs(create_env(), "candidates")), 2, "first"),
    ),
    "FlattenObservation": (PPO, lambda: create_env(wrapper=gym.wrappers.FlattenObservation)),
}


@pytest.mark.parametrize("case", CASES)
def test_evaluate_equals_evaluate_policy(case):
    algorithm, create_wrapped_env = CASES[case]
    model = create_model(algorithm, create_wrapped_env())
    statistics = pickle.dumps(model.get_vec_normalize_env())
    costs = compute_costs(model)
    assert pickle.dumps(model.get_vec_normalize_env()) == statistics
    assert costs == compute_sb3_costs(model)
    (runner,) = resolve_policies(definition := load_definition(ID), [model])
    env, policy = runner.create_env(definition, definition.create_config("default", CONFIG), None)
    *_, (_, info, _) = iterate_episode(env, policy, SEEDS[0])  # unbatched, as in replays and records
    assert info["metrics"]["cost"] == costs[0]


def test_a_model_acts_through_the_given_gymnasium_wrappers():
    def stack_frames(env):
        return gym.wrappers.FrameStackObservation(env, 2)

    model = create_model(MaskablePPO, VecNormalize(create_env("flat", stack_frames)))
    assert compute_costs(model, observation="flat", wrappers=[stack_frames]) == compute_sb3_costs(model)
    with pytest.raises(cloudenvs.InputError, match=r"takes observations of \d+ values"):
        compute_costs(model, observation="flat", wrappers=[gym.Wrapper])


def test_preprocessing_reaches_an_executor():
    model = create_model(PPO, VecFrameStack(VecNormalize(create_env("flat")), 2))
    definition = load_definition(ID)
    (runner,) = pickle.loads(cloudpickle.dumps(resolve_policies(definition, [model])))
    metrics = runner.create_rollout_function(definition, definition.create_config("default", CONFIG), None)(
        np.array(SEEDS)
    )
    assert metrics[:, list(definition.metric_descriptions).index("cost")].tolist() == compute_sb3_costs(model)


def test_a_loaded_model_needs_its_statistics(tmp_path):
    model = create_model(PPO, VecNormalize(create_env("flat")))
    model.save(tmp_path / "model.zip")
    model.get_vec_normalize_env().save(tmp_path / "statistics.pkl")
    loaded = PPO.load(tmp_path / "model.zip")
    with pytest.raises(cloudenvs.InputError, match=r"VecNormalize\.load"):
        compute_costs(loaded)
    loaded.set_env(VecNormalize.load(tmp_path / "statistics.pkl", create_env("flat")))
    assert compute_costs(loaded) == compute_sb3_costs(model)


class VecNegate(VecEnvWrapper):
    def reset(self):
        return -self.venv.reset()

    def step_wait(self):
        observations, *results = self.venv.step_wait()
        return -observations, *results


def test_unsupported_wrappers_are_rejected():
    with pytest.raises(cloudenvs.InputError, match="wrapper VecNegate"):
        compute_costs(PPO("MlpPolicy", VecNegate(create_env("flat"))))
    model = PPO("MlpPolicy", create_env("flat", gym.wrappers.NormalizeObservation))
    with pytest.raises(cloudenvs.InputError, match="wrapper NormalizeObservation"):
        compute_costs(model)
    model.env = None  # as after PPO.load
    with pytest.raises(cloudenvs.InputError, match="bounded by inf"):
        compute_costs(model)

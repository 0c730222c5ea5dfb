import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import cloudenvs

ID = "cloudenvs/Provisioning-v0"
torch.set_num_threads(1)


def test_stock_ppo_trains_on_a_single_environment():
    model = PPO("MultiInputPolicy", gym.make(ID, jobs=50), n_steps=256, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    model.learn(512)
    assert len(model.ep_info_buffer) == 10
    assert not np.array_equal(before, model.policy.parameters_to_vector())


def test_sb3s_evaluation_takes_a_baseline():
    envs = cloudenvs.make_sb3_vec(ID, num_envs=4)
    seeds = envs.seed(0)
    mean, _ = evaluate_policy(cloudenvs.make_policy("fvpre", envs), envs, n_eval_episodes=4)
    costs = [cloudenvs.evaluate(ID, ["fvpre"], episodes=1, seed=seed)["cost"][0] for seed in seeds]
    assert -mean == pytest.approx(np.mean(costs))


def test_training_seeds_share_no_episode_with_each_other_or_with_evaluation():
    episode_seeds = []
    for seed in (0, 1):
        envs = cloudenvs.make_sb3_vec(ID, num_envs=64, jobs=1)
        PPO("MultiInputPolicy", envs, seed=seed)
        envs.reset()
        for _ in range(4):
            episode_seeds += envs.engine.states.get_column("seed").tolist()
            envs.step(np.zeros(64, int))
    assert len(set(episode_seeds)) == 2 * 4 * 64
    assert min(episode_seeds) >= 2**62


def test_ansi_rendering_returns_every_environments_text():
    envs, env = cloudenvs.make_sb3_vec(ID, 2, render_mode="ansi"), gym.make(ID, render_mode="ansi")
    seeds = envs.seed(0)
    envs.reset()
    for seed in seeds:
        env.reset(seed=seed)
        assert env.render() in envs.render()


def test_a_time_limit_gives_sb3_the_observation_to_bootstrap_from():
    envs, env = cloudenvs.make_sb3_vec(ID, 1, max_episode_steps=2), gym.make(ID)
    env.reset(seed=envs.seed(0)[0])
    envs.reset()
    for _ in range(2):
        expected, (_, _, dones, (info,)) = env.step(0)[0], envs.step(np.array([0]))
    assert (dones[0], info["TimeLimit.truncated"], info["episode"]["l"]) == (True, True, 2)
    np.testing.assert_equal(info["terminal_observation"], expected)

"""`variants`, `reward_baseline`, `info_terms` and snapshots, in every environment and adapter."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_equal

import cloudenvs
from cloudenvs.policies.registry import get_paper_policy
from helpers.rollouts import get_row, make_random_policy, run_episode, select_hashed_action

SIZE_KEYS = {"provisioning": "vms", "edge-clustering": "devices", "consolidation": "vms"}


@pytest.fixture
def variants(name, env_case):
    size_key = SIZE_KEYS.get(name, "hosts")
    return [{size_key: 5}, {size_key: 40, "load": 0.3}, {"trace": env_case.TRACE}]


def pad_observation(observation, action_count):
    padding = (0, action_count - len(observation["action_mask"]))
    candidates = np.pad(observation["candidates"], (padding, (0, 0)))
    return observation | {
        "candidates": candidates,
        "action_mask": np.pad(observation["action_mask"], padding),
    }


def test_a_variant_runs_the_episode_of_its_config_padded_and_masked(make, name, variants):
    env = make(variants=variants)
    policy = cloudenvs.make_policy(get_paper_policy(name), env)
    for index in (1, 0, 2):
        plain = make(**variants[index])
        expected = run_episode(plain, cloudenvs.make_policy(get_paper_policy(name), plain), seed=4)
        actual = run_episode(env, policy, observation=env.reset(seed=4, options={"variant": index})[0])
        assert actual.metrics == expected.metrics | {"variant": index}
        assert (actual.actions, actual.rewards) == (expected.actions, expected.rewards)
        assert_equal(
            actual.observations, [pad_observation(each, env.action_space.n) for each in expected.observations]
        )


def test_a_padded_action_is_replaced_like_any_masked_one(make, variants):
    env = make(variants=variants)
    observation, _ = env.reset(seed=0, options={"variant": 0})
    metrics = run_episode(env, lambda _: int(env.action_space.n - 1), observation=observation).metrics
    assert metrics["invalid_actions"] == metrics["steps"]


def test_the_seed_selects_the_variant_in_every_adapter(make, make_vec, env_id, env_case, name, variants):
    env, envs = make(variants=variants), make_vec(6, variants=variants, autoreset_mode="SameStep", threads=2)
    policy, batch_policy = (cloudenvs.make_policy(get_paper_policy(name), each) for each in (env, envs))
    observations, _ = envs.reset(seed=0)
    seen_variants = set()
    while len(seen_variants) < 3:
        seeds = envs.engine.states.get_column("seed").tolist()
        assert_equal(envs.action_masks(), observations["action_mask"])
        observations, _, terminated, _, info = envs.step(batch_policy(observations))
        for index in terminated.nonzero()[0]:
            expected = run_episode(env, policy, seeds[index]).metrics
            assert {key: info["final_info"]["metrics"][key][index] for key in expected} == expected
            seen_variants.add(expected["variant"])

    sb3_envs = cloudenvs.make_sb3_vec(env_id, 2, variants=variants, **env_case.SMALL)
    seeds = sb3_envs.seed(0)
    sb3_envs.set_options([{"variant": 2}, {}])
    observations = sb3_envs.reset()
    assert_equal(get_row(observations, 0), env.reset(seed=seeds[0], options={"variant": 2})[0])
    assert_equal(get_row(observations, 1), env.reset(seed=seeds[1])[0])


def test_the_total_that_a_reward_baseline_adds_does_not_depend_on_the_actions(make, env_id, env_case, name):
    reference = get_paper_policy(name)
    env = make(reward_baseline=reference)
    expected = cloudenvs.evaluate(env_id, [reference], 1, seed=3, **env_case.SMALL)["cost"][0]
    for policy in (make_random_policy(1), make_random_policy(2), select_hashed_action):
        episode = run_episode(env, policy, seed=3)
        assert sum(episode.rewards) + episode.metrics["cost"] == pytest.approx(expected, rel=1e-9)


def test_the_reference_policy_earns_nothing_whenever_time_advances(make, name):
    env = make(reward_baseline=get_paper_policy(name), info_terms=True)
    policy, total, terminated = cloudenvs.make_policy(get_paper_policy(name), env), 0.0, False
    env.reset(seed=0)
    while not terminated:
        _, reward, terminated, _, info = env.step(policy.select_action())
        total += reward
        if info["elapsed_s"] or terminated:
            assert total == pytest.approx(0, abs=1e-9)


def test_info_terms_add_up_to_the_reward_and_the_time_under_constant_keys(make):
    env, policy = make(info_terms=True), make_random_policy()
    observation, first_info = env.reset(seed=0)
    start_s, infos, terminated = env.unwrapped.engine.states.now_s, [], False
    while not terminated:
        observation, reward, terminated, _, info = env.step(policy(observation))
        assert sum(info["reward_terms"].values()) == pytest.approx(reward, abs=1e-9)
        assert list(info) == list(first_info) == ["reward_terms", "elapsed_s", "metrics"]
        infos.append(info)
    assert sum(info["elapsed_s"] for info in infos) == pytest.approx(
        env.unwrapped.engine.states.now_s - start_s
    )
    assert infos[-1]["metrics"] == run_episode(make(), make_random_policy(), seed=0).metrics


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("max_episode_steps", [None, 9])
def test_a_vector_with_all_options_equals_the_single_environment(
    make, make_vec, name, variants, mode, max_episode_steps
):
    settings = {"variants": variants, "reward_baseline": get_paper_policy(name), "info_terms": True}
    env = make(max_episode_steps=max_episode_steps, **settings)
    envs = make_vec(2, autoreset_mode=mode, max_episode_steps=max_episode_steps, **settings)
    observations, _ = envs.reset(seed=0)
    for seed in (0, None):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            assert_equal(get_row(observations, 0), observation)
            action = select_hashed_action(observation)
            observation, reward, terminated, truncated, info = env.step(action)
            observations, rewards, *flags, infos = envs.step([action, 0])
            assert (rewards[0], flags[0][0], flags[1][0]) == (reward, terminated, truncated)
            assert infos["elapsed_s"][0] == info["elapsed_s"]
            assert infos["reward_terms"]["baseline"][0] == info["reward_terms"]["baseline"]
            ended = terminated or truncated
        if mode == "NextStep":
            observations, rewards, *_ = envs.step([0, 0])
            assert rewards[0] == 0


@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_all_options_and_copies_continue_alike(make, name, variants):
    env = make(variants=variants, reward_baseline=get_paper_policy(name), info_terms=True).unwrapped
    check_env(env, skip_render_check=True)
    observation = env.step(select_hashed_action(env.reset(seed=1)[0]))[0]
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = run_episode(env, select_hashed_action, observation=observation)
    for each in copies:
        assert_equal(run_episode(each, select_hashed_action, observation=observation), expected)


def test_restoring_a_snapshot_replays_the_episode_with_the_policys_memory(make, name):
    env = make(reward_baseline="random", info_terms=True)
    policy = cloudenvs.make_policy(get_paper_policy(name), env)
    observation, _ = env.reset(seed=0)
    for _ in range(7):
        observation = env.step(policy(observation))[0]
    snapshot = env.unwrapped.get_snapshot()
    expected = run_episode(env, policy, observation=observation)
    assert_equal(run_episode(env, policy, observation=env.unwrapped.restore_snapshot(snapshot)), expected)


def test_a_snapshot_of_a_vector_restores_into_another_with_the_same_arguments(make_vec, variants):
    envs, other = make_vec(3, variants=variants), make_vec(3, variants=variants)
    observations, _ = envs.reset(seed=0)
    snapshot = pickle.loads(pickle.dumps(envs.get_snapshot()))
    assert_equal(other.restore_snapshot(snapshot), observations)
    assert_equal(other.step([1, 1, 1]), envs.step([1, 1, 1]))
    for mismatched in (make_vec(2, variants=variants), make_vec(3, variants=variants[::-1])):
        with pytest.raises(cloudenvs.InputError, match="same config"):
            mismatched.restore_snapshot(snapshot)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variants": []}, "variants must be a list"),
        ({"variants": {"load": 0.5}}, "variants must be a list"),
        ({"variants": [{}, 0.5]}, r"variants\[1\]: Expected a dict"),
        ({"variants": [{}, {"lod": 0.5}]}, r"variants\[1\]: Unknown config key 'lod'"),
        ({"variants": [{"load": -1}]}, r"variants\[0\]: Bad config key load=-1"),
        ({"variants": [{}, {"trace": "jobs.csv"}]}, r"variants\[1\]: .*trace"),
        ({"reward_baseline": "rando"}, "reward_baseline: Unknown policy 'rando'"),
        ({"reward_baseline": True}, "reward_baseline: Expected a policy's name"),
        ({"info_terms": "yes"}, "info_terms must be True or False"),
    ],
)
def test_a_bad_option_is_rejected_by_name(env_id, settings, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        gym.make(env_id, **settings)


def test_a_bad_variant_index_is_rejected(make, make_vec, variants):
    for env, variant, message in [
        (make(variants=variants), 3, "variant must be an integer from 0 to 2"),
        (make_vec(2, variants=variants), [0], "1 values of 'variant' for 2"),
        (make(), 0, "made with variants="),
    ]:
        with pytest.raises(cloudenvs.InputError, match=message):
            env.reset(options={"variant": variant})

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_equal

import cloudenvs
from cloudenvs.policies.registry import find_policy, list_default_policies
from cloudenvs.registry import load_definition
from helpers.rollouts import get_state, make_random_policy, run_episode, select_hashed_action


def select_first_valid(observation):
    return int(observation["action_mask"].argmax())


def select_last_valid(observation):
    return int(np.flatnonzero(observation["action_mask"])[-1])


@pytest.mark.parametrize("scenario", ["default", "paper"])
@pytest.mark.parametrize(
    "policy", [make_random_policy(), select_first_valid, select_last_valid], ids=["any", "first", "last"]
)
def test_any_policy_terminates_conserves_work_and_returns_minus_its_cost(make, env_case, policy, scenario):
    env = make(scenario=scenario)
    for seed in range(3):
        episode = run_episode(env, policy, seed, after_step=env_case.assert_conservation)
        assert sum(episode.rewards) == pytest.approx(-episode.metrics["cost"], rel=1e-9)
        assert episode.metrics["cost"] > 0
        assert episode.metrics["steps"] == len(episode.actions)
        assert episode.metrics["invalid_actions"] == 0
        assert np.isfinite(list(episode.metrics.values())).all()
        for observation in episode.observations:
            assert observation in env.observation_space
            assert not observation["candidates"][observation["action_mask"] == 0].any()


def test_the_cost_is_the_weighted_sum_of_its_terms(make, env_id):
    env = make()
    metrics = run_episode(env, make_random_policy(), seed=0).metrics
    weights = load_definition(env_id).get_cost_weights(env.unwrapped.config)._asdict()
    assert metrics["cost"] == pytest.approx(sum(weight * metrics[term] for term, weight in weights.items()))


def test_reward_weights_reshape_the_reward_and_leave_the_cost(make, env_id):
    terms = list(load_definition(env_id).term_descriptions)
    plain = run_episode(make(), make_random_policy(), seed=0)
    reshaped = run_episode(
        make(reward_weights=dict.fromkeys(terms, 0.0) | {terms[0]: 2.0}), make_random_policy(), seed=0
    )
    assert reshaped.metrics == plain.metrics
    assert sum(reshaped.rewards) == pytest.approx(-2 * plain.metrics[terms[0]])


def test_masked_actions_are_replaced_by_valid_ones_and_counted(make, env_case):
    env = make(reward_weights={"invalid_actions": 10.0})
    taken = []

    def check_step(state):
        env_case.assert_conservation(state)
        taken.append(state.last_action)

    episode = run_episode(env, lambda observation: int(observation["action_mask"].argmin()), 0, check_step)
    masks = [observation["action_mask"] for observation in episode.observations[:-1]]
    masked = sum(not mask.all() for mask in masks)
    assert all(mask[action] for mask, action in zip(masks, taken, strict=True))
    assert episode.metrics["invalid_actions"] == masked
    assert sum(episode.rewards) == pytest.approx(-episode.metrics["cost"] - 10 * masked)


def test_a_seed_fixes_the_episode_whatever_came_before(make):
    used = make()
    other = run_episode(used, make_random_policy(), seed=1)
    again, fresh = (
        run_episode(used, select_hashed_action, seed=2),
        run_episode(make(), select_hashed_action, seed=2),
    )
    assert_equal(again, fresh)
    assert other.metrics["cost"] != run_episode(used, make_random_policy(), seed=2).metrics["cost"]


def test_later_episodes_exclude_evaluation_seeds(make):
    env = make()
    env.reset(seed=0)
    seeds = set()
    for _ in range(20):
        env.reset()
        seeds.add(get_state(env).seed)
    assert len(seeds) == 20
    assert min(seeds) >= 2**62


def test_neither_agents_nor_baselines_see_the_future(make, env_id, env_case):
    for name in list_default_policies(env_id):
        required_config = find_policy(env_id, name).config
        envs = [make(**required_config), make(**required_config)]
        policies = [cloudenvs.make_policy(name, env) for env in envs]
        observations = [env.reset(seed=0)[0] for env in envs]
        change_s = env_case.perturb_future_state(get_state(envs[1]))
        while max(get_state(env).now_s for env in envs) < change_s:
            assert_equal(*observations)
            actions = [policy(seen) for policy, seen in zip(policies, observations, strict=True)]
            assert actions[0] == actions[1], name
            observations = [env.step(actions[0])[0] for env in envs]
        assert get_state(envs[0]).step_count > 5
        ends = [
            run_episode(*each[:2], observation=each[2])
            for each in zip(envs, policies, observations, strict=True)
        ]
        with pytest.raises(AssertionError):  # or the env_case changed nothing
            assert_equal(*ends)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
def test_a_copy_continues_the_episode_on_its_own(make, env_id, clone):
    env = make()
    policy = cloudenvs.make_policy(cloudenvs.list_policies(env_id)[0], env)
    observation, _ = env.reset(seed=0)
    for _ in range(7):
        observation = env.step(policy(observation))[0]
    branch = run_episode(*clone((env, policy)), observation=observation)
    assert_equal(branch, run_episode(env, policy, observation=observation))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_of_a_vector_steps_on_its_own(make_vec, clone):
    envs = make_vec(2, threads=2)
    actions = envs.reset(seed=0)[0]["action_mask"].argmax(axis=1)
    assert_equal(clone(envs).step(actions), envs.step(actions))


def test_a_bad_action_is_rejected_and_changes_nothing(make):
    env = make()
    env.reset(seed=0)
    before = get_state(env).rows.copy()
    for action in (-1, env.action_space.n, 2**70, 0.0, "0", None, True, [0], np.array([0]), np.float32(0)):
        with pytest.raises(cloudenvs.InputError, match=r"[Aa]ction"):
            env.step(action)
    assert_equal(get_state(env).rows, before)


@pytest.mark.parametrize("threads", [1, 2])
def test_one_bad_action_stops_the_whole_batch(make_vec, threads):
    envs = make_vec(2, threads=threads)
    envs.reset(seed=0)
    before = get_state(envs).rows.copy()
    huge = np.array([0, 2**63], np.uint64)
    for actions in ([0, -1], [0, envs.single_action_space.n], huge, [0], [[0], [0]], [0.0, 0.0], 0, None):
        with pytest.raises(cloudenvs.InputError, match=r"[Aa]ction"):
            envs.step(actions)
    assert_equal(get_state(envs).rows, before)


def test_a_step_needs_a_running_episode(make, make_vec):
    finished = make()
    run_episode(finished, make_random_policy(), seed=0)
    for env, action in ((make(), 0), (finished, 0), (make_vec(1), [0])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(action)

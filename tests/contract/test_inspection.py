"""Records, the cluster state, resampled futures and `lookahead`, in every environment."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import stats

import cloudenvs
from cloudenvs.policies.registry import get_paper_policy
from helpers.rollouts import get_state, run_episode

QUICK_LOOKAHEAD = {"rollouts": 4, "horizon": 4, "width": 3, "margin": 0}


def test_a_record_has_evaluates_metrics_and_ordered_tables(env_id, env_case, name):
    record = cloudenvs.record_episode(env_id, get_paper_policy(name), seed=2, **env_case.SMALL)
    table = cloudenvs.evaluate(env_id, [get_paper_policy(name)], 1, seed=2, **env_case.SMALL)
    assert record.metrics == table[list(record.metrics)].iloc[0].to_dict()
    assert {"job", "arrival_s", "start_s", "finish_s", "host"} <= set(record.jobs)
    assert record.timeline["time_s"].is_monotonic_increasing
    assert record.events["time_s"].is_monotonic_increasing
    assert (record.events["kind"] == "migration").sum() == record.metrics.get("migrations", 0)


def test_neither_the_cluster_state_nor_lookahead_depends_on_the_hidden_future(make, env_case, name):
    envs = [make().unwrapped, make().unwrapped]
    policies = [cloudenvs.make_policy("lookahead", env, **QUICK_LOOKAHEAD) for env in envs]
    base, deviation_count = cloudenvs.make_policy(get_paper_policy(name), envs[0]), 0
    for env in envs:
        env.reset(seed=0)
    change_s = env_case.perturb_future_state(get_state(envs[1]))
    while max(get_state(env).now_s for env in envs) < change_s:
        assert_equal(*(tuple(env.get_cluster_state()) for env in envs))
        action, other_action = (policy.select_action() for policy in policies)
        assert action == other_action
        deviation_count += action != base.select_action()
        for env in envs:
            env.step(action)
    assert deviation_count > 0


def test_the_cluster_state_is_a_read_only_copy(make):
    env = make().unwrapped
    observation, _ = env.reset(seed=0)
    cluster_state = env.get_cluster_state()
    saved = pickle.loads(pickle.dumps(tuple(cluster_state)))
    run_episode(env, lambda observation: int(observation["action_mask"].argmax()), observation=observation)
    assert_equal(tuple(cluster_state), saved)
    assert not any(value.flags.writeable for value in cluster_state if isinstance(value, np.ndarray))


@pytest.mark.parametrize("has_trace", [False, True])
def test_a_future_seed_keeps_the_present_and_selects_the_future(make, env_case, name, has_trace):
    env = make(trace=env_case.TRACE if has_trace else None).unwrapped
    policy = cloudenvs.make_policy(get_paper_policy(name), env)
    observation, _ = env.reset(seed=0)
    for _ in range(12):
        observation = env.step(policy(observation))[0]
    snapshot, cluster_state, costs = env.get_snapshot(), tuple(env.get_cluster_state()), []
    for future_seed in (None, 1, 2, 1):
        assert_equal(env.restore_snapshot(snapshot, future_seed=future_seed), observation)
        assert_equal(tuple(env.get_cluster_state()), cluster_state)
        episode = run_episode(env, policy, after_step=env_case.assert_conservation, observation=observation)
        costs.append(episode.metrics["cost"])
    assert len(set(costs)) == 3
    assert costs[1] == costs[3]


def test_costs_after_resampling_have_the_distribution_of_ordinary_episodes(env_id, env_case, make_vec, name):
    """Each environment is resampled once, at a step that is drawn before its episode starts."""
    num_envs, generator = 100, np.random.default_rng(0)
    ordinary = cloudenvs.evaluate(env_id, [get_paper_policy(name)], 2_000, seed=10**6, **env_case.SMALL)
    envs = make_vec(num_envs)
    policy, costs = cloudenvs.make_policy(get_paper_policy(name), envs), []
    for batch, resample_step in enumerate(generator.integers(ordinary["steps"].min(), size=8)):
        envs.reset(seed=batch * num_envs)
        returns, is_running, step = np.zeros(num_envs), np.ones(num_envs, bool), 0
        while is_running.any():
            if step == resample_step:
                envs.restore_snapshot(envs.get_snapshot(), future_seed=batch)
            _, rewards, terminated, _, _ = envs.step(policy.select_action())
            returns, is_running, step = returns + rewards * is_running, is_running & ~terminated, step + 1
        costs += (-returns).tolist()
    assert stats.ks_2samp(costs, ordinary["cost"]).pvalue > 0.01


def test_lookahead_beats_the_papers_policy(env_id, env_case, name):
    policy, config = cloudenvs.lookahead(rollouts=6, horizon=10, width=6), env_case.SMALL
    if name == "consolidation":  # failures dominate its small case, and six futures cannot average them out
        policy, config = cloudenvs.lookahead(), {"jobs": 150}
    table = cloudenvs.evaluate(env_id, {"base": get_paper_policy(name), "lookahead": policy}, 12, **config)
    costs = table.pivot(index="seed", columns="policy", values="cost")
    assert stats.ttest_rel(costs["lookahead"], costs["base"], alternative="less").pvalue < 0.025


def test_lookahead_runs_on_variants_and_survives_pickling(make, env_id, env_case):
    env, spec = (
        make(variants=[{"load": 0.3}, {"load": 0.6}]),
        cloudenvs.lookahead("random", **QUICK_LOOKAHEAD),
    )
    env, policy = pickle.loads(pickle.dumps((env, cloudenvs.make_policy(spec, env))))
    episode = run_episode(env, policy, observation=env.reset(seed=0, options={"variant": 1})[0])
    assert (
        episode.metrics["cost"]
        == cloudenvs.evaluate(env_id, [spec], 1, **env_case.SMALL | {"load": 0.6})["cost"][0]
    )

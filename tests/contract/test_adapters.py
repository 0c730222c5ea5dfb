"""The single, vector and SB3 adapters and the compiled rollout give the same episodes."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_equal

import cloudenvs
from cloudenvs.policies.registry import find_policy
from helpers.rollouts import get_row, run_episode, select_hashed_action


def select_batch_actions(observations):
    return np.array(
        [select_hashed_action(get_row(observations, env)) for env in range(len(observations["context"]))]
    )


class NativeSeeds(gym.Wrapper):
    """Starts each later episode from the seed that the native vector has chosen for it."""

    def __init__(self, env, native, index):
        super().__init__(env)
        self.native, self.index = native, index

    def reset(self, *, seed=None, options=None):
        native_seed = int(self.native.engine.states.get_column("seed")[self.index])
        return self.env.reset(seed=native_seed if seed is None else seed)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("threads", "settings"),
    [(1, {}), (2, {"observation": "flat"}), (1, {"observation": "flat", "max_episode_steps": 7})],
)
def test_the_vector_adapter_equals_gymnasiums_loop_over_single_environments(
    make, make_vec, mode, threads, settings
):
    native = make_vec(3, autoreset_mode=mode, threads=threads, **settings)
    factories = [lambda index=index: NativeSeeds(make(**settings), native, index) for index in range(3)]
    loop = gym.vector.SyncVectorEnv(factories, autoreset_mode=mode)
    result = native.reset(seed=5)
    assert_equal(result, loop.reset(seed=5))
    episode_counts, random = np.zeros(3), np.random.default_rng(0)
    while episode_counts.min() < 2:
        masks = (result[-1] if settings else result[0])["action_mask"]
        assert_equal(native.action_masks(), masks)
        actions = (masks * random.uniform(1, 2, masks.shape)).argmax(axis=1)
        result, expected = native.step(actions), loop.step(actions)
        for info in (result[-1], expected[-1]):
            info["final_obs"] = list(info.get("final_obs", []))
        assert_equal(result, expected)
        episode_counts += result[2] | result[3]


def test_unknown_reset_options_are_rejected(make, make_vec, env_id):
    with pytest.raises(cloudenvs.InputError, match="reset option 'load'"):
        make().reset(options={"load": 0.5})
    with pytest.raises(cloudenvs.InputError, match="Did you mean 'reset_mask'"):
        make_vec(2).reset(options={"resetmask": np.array([True, False])})
    with pytest.raises(cloudenvs.InputError, match="reset option 'load'"):
        cloudenvs.make_sb3_vec(env_id).set_options({"load": 0.5})


def test_a_reset_mask_leaves_the_others_running(make_vec):
    envs = make_vec(2)
    first, _ = envs.reset(seed=0)
    second = envs.step(select_batch_actions(first))[0]
    after, _ = envs.reset(seed=0, options={"reset_mask": np.array([True, False])})
    assert_equal(get_row(after, 0), get_row(first, 0))
    assert_equal(get_row(after, 1), get_row(second, 1))


def test_the_sb3_adapter_gives_the_single_adapters_episodes(make, env_id, env_case):
    env = make()
    envs = cloudenvs.make_sb3_vec(env_id, num_envs=2, **env_case.SMALL)
    episodes = [
        run_episode(env, select_hashed_action, seed=envs.seed(7)[0]),
        run_episode(env, select_hashed_action),
    ]
    observations = envs.reset()
    for episode in episodes:
        for expected, reward in zip(episode.observations, episode.rewards, strict=False):
            assert_equal(get_row(observations, 0), expected)
            assert_equal(envs.env_method("action_masks")[0], expected["action_mask"])
            observations, rewards, dones, infos = envs.step(select_batch_actions(observations))
            assert rewards[0] == np.float32(reward)
        assert dones[0]
        assert infos[0]["metrics"] == episode.metrics
        assert infos[0]["episode"]["r"] == pytest.approx(-episode.metrics["cost"])
        assert_equal(infos[0]["terminal_observation"], episode.observations[-1])


def test_every_policy_runs_the_same_episode_compiled_stepped_and_batched(env_id, env_case, make, make_vec):
    for name in [*cloudenvs.list_policies(env_id), "lookahead(rollouts=2, horizon=2, width=2)"]:
        required_config = find_policy(env_id, name).config
        table = cloudenvs.evaluate(env_id, [name], episodes=2, seed=3, **env_case.SMALL)
        env, envs = make(**required_config), make_vec(2, **required_config)
        policy, batch_policy = cloudenvs.make_policy(name, env), cloudenvs.make_policy(name, envs)
        episodes = [run_episode(env, policy, seed=seed) for seed in (3, 4)]
        assert table.drop(columns=["policy", "kind", "seed"]).to_dict("records") == [
            e.metrics for e in episodes
        ]
        assert table["invalid_actions"].sum() == 0, name
        observations, _ = envs.reset(seed=3)
        for action in episodes[1].actions:
            actions = batch_policy(observations)
            assert actions[1] == action, name
            observations = envs.step(actions)[0]


def test_threads_change_no_result(env_id, env_case):
    one, two = (cloudenvs.evaluate(env_id, ["random"], 20, threads=n, **env_case.SMALL) for n in (1, 2))
    assert one.equals(two)


def test_returned_arrays_are_the_callers_to_keep(make_vec):
    envs = make_vec(2)
    first = envs.step(select_batch_actions(envs.reset(seed=0)[0]))
    second = envs.step(select_batch_actions(first[0]))
    for earlier, later in zip(
        [*first[0].values(), *first[1:4]], [*second[0].values(), *second[1:4]], strict=True
    ):
        assert not np.shares_memory(earlier, later)

from importlib import import_module
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer

import cloudenvs
from cloudenvs import registry
from cloudenvs.errors import InputError
from cloudenvs_agents.sb3 import CandidatePolicy, make_ppo
from cloudenvs_agents.sb3.buffer import SemiMarkovRolloutBuffer

ID = "cloudenvs/Consolidation-v0"
SMALL = {"num_envs": 8, "n_steps": 32, "jobs": 20, "vms": 8}
consolidation_group = pytest.mark.xdist_group("consolidation")


@pytest.fixture(autouse=True, scope="module")
def single_torch_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def model():
    return make_ppo(ID, seed=3, **SMALL).learn(512)


def sample_observations(**config):
    envs = gym.make_vec(ID, 32, jobs=40, **config)
    policy = cloudenvs.make_policy("random", envs)
    envs.reset(seed=0)
    for _ in range(30):
        observations = envs.step(policy.select_action())[0]
    return observations


@pytest.mark.parametrize("name", ["provisioning", "consolidation"])
def test_ppo_improves_on_its_random_weights_and_beats_random(name):
    model = make_ppo(name, num_envs=64)
    policies = {"random": "random", "initial": model.policy.to_agent(name).to_policy()}
    policies["trained"] = model.learn(80_000).policy.to_agent(name).to_policy()
    costs = cloudenvs.evaluate(name, policies, episodes=10).groupby("policy")["cost"].mean()
    assert costs["trained"] < 0.9 * min(costs["random"], costs["initial"])


def test_each_environment_has_working_settings(name):
    model = make_ppo(name, num_envs=2, n_steps=16)
    before = model.policy.to_agent(name).tensors["from_row"]
    assert (model.learn(32).policy.to_agent(name).tensors["from_row"] != before).any()


@pytest.mark.xdist_group("extension")
def test_ppo_learns_in_a_users_environment(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/bin_packing")
    for table in (registry.ENVIRONMENTS, registry.REGISTERED_POLICIES, registry._loaders, gym.registry):
        for key in ("bin-packing", "cloudenvs/BinPacking-v0"):
            monkeypatch.setitem(table, key, None)
            del table[key]  # monkeypatch removes the registration afterwards
    env_id = cloudenvs.register_env(import_module("bin_packing").DEFINITION)
    model = make_ppo(env_id, num_envs=32)
    initial = model.policy.to_agent(env_id).to_policy()
    policies = {"random": "random", "initial": initial, "trained": model.learn(30_000)}
    costs = cloudenvs.evaluate(env_id, policies, episodes=10).groupby("policy")["cost"].mean()
    assert costs["trained"] < 0.8 * min(costs["random"], costs["initial"])


@consolidation_group
def test_a_saved_model_predicts_the_same_and_continues_to_learn(model, tmp_path):
    assert type(model) is MaskablePPO
    model.save(tmp_path / "model")
    loaded = MaskablePPO.load(tmp_path / "model", cloudenvs.make_sb3_vec(ID, 8, jobs=20, vms=8))
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)
    policies = {"saved": model, "loaded": loaded, "agent": model.policy.to_agent(ID).to_policy()}
    costs = cloudenvs.evaluate(ID, policies, 2, jobs=20, vms=8).pivot(index="seed", columns="policy")["cost"]
    assert costs["loaded"].tolist() == costs["saved"].tolist() == pytest.approx(costs["agent"].tolist())
    loaded.learn(256)
    assert not torch.equal(loaded.policy.scorer.weights["direct"], model.policy.scorer.weights["direct"])


@consolidation_group
def test_a_policy_file_round_trips_at_any_depth(tmp_path):
    policy = make_ppo(ID, net_arch={"pi": [8, 8, 4], "vf": [5]}, **SMALL).learn(256).policy
    policy.save(tmp_path / "policy")
    loaded = CandidatePolicy.load(tmp_path / "policy")
    torch.testing.assert_close(loaded.state_dict(), policy.state_dict(), rtol=0, atol=0)
    with pytest.raises(InputError, match="2 hidden layers, but this network has 3"):
        policy.to_agent(ID)


@consolidation_group
def test_weights_serve_another_number_of_candidates(model):
    larger = MaskablePPO(CandidatePolicy, cloudenvs.make_sb3_vec(ID, 2, vms=20), n_steps=32)
    larger.policy.load_state_dict(model.policy.state_dict())
    observations = sample_observations(vms=20)
    expected, _ = model.policy.to_agent(ID).predict(observations)
    for each in (model, larger):
        assert each.predict(observations, deterministic=True)[0].tolist() == expected.tolist()
    first = {key: values[0] for key, values in observations.items()}
    assert model.predict(first, deterministic=True)[0].tolist() == expected[0]
    costs = cloudenvs.evaluate(ID, {"trained": model, "larger": larger}, 2, vms=20, jobs=30)["cost"].tolist()
    assert costs[:2] == costs[2:]


@consolidation_group
@torch.no_grad()
def test_sampling_and_entropy_agree_with_the_sb3_distribution(model):
    policy, observations = model.policy, sample_observations(vms=8)
    masks = observations["action_mask"].copy()
    masks[masks.sum(axis=1) > 2, 0] = 0  # stricter than the observation's own
    batch, _ = policy.obs_to_tensor(observations)
    distribution = policy.get_distribution(batch, masks)
    distribution.apply_masking(masks)
    actions, values, log_probs = policy(batch, action_masks=masks)
    expected = (policy.predict_values(batch), distribution.log_prob(actions), distribution.entropy())
    torch.testing.assert_close((values, log_probs), expected[:2])
    torch.testing.assert_close(policy.evaluate_actions(batch, actions, torch.tensor(masks)), expected)

    torch.manual_seed(0)
    repeated = {key: tensor.repeat_interleave(2000, dim=0) for key, tensor in batch.items()}
    samples = policy(repeated, action_masks=masks.repeat(2000, axis=0))[0].view(-1, 2000)
    frequencies = torch.nn.functional.one_hot(samples, masks.shape[1]).float().mean(dim=1)
    torch.testing.assert_close(frequencies, distribution.distribution.probs, rtol=0, atol=0.05)
    assert not frequencies[masks == 0].any()


@consolidation_group
def test_without_discounting_the_buffer_gives_the_update_of_the_stock_one():
    options = SMALL | {"batch_size": 256, "learning_rate": 0.1, "gamma": 1.0, "gae_lambda": 1.0}
    weights = [
        make_ppo(ID, policy_kwargs={"optimizer_class": torch.optim.SGD}, **options, **buffer)
        .learn(256)
        .policy.state_dict()
        for buffer in ({}, {"rollout_buffer_class": MaskableDictRolloutBuffer})
    ]
    torch.testing.assert_close(*weights)


@consolidation_group
def test_steps_without_reward_are_not_discounted(model):
    buffer = SemiMarkovRolloutBuffer(5, model.observation_space, model.action_space, "cpu", 0.5, 0.8)
    buffer.rewards[:, 0], buffer.values[:, 0] = [-1, 0, -2, 0, -4], [1, 2, 3, 4, 5]
    buffer.episode_starts[3] = 1
    buffer.compute_returns_and_advantage(torch.tensor([10.0]), np.array([False]))
    # The TD errors are -1 + 0.8 * 2 - 1, 3 - 2, -2 - 3, 5 - 4 and -4 + 0.8 * 10 - 5.
    np.testing.assert_allclose(buffer.advantages[:, 0], [-0.4 + 0.4 * -4, -4, -5, 0, -1], atol=1e-6)


@consolidation_group
def test_the_seed_determines_the_model(model):
    same, other = (make_ppo(ID, seed, **SMALL).learn(512).policy.state_dict() for seed in (3, 4))
    torch.testing.assert_close(same, model.policy.state_dict(), rtol=0, atol=0)
    assert not torch.equal(same["scorer.weights.direct"], other["scorer.weights.direct"])


@consolidation_group
def test_arguments_reach_the_environment_and_the_algorithm(model):
    variants = [{"vms": 4}, {"vms": 12}]
    custom = make_ppo(
        ID,
        num_envs=4,
        jobs=20,
        variants=variants,
        reward_baseline=None,
        net_arch=[8, 4],
        gamma=0.9,
        n_steps=16,
    ).learn(64)
    assert (custom.n_envs, custom.gamma, custom.action_space.n) == (4, 0.9, 13)
    assert custom.policy.to_agent(ID).layer_widths == (8, 4)
    assert custom.env.engine.reward_baseline is None
    assert model.env.engine.reward_baseline.name == "best-fit"


@consolidation_group
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observation": "flat"}, "requires observation='dict'"),
        ({"net_arch": [8, 0]}, "width in net_arch"),
        ({"net_arch": 32}, "net_arch must be a list"),
        ({"net_arch": {"qf": [8]}}, "net_arch key 'qf'"),
        ({"seed": -1}, "seed"),
        ({"n_steps": 0}, "n_steps"),
        ({"lod": 0.5}, "lod"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        make_ppo(ID, **SMALL | arguments)

"""PPO in one file, in the style of CleanRL, with a network of its own. See --help for the settings."""

import argparse
from dataclasses import dataclass, fields

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import cloudenvs


@dataclass
class Settings:
    env_id: str = "cloudenvs/PoolBalancing-v0"
    reward_baseline: str = "thrifty"  # a policy of that environment
    total_steps: int = 130_000
    seed: int = 0
    num_envs: int = 128
    rollout_steps: int = 64
    epoch_count: int = 1
    minibatch_count: int = 8
    learning_rate: float = 0.01
    gamma: float = 0.995
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    entropy_weight: float = 0.003


class ActorCritic(nn.Module):
    """Scores every candidate with the same weights. The critic reads the mean of the valid embeddings."""

    def __init__(self, feature_count, context_size, width=32):
        super().__init__()
        self.embed_candidates = nn.Linear(feature_count, width)
        self.embed_context = nn.Linear(context_size, width)
        self.actor = nn.Linear(width, 1)
        self.critic = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, candidates, context, action_mask):
        hidden = (self.embed_candidates(candidates) + self.embed_context(context)[:, None]).relu()
        logits = self.actor(hidden).squeeze(2).masked_fill(action_mask == 0, -1e8)
        weights = action_mask / action_mask.sum(dim=1, keepdim=True)
        values = self.critic((weights[:, None] @ hidden.detach()).squeeze(1)).squeeze(1)
        return Categorical(logits=logits, validate_args=False), values


def convert_to_tensors(observations):
    return {key: torch.from_numpy(values) for key, values in observations.items()}


@torch.no_grad()
def collect_rollout(envs, network, observations, settings):
    """Return the flattened rollout with its advantages, and the observations to continue from."""
    steps = []
    for _ in range(settings.rollout_steps):
        step = convert_to_tensors(observations)
        distribution, step["value"] = network(**step)
        step["action"] = distribution.sample()
        step["log_prob"] = distribution.log_prob(step["action"])
        observations, rewards, terminated, _, _ = envs.step(step["action"].numpy())
        steps.append(step | convert_to_tensors({"reward": rewards.astype("float32"), "done": terminated}))

    advantage, next_value = 0.0, network(**convert_to_tensors(observations))[1]
    for step in reversed(steps):
        discount = settings.gamma * ~step["done"]
        error = step["reward"] + discount * next_value - step["value"]
        advantage = step["advantage"] = error + discount * settings.gae_lambda * advantage
        next_value = step["value"]
    return {key: torch.cat([step[key] for step in steps]) for key in steps[0]}, observations


def compute_loss(network, batch, settings):
    distribution, values = network(batch["candidates"], batch["context"], batch["action_mask"])
    advantages = (batch["advantage"] - batch["advantage"].mean()) / (batch["advantage"].std() + 1e-8)
    ratios = (distribution.log_prob(batch["action"]) - batch["log_prob"]).exp()
    clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
    policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
    value_loss = nn.functional.mse_loss(values, batch["value"] + batch["advantage"])
    return policy_loss + 0.5 * value_loss - settings.entropy_weight * distribution.entropy().mean()


def train_network(settings):
    torch.manual_seed(settings.seed)
    envs = gym.make_vec(
        settings.env_id,
        settings.num_envs,
        autoreset_mode="SameStep",  # every step is then a real transition
        reward_baseline=settings.reward_baseline,
    )
    network = ActorCritic(len(envs.candidate_features), len(envs.context_features))
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate)
    envs = gym.wrappers.vector.NormalizeReward(envs, settings.gamma)
    observations, _ = envs.reset(seed=2**62 + settings.seed * settings.num_envs)  # not evaluation seeds
    batch_size = settings.num_envs * settings.rollout_steps
    for _ in range(0, settings.total_steps, batch_size):
        rollout, observations = collect_rollout(envs, network, observations, settings)
        for _ in range(settings.epoch_count):
            for indices in torch.randperm(batch_size).chunk(settings.minibatch_count):
                optimizer.zero_grad()
                batch = {key: values[indices] for key, values in rollout.items()}
                compute_loss(network, batch, settings).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 0.5)
                optimizer.step()
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for field in fields(Settings):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=field.type, default=field.default)
    settings = Settings(**vars(parser.parse_args()))
    torch.set_num_threads(1)  # the network is too small to gain from more
    network = train_network(settings)

    @cloudenvs.batch_policy
    @torch.no_grad()
    def mine(observations):
        return network(**convert_to_tensors(observations))[0].mode.numpy()

    table = cloudenvs.evaluate(settings.env_id, [mine, "random", settings.reward_baseline], episodes=5)
    print(table.groupby("policy")["cost"].mean())

"""One-step policy gradient for a linear scorer, on the vector environment. Pass the number of steps."""

import sys

import gymnasium as gym
import torch

import cloudenvs

ID, NUM_ENVS = "cloudenvs/Provisioning-v0", 256
torch.manual_seed(0)
torch.set_num_threads(1)  # the network is too small to gain from more
envs = gym.make_vec(ID, num_envs=NUM_ENVS, autoreset_mode="SameStep")
scorer = torch.nn.Linear(len(envs.candidate_features), 1)
optimizer = torch.optim.Adam(scorer.parameters(), lr=0.02)


def compute_logits(observation):
    scores = scorer(torch.from_numpy(observation["candidates"])).squeeze(-1)
    return scores.masked_fill(torch.from_numpy(observation["action_mask"]) == 0, -torch.inf)


observation, _ = envs.reset(seed=1_000_000)
for _ in range((int(sys.argv[1]) if len(sys.argv) > 1 else 100_000) // NUM_ENVS):
    distribution = torch.distributions.Categorical(logits=compute_logits(observation))
    actions = distribution.sample()
    observation, rewards, *_ = envs.step(actions.numpy())
    advantages = torch.from_numpy((rewards - rewards.mean()) / (rewards.std() + 1e-8))
    optimizer.zero_grad()
    (-distribution.log_prob(actions) * advantages).mean().backward()
    optimizer.step()

policies = {"mine": lambda observation: int(compute_logits(observation).argmax()), "random": "random"}
print(cloudenvs.evaluate(ID, policies, episodes=5).groupby("policy")["cost"].mean())

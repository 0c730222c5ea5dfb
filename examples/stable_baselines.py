"""MaskablePPO from sb3-contrib, with the per-candidate policy. Pass the number of steps."""

import sys

import torch

import cloudenvs
from cloudenvs_agents.sb3 import make_ppo

ID = "cloudenvs/PoolBalancing-v0"
torch.set_num_threads(1)  # the network is too small to gain from more
model = make_ppo(ID, seed=0)
model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 130_000)

policies = {"mine": model, "random": "random", "thrifty": "thrifty"}
print(cloudenvs.evaluate(ID, policies, episodes=5).groupby("policy")["cost"].mean())

"""PPO from TorchRL, on the native vector environment. Pass the number of steps."""

import sys

import gymnasium as gym
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import cloudenvs
from cloudenvs_agents.network.pytorch import CandidateScorer

ID, NUM_ENVS, ROLLOUT_STEPS, MINIBATCH_SIZE = "cloudenvs/PoolBalancing-v0", 256, 48, 1024
REWARD_SCALE = 100.0  # brings the returns to the order of 1
torch.manual_seed(0)
torch.set_num_threads(1)  # the network is too small to gain from more

envs = gym.make_vec(ID, NUM_ENVS, autoreset_mode="SameStep", reward_baseline="thrifty")
env = GymWrapper(envs, categorical_action_encoding=True)
env.set_seed(2**31)  # far from the evaluation seeds
context_size = len(envs.context_features)
scorer = CandidateScorer(len(envs.candidate_features), context_size)
keys = ["candidates", "context", "action_mask"]


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scorer = scorer

    def forward(self, *tensors):
        return self.scorer(dict(zip(keys, tensors, strict=True)))


actor = ProbabilisticActor(
    TensorDictModule(Logits(), keys, ["logits"]),
    in_keys=["logits"],
    distribution_class=torch.distributions.Categorical,
    return_log_prob=True,
)
layers = torch.nn.Linear(context_size, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
critic = ValueOperator(torch.nn.Sequential(*layers), in_keys=["context"])
add_advantages = GAE(gamma=0.995, lmbda=0.95, value_network=critic, vectorized=False)
compute_losses = ClipPPOLoss(actor, critic, entropy_coeff=0.003, normalize_advantage=True)
optimizer = torch.optim.Adam(compute_losses.parameters(), lr=0.01)

batch_size = NUM_ENVS * ROLLOUT_STEPS
step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
collector = Collector(
    env,
    actor,
    frames_per_batch=batch_size,
    total_frames=step_count + -step_count % batch_size,
    auto_register_policy_transforms=False,
)
for rollout in collector:
    rollout["next", "reward"] *= REWARD_SCALE
    with torch.no_grad():
        samples = add_advantages(rollout).exclude("next").reshape(-1)
    for indices in torch.randperm(batch_size).split(MINIBATCH_SIZE):
        losses = compute_losses(samples[indices])
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
        optimizer.step()
collector.shutdown()

policies = {"mine": scorer.to_agent(ID).to_policy(), "random": "random", "thrifty": "thrifty"}
print(cloudenvs.evaluate(ID, policies, episodes=5).groupby("policy")["cost"].mean())

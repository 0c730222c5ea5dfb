"""PPO from skrl, on flat observations. Pass the number of steps."""

import sys

import gymnasium as gym
import torch
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import CategoricalMixin, DeterministicMixin, Model
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed

import cloudenvs

ID, NUM_ENVS, ROLLOUT_STEPS = "cloudenvs/Provisioning-v0", 128, 32
set_seed(0)
torch.set_num_threads(1)  # the network is too small to gain from more
envs = gym.make_vec(ID, NUM_ENVS, observation="flat", autoreset_mode="SameStep", reward_baseline="size-aware")
feature_count, context_size = len(envs.candidate_features), len(envs.context_features)
env = wrap_env(envs, verbose=False)
spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": "cpu"}


def build_mlp(input_size):
    return torch.nn.Sequential(torch.nn.Linear(input_size, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))


class Policy(CategoricalMixin, Model):
    """Scores every candidate with the same weights. In provisioning, every action is valid."""

    def __init__(self):
        Model.__init__(self, **spaces)
        CategoricalMixin.__init__(self)
        self.scorer = build_mlp(feature_count)

    def compute(self, inputs, role=""):
        # A flat observation is the candidates' rows, then the context.
        candidates = inputs["observations"][:, :-context_size].unflatten(1, (-1, feature_count))
        return self.scorer(candidates).squeeze(2), {}


class Value(DeterministicMixin, Model):
    def __init__(self):
        Model.__init__(self, **spaces)
        DeterministicMixin.__init__(self)
        self.critic = build_mlp(context_size)

    def compute(self, inputs, role=""):
        return self.critic(inputs["observations"][:, -context_size:]), {}


policy = Policy()
settings = {
    "rollouts": ROLLOUT_STEPS,
    "learning_epochs": 2,
    "mini_batches": 4,
    "learning_rate": 0.005,
    "discount_factor": 0.9,
    "experiment": {"write_interval": 0, "checkpoint_interval": 0},
}
memory = RandomMemory(memory_size=ROLLOUT_STEPS, num_envs=NUM_ENVS, device="cpu")
agent = PPO(models={"policy": policy, "value": Value()}, memory=memory, cfg=settings, **spaces)
step_count = (int(sys.argv[1]) if len(sys.argv) > 1 else 60_000) // NUM_ENVS
trainer_settings = {"timesteps": step_count, "headless": True, "close_environment_at_exit": False}
SequentialTrainer(env=env, agents=agent, cfg=trainer_settings).train()


@cloudenvs.batch_policy
def mine(observations):
    return policy.compute({"observations": torch.from_numpy(observations)})[0].argmax(dim=1).numpy()


table = cloudenvs.evaluate(ID, [mine, "random", "size-aware"], episodes=5, observation="flat")
print(table.groupby("policy")["cost"].mean())

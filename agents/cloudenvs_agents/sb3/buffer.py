"""A rollout buffer for episodes in which some actions take no simulated time."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer


class SemiMarkovRolloutBuffer(MaskableDictRolloutBuffer):
    """Applies `gamma` and `gae_lambda` only on steps with a nonzero reward.

    Cost accrues with simulated time, so a step without reward is one part of a larger decision. Discounting
    it would reward the agent for adding such steps, since they postpone every later cost.
    """

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: NDArray[Any]) -> None:
        """Compute the GAE. `last_values` and `dones` describe the state after the last step."""
        has_reward = self.rewards != 0
        is_continuing = 1 - np.vstack([self.episode_starts[1:], dones])
        discounts = np.where(has_reward, self.gamma, 1.0) * is_continuing
        decays = np.where(has_reward, self.gae_lambda, 1.0) * discounts
        next_values = np.vstack([self.values[1:], last_values.cpu().numpy().ravel()])
        errors, advantage = self.rewards + discounts * next_values - self.values, 0.0
        for step in reversed(range(self.buffer_size)):
            advantage = self.advantages[step] = errors[step] + decays[step] * advantage
        self.returns = self.advantages + self.values

    # The base class copies every observation twice more than it has to.
    @staticmethod
    def swap_and_flatten(arr: NDArray[Any]) -> NDArray[Any]:
        """Return a view of `arr` with its step and environment axes merged. Minibatches are shuffled."""
        return arr.reshape(-1, *(arr.shape[2:] or (1,)))

    def to_torch(self, array: NDArray[Any], copy: bool = False) -> torch.Tensor:
        """Return `array` as a tensor. A minibatch is a copy already."""
        return super().to_torch(array, copy)

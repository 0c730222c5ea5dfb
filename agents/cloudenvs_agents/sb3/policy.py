"""The candidate scorer as a policy for MaskablePPO."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.network.pytorch import (
    MASKED_SCORE,
    CandidateScorer,
    NormalizedInputs,
    validate_layer_widths,
)

DEFAULT_NET_ARCH = {"pi": (32, 16), "vf": (64, 64)}
INVERSE_TEMPERATURE = 4.0  # logits per unit of score, so that small weights can give confident choices


class CandidatePolicy(MaskableMultiInputActorCriticPolicy):
    """A `CandidateScorer` as the actor, and an MLP on its pooled inputs as the critic.

    No weight depends on the number of candidates, so `predict` and `load_state_dict` work at any size.

    Args:
        observation_space: The dict observation space of an environment.
        action_space: Its action space.
        lr_schedule: The learning rate as a function of the remaining progress. MaskablePPO passes it.
        net_arch: The hidden layer widths of both networks, or `{"pi": [...], "vf": [...]}`. The default is
            [32, 16] for the actor and [64, 64] for the critic.
        activation_fn: The critic's activation. The actor's is ReLU.
        **options: `optimizer_class` and `optimizer_kwargs`, as for any SB3 policy.

    Attributes:
        scorer: The actor.
        inverse_temperature: The logits are the actor's scores times this.
        value_scale: The values are the critic's outputs times this.
    """

    accepts_any_action_count = True  # tells `evaluate` not to require the training size
    inverse_temperature: Tensor
    value_scale: Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        net_arch: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        **options: Any,
    ) -> None:
        if not isinstance(observation_space, spaces.Dict) or "candidates" not in observation_space.spaces:
            raise InputError(f"CandidatePolicy requires observation='dict', not {observation_space!s:.80}.")
        widths = _resolve_net_arch(net_arch)
        super().__init__(observation_space, action_space, lr_schedule, widths, activation_fn, **options)

    def _build(self, lr_schedule: Schedule) -> None:
        space: Any = self.observation_space
        widths: Any = self.net_arch
        feature_count, context_size = space["candidates"].shape[1], space["context"].shape[0]
        self.scorer = CandidateScorer(feature_count, context_size, widths["pi"])
        sizes = pairwise([2 * feature_count + context_size + 1, *widths["vf"]])
        layers = [layer for size in sizes for layer in (nn.Linear(*size), self.activation_fn())]
        self.critic = nn.Sequential(*layers, nn.Linear(widths["vf"][-1], 1))
        self.register_buffer("inverse_temperature", torch.tensor(INVERSE_TEMPERATURE))
        self.register_buffer("value_scale", torch.tensor(1.0))
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def to_agent(self, env_id: str) -> Agent:
        """Return a copy of the actor as an `Agent`, which runs compiled and without PyTorch.

        Args:
            env_id: The environment that it was trained on.
        """
        return self.scorer.to_agent(env_id)

    def _compute_logits(self, inputs: NormalizedInputs, action_masks: Any) -> Tensor:
        """Apply `action_masks` on top of the observation's own, since a wrapper may mask more actions."""
        logits = self.inverse_temperature * self.scorer.score_inputs(inputs)
        if action_masks is None:
            return logits
        is_masked = torch.as_tensor(action_masks, device=logits.device).reshape(logits.shape) == 0
        return logits.masked_fill(is_masked, MASKED_SCORE)

    def _compute_values(self, inputs: NormalizedInputs) -> Tensor:
        valid_fraction = inputs.valid.float().mean(dim=1, keepdim=True)
        return self.value_scale * self.critic(torch.cat([inputs.pooled, valid_fraction], dim=1))

    # `forward` and `evaluate_actions` bypass SB3's distribution, which normalizes the logits twice.
    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the actions for the batch `obs`, its values, and the actions' log probabilities."""
        inputs = self.scorer.normalize_inputs(obs)
        logits = self._compute_logits(inputs, action_masks)
        if deterministic:
            actions = logits.argmax(dim=1, keepdim=True)
        else:
            cumulative = logits.softmax(dim=1).cumsum(dim=1)
            totals = cumulative[:, -1:]
            # A threshold in (0, total] never selects an action of probability 0.
            actions = torch.searchsorted(cumulative, (1 - torch.rand_like(totals)) * totals)
        log_probs = logits.log_softmax(dim=1).gather(1, actions)
        return actions.ravel(), self._compute_values(inputs), log_probs.ravel()

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the values of the batch `obs`, the log probabilities of `actions`, and the entropies."""
        inputs = self.scorer.normalize_inputs(obs)
        logits = self._compute_logits(inputs, action_masks)
        log_probs = logits.log_softmax(dim=1)
        entropies = -(logits.softmax(dim=1) * log_probs).sum(dim=1)
        return self._compute_values(inputs), log_probs.gather(1, actions.view(-1, 1)).ravel(), entropies

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableCategoricalDistribution:
        """Return the distribution over the valid actions of the batch `obs`."""
        logits = self._compute_logits(self.scorer.normalize_inputs(obs), action_masks)
        return MaskableCategoricalDistribution(logits.shape[1]).proba_distribution(logits)

    def predict_values(self, obs: Any) -> Tensor:
        """Return the values of the batch `obs`."""
        return self._compute_values(self.scorer.normalize_inputs(obs))

    def obs_to_tensor(self, observation: Any) -> tuple[dict[str, Tensor], bool]:
        """Return `observation`, of any number of candidates, as a batch, and whether it was one already."""
        space: Any = self.observation_space
        if not isinstance(observation, Mapping) or set(observation) != set(space.spaces):
            raise InputError(f"The observation must be a dict of {', '.join(space)}.")
        tensors = {key: torch.tensor(np.asarray(observation[key]), device=self.device) for key in space}
        for key in ("candidates", "context"):
            if tensors[key].shape[-1:] != space[key].shape[-1:]:
                raise InputError(
                    f"observation[{key!r}] has shape {tuple(tensors[key].shape)}; "
                    f"expected {space[key].shape[-1]} features."
                )
        is_batch = tensors["context"].ndim > 1
        return {key: values if is_batch else values[None] for key, values in tensors.items()}, is_batch


def _resolve_net_arch(net_arch: Sequence[int] | Mapping[str, Sequence[int]] | None) -> dict[str, list[int]]:
    if net_arch is not None and not isinstance(net_arch, Mapping):
        net_arch = dict.fromkeys(DEFAULT_NET_ARCH, net_arch)
    widths = {**DEFAULT_NET_ARCH, **(net_arch or {})}
    for key in widths.keys() - DEFAULT_NET_ARCH.keys():
        raise make_unknown_choice_error("net_arch key", key, DEFAULT_NET_ARCH)
    return {key: validate_layer_widths("net_arch", values) for key, values in widths.items()}

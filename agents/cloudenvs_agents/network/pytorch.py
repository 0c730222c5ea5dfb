"""The network of `compiled.py` in PyTorch, for gradient training. Only valid rows are ever computed."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from cloudenvs.errors import InputError
from cloudenvs.registry import get_environment_name
from cloudenvs.validation import validate_int_range
from cloudenvs_agents.agent import Agent

MASKED_SCORE = -1e8  # a finite score, so that entropies and gradients stay finite
MAX_WIDTH = 16_384


class NormalizedInputs(NamedTuple):
    """A batch of normalized observations. It does not depend on the trained weights, so it can be reused."""

    rows: Tensor  # the valid rows of all observations, concatenated
    batch_indices: Tensor  # the observation that each row belongs to
    flat_indices: Tensor  # the index of each row in `valid.ravel()`
    pooled: Tensor  # per observation: its rows' mean, their maximum, and its context
    valid: Tensor  # the action masks


def validate_layer_widths(name: str, widths: Sequence[int]) -> list[int]:
    """Return `widths` as a list, or raise an `InputError` that calls them `name`."""
    if not isinstance(widths, list | tuple) or not widths:
        raise InputError(f"{name} must be a list of layer widths, such as [32, 16], not {widths!r:.80}.")
    return [validate_int_range(f"A width in {name}", width, 1, MAX_WIDTH) for width in widths]


class CandidateScorer(nn.Module):
    """Scores each valid candidate with shared weights, so it takes any number of candidates in any order.

    A candidate's inputs are its features, their mean and maximum over the valid candidates, and the context.

    Args:
        feature_count: The number of columns of the observation's `candidates`.
        context_size: The length of the observation's `context`.
        layer_widths: The width of each hidden layer. `to_agent` requires two layers.
    """

    def __init__(self, feature_count: int, context_size: int, layer_widths: Sequence[int] = (32, 16)) -> None:
        super().__init__()
        widths = validate_layer_widths("layer_widths", layer_widths)
        for kind, size in (("candidate", feature_count), ("context", context_size)):
            self.register_buffer(f"{kind}_shift", torch.zeros(size))
            self.register_buffer(f"{kind}_scale", torch.ones(size))
        weights = {
            "from_row": torch.randn(feature_count, widths[0]) / feature_count**0.5,
            "from_mean": torch.zeros(feature_count, widths[0]),
            "from_max": torch.zeros(feature_count, widths[0]),
            "from_context": torch.randn(context_size, widths[0]) / context_size**0.5,
            "first_bias": torch.zeros(widths[0]),
            "output": torch.randn(widths[-1]) / widths[0],
            "direct": torch.zeros(feature_count),
        }
        self._later_layers = ["second", *(f"layer_{index}" for index in range(3, len(widths) + 1))][
            : len(widths) - 1
        ]
        for name, (fan_in, fan_out) in zip(self._later_layers, pairwise(widths), strict=True):
            weights[f"{name}_weights"] = torch.randn(fan_in, fan_out) / fan_in**0.5
            weights[f"{name}_bias"] = torch.zeros(fan_out)
        self.weights = nn.ParameterDict(sorted(weights.items()))  # checkpoints index them in this order

    def _get_tensors(self) -> dict[str, Tensor]:
        """Return the live buffers and weights, by their names in an `Agent`."""
        return {name.removeprefix("weights."): values for name, values in self.state_dict().items()}

    @classmethod
    def from_agent(cls, agent: Agent) -> Self:
        """Return a trainable copy of an agent.

        Args:
            agent: The source of the weights and of the normalization.
        """
        tensors = agent.tensors
        scorer = cls(len(tensors["from_row"]), len(tensors["from_context"]), tensors["second_weights"].shape)
        for name, values in scorer._get_tensors().items():
            values.copy_(torch.tensor(tensors[name]))
        return scorer

    def to_agent(self, env_id: str) -> Agent:
        """Return a copy of the weights as an `Agent`, which runs compiled and without PyTorch.

        Args:
            env_id: The environment that the weights were trained on.

        Raises:
            InputError: If the network does not have two hidden layers, or has other features.
        """
        if (layer_count := 1 + len(self._later_layers)) != 2:
            raise InputError(f"An Agent has 2 hidden layers, but this network has {layer_count}.")
        tensors = {name: values.cpu().numpy().copy() for name, values in self._get_tensors().items()}
        return Agent(get_environment_name(env_id), tensors)

    def fit_normalization(self, observations: Mapping[str, Any]) -> None:
        """Standardize the inputs by their mean and standard deviation in a sample. Call it before training.

        Args:
            observations: A batch of dict observations, as arrays or tensors.
        """
        candidates, context, masks = self._convert_observations(observations)
        for kind, values in (("candidate", candidates[masks]), ("context", context.flatten(0, -2))):
            std = values.std(dim=0, correction=0)
            is_flag = ((values == 0) | (values == 1)).all(dim=0)  # a rare flag would get a huge scale
            self.get_buffer(f"{kind}_shift").copy_(values.mean(dim=0))
            self.get_buffer(f"{kind}_scale").copy_(torch.where(is_flag | (std < 1e-6), 2.0, 1 / std))

    @torch.no_grad()
    def add_flag_bonus(self, feature_index: int, bonus: float) -> None:
        """Raise the score of the candidates that have a flag, such as the no-op's `is_pass`.

        Args:
            feature_index: The column of a feature that is 0 or 1.
            bonus: How much more than before a candidate with 1 outscores a candidate with 0.
        """
        direct = self.weights["direct"]
        unset, is_set = self._normalize_features("candidate", direct.new_tensor([[0.0], [1.0]]))[
            :, feature_index
        ]
        direct[feature_index] += bonus / (is_set - unset)

    def _convert_observations(self, observations: Mapping[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
        direct = self.weights["direct"]
        return (
            torch.as_tensor(observations["candidates"], dtype=direct.dtype, device=direct.device),
            torch.as_tensor(observations["context"], dtype=direct.dtype, device=direct.device),
            torch.as_tensor(observations["action_mask"], device=direct.device).bool(),
        )

    def _normalize_features(self, kind: str, values: Tensor) -> Tensor:
        centered = (values - getattr(self, f"{kind}_shift")).mul_(getattr(self, f"{kind}_scale"))
        return centered / centered.abs().mul_(0.25).add_(1.0)

    def normalize_inputs(self, observations: Mapping[str, Any]) -> NormalizedInputs:
        """Normalize and pool observations, for `score_inputs` or for a critic.

        Args:
            observations: A dict observation or a batch of them, as arrays or tensors.
        """
        candidates, context, valid = self._convert_observations(observations)
        flat_indices, action_count = valid.ravel().nonzero().ravel(), valid.shape[-1]
        rows = self._normalize_features("candidate", candidates.flatten(0, -2).index_select(0, flat_indices))
        batch_indices = flat_indices.div(action_count, rounding_mode="trunc")
        counts = valid.reshape(-1, action_count).sum(dim=1)
        pools = [torch.segment_reduce(rows, pool, lengths=counts) for pool in ("mean", "max")]
        context = self._normalize_features("context", context.reshape(len(counts), -1))
        return NormalizedInputs(rows, batch_indices, flat_indices, torch.cat([*pools, context], dim=1), valid)

    def score_inputs(self, inputs: NormalizedInputs) -> Tensor:
        """Return the scores, in the shape of the action masks.

        Args:
            inputs: From `normalize_inputs`.
        """
        weights = self.weights
        from_pooled = torch.cat([weights["from_mean"], weights["from_max"], weights["from_context"]])
        shared = torch.addmm(weights["first_bias"], inputs.pooled, from_pooled)
        hidden = shared.index_select(0, inputs.batch_indices).addmm_(inputs.rows, weights["from_row"]).relu_()
        for name in self._later_layers:
            hidden = torch.addmm(weights[f"{name}_bias"], hidden, weights[f"{name}_weights"]).relu_()
        scores = hidden @ weights["output"] + inputs.rows @ weights["direct"]
        padded = scores.new_full((inputs.valid.numel(),), MASKED_SCORE)
        return padded.scatter_(0, inputs.flat_indices, scores).view(inputs.valid.shape)

    def forward(self, observations: Mapping[str, Any]) -> Tensor:
        """Return a score per action, to use as its logit. A masked action scores -1e8.

        Args:
            observations: A dict observation or a batch of them, as arrays or tensors.
        """
        return self.score_inputs(self.normalize_inputs(observations))

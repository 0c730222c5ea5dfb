"""A trained network, and its file format."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cloudenvs.errors import InputError
from cloudenvs.jit import Float32Array, Int64Array
from cloudenvs.policies.registry import PolicySpec
from cloudenvs.registry import load_definition
from cloudenvs.traces.provenance import SeenTrace
from cloudenvs_agents.network.compiled import DEFAULT_LAYER_WIDTHS, get_tensor_shapes
from cloudenvs_agents.network.prediction import ObservationScorer
from cloudenvs_agents.storage import load_arrays, save_arrays

AGENT_FILE, FORMAT, VERSION = "agent.safetensors", "cloudenvs agent", 1


@dataclass(frozen=True, eq=False)
class Agent:
    """The weights of a candidate-scoring network for one environment.

    Args:
        environment: The environment's short name.
        tensors: The float32 weights, by the names of `network.compiled.get_tensor_shapes`.
        training: How the agent was trained: the algorithm, its settings, the config, the seed and so on.

    Raises:
        InputError: If a tensor is missing, has the wrong shape, or is not finite.
    """

    environment: str
    tensors: Mapping[str, Float32Array]
    training: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        expected = get_tensor_shapes(load_definition(self.environment), self.layer_widths)
        shapes = {name: values.shape for name, values in self.tensors.items()}
        for name in expected | shapes:
            if shapes.get(name) != expected.get(name):
                raise InputError(
                    f"Tensor {name!r} has shape {shapes.get(name)}; "
                    f"expected {expected.get(name)} for environment {self.environment!r}."
                )
            if not np.isfinite(self.tensors[name]).all():
                raise InputError(f"Tensor {name!r} has values that are not finite.")

    @property
    def layer_widths(self) -> tuple[int, ...]:
        """The widths of the two hidden layers."""
        biases = zip(("first_bias", "second_bias"), DEFAULT_LAYER_WIDTHS, strict=True)
        return tuple(self.tensors[name].size if name in self.tensors else width for name, width in biases)

    @property
    def is_trained(self) -> bool:
        """Whether its weights have had an update."""
        return bool(self.tensors["direct"].any())  # initialized to zero

    @property
    def seen_traces(self) -> tuple[SeenTrace, ...]:
        """The trace rows that it, or its warm start, was trained or validated on."""
        if "traces" in self.training:
            return tuple(map(SeenTrace.from_json, self.training["traces"]))
        return (SeenTrace(self.training["trace"], None),) if self.training.get("trace") else ()

    def to_policy(self, label: str = "agent") -> PolicySpec:
        """Return the compiled policy that `evaluate` and `make_policy` take.

        Args:
            label: Its name in tables.
        """
        return PolicySpec(
            "cloudenvs_agents.network.compiled:Scorer",
            "A trained candidate scorer",
            "learned",
            constants=self.tensors,
            label=label,
            environment=self.environment,
            seen_traces=self.seen_traces,
        )

    @classmethod
    def from_policy(cls, environment: str, spec: PolicySpec) -> Self:
        """Return the agent whose weights the learned policy `spec` of `environment` holds."""
        return cls(environment, spec.load_constants())

    @cached_property
    def _scorer(self) -> ObservationScorer:
        return ObservationScorer(self.tensors)

    def predict(
        self,
        observation: Mapping[str, ArrayLike] | ArrayLike,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Int64Array, None]:
        """Return `(actions, None)` as an SB3 model does. This needs no environment and no PyTorch.

        Args:
            observation: A dict or flat observation with any number of candidates, or a batch of them.
            state: Ignored: the network is not recurrent.
            episode_start: Ignored.
            deterministic: Ignored: the valid action of highest score is always selected.
            action_masks: Which actions are valid. The default is the observation's `action_mask`, or else
                the candidates with a nonzero feature.

        Returns:
            An action per observation, as a 0-d array for a single one, and None.

        Raises:
            InputError: If `observation` does not have this agent's features, or is not finite.
        """
        return self._scorer.select_actions(observation, action_masks), None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent atomically, as a safetensors file.

        Args:
            path: The file to create or replace.
        """
        header = {"environment": self.environment, "training": self.training}
        save_arrays(Path(path), FORMAT, VERSION, self.tensors, header | _get_feature_names(self.environment))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read an agent file. This runs no code from the file.

        Args:
            path: The file.

        Raises:
            InputError: If the file is missing or corrupt, or was saved for other features.
        """
        tensors, header = load_arrays(Path(path), FORMAT, VERSION)
        for key, names in _get_feature_names(header.get("environment", "")).items():
            if header.get(key) != names:
                raise InputError(f"{path} was saved for the {key} {header.get(key)}; expected {names}.")
        return cls(header["environment"], tensors, header.get("training", {}))


def _get_feature_names(environment: str) -> dict[str, list[str]]:
    definition = load_definition(environment)
    return {
        "candidate features": list(definition.candidate_descriptions),
        "context features": list(definition.context_descriptions),
    }


def load_policy(path: str | os.PathLike[str]) -> PolicySpec:
    """Load the agent file at `path`, or the best agent of the training directory at `path`, as a policy."""
    return Agent.load(Path(path, AGENT_FILE) if Path(path).is_dir() else path).to_policy(str(path))

"""The trained weights of an agent as one vector, which is what optimizers update."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cloudenvs.jit import Float32Array, Float64Array, Int64Array, State
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.network.compiled import TRAINED_TENSORS

_HIDDEN_LAYERS = (
    ("from_row", "from_mean", "from_max", "from_context", "first_bias"),
    ("second_weights", "second_bias"),
)


class WeightSpace:
    """The trained tensors of the agent `initial`, concatenated."""

    def __init__(self, initial: Agent) -> None:
        tensors = [initial.tensors[name].ravel() for name in TRAINED_TENSORS]
        self.initial, self.initial_vector = initial, np.concatenate(tensors).astype(float)
        stops = np.cumsum([len(values) for values in tensors]).tolist()
        self.slices = dict(
            zip(TRAINED_TENSORS, map(slice, [0, *stops[:-1]], stops, strict=True), strict=True)
        )

    def create_agent(self, vector: Float64Array) -> Agent:
        """Return the agent whose trained weights are `vector`."""
        tensors = dict(self.initial.tensors)
        for name, indices in self.slices.items():
            tensors[name] = vector[indices].reshape(tensors[name].shape).astype(np.float32)
        return replace(self.initial, tensors=tensors)

    def list_layer_indices(self) -> list[Int64Array]:
        """Return each layer's weights as a matrix of indices into the vector. A bias is one more row."""
        indices = {
            name: np.arange(bounds.start, bounds.stop).reshape(-1, self.initial.tensors[name].shape[-1])
            for name, bounds in self.slices.items()
        }
        hidden_layers = [np.vstack([indices[name] for name in names]) for names in _HIDDEN_LAYERS]
        return [*hidden_layers, np.hstack([indices["output"], indices["direct"]])]

    def get_views(self, state: State) -> list[Float32Array]:
        """Return a view of each trained tensor in the compiled `state`, without its padding."""
        return [getattr(state, name)[*map(slice, self.initial.tensors[name].shape)] for name in self.slices]

    def create_writer(self, rule: State) -> Callable[[Float64Array], None]:
        """Return a function that writes a vector of weights into the allocated `rule`."""
        targets = list(zip(self.get_views(rule), self.slices.values(), strict=True))

        def write_vector(vector: Float64Array) -> None:
            for target, indices in targets:
                target[...] = vector[indices].reshape(target.shape)

        return write_vector

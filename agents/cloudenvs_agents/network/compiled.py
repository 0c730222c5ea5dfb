"""The forward pass of the candidate scorer, compiled. `pytorch.py` is the same network in PyTorch.

    x      = softsign((row - candidate_shift) * candidate_scale)    for each valid row
    c      = softsign((context - context_shift) * context_scale)    softsign(z) = z / (1 + |z| / 4)
    first  = relu(x @ from_row + mean(x) @ from_mean + max(x) @ from_max + c @ from_context + first_bias)
    second = relu(first @ second_weights + second_bias)
    score  = second @ output + x @ direct                           the highest is selected

The weights are shared by all rows, so one scorer serves any number of candidates in any order. Widths are
padded with zeros to whole SIMD tiles, so one compiled function serves every network size.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from cloudenvs.engine.definition import EnvDefinition, ObservableState
from cloudenvs.engine.rule import Rule
from cloudenvs.errors import InputError
from cloudenvs.jit import (
    Float32Array,
    Int8Array,
    Int64Array,
    array_field,
    assume_noalias,
    inline_kernel,
    select_branchless,
    shared_field,
    store_tuple,
)
from cloudenvs.jit.extensions.simd import make_vector_load, maximum, reduce_sum, store_vector
from cloudenvs.validation import validate_int_range

DEFAULT_LAYER_WIDTHS, MAX_LAYER_WIDTH = (32, 16), 1024
TILE, WIDE_TILE = 16, 32  # floats per SIMD vector; the first layer uses the wide one
MEAN, MAX, CONTEXT = range(3)  # the rows of `Scorer.pooled`
load_tile, load_wide_tile = make_vector_load(TILE), make_vector_load(WIDE_TILE)

_AXES = {
    "candidate_shift": ("candidate_width",),
    "candidate_scale": ("candidate_width",),
    "context_shift": ("context_width",),
    "context_scale": ("context_width",),
    "from_row": ("candidate_features", "first_width"),
    "from_mean": ("candidate_features", "first_width"),
    "from_max": ("candidate_features", "first_width"),
    "from_context": ("context_features", "first_width"),
    "first_bias": ("first_width",),
    "second_weights": ("first_width", "second_width"),
    "second_bias": ("second_width",),
    "output": ("second_width",),
    "direct": ("candidate_width",),
}
TRAINED_TENSORS = tuple(name for name in _AXES if not name.endswith(("_shift", "_scale")))


def get_tensor_shapes(
    definition: EnvDefinition, layer_widths: Sequence[int] = DEFAULT_LAYER_WIDTHS
) -> dict[str, tuple[int, ...]]:
    """Return each tensor's shape for the environment `definition`, with hidden layers of `layer_widths`."""
    if not isinstance(layer_widths, Sequence) or len(layer_widths) != 2:
        raise InputError(f"layer_widths must be two integers, such as (32, 16), not {layer_widths!r:.80}.")
    first, second = (validate_int_range("A layer width", each, 1, MAX_LAYER_WIDTH) for each in layer_widths)
    sizes = {"first_width": first, "second_width": second}
    sizes["candidate_features"] = sizes["candidate_width"] = len(definition.candidate_descriptions)
    sizes["context_features"] = sizes["context_width"] = len(definition.context_descriptions)
    return {name: tuple(sizes[axis] for axis in axes) for name, axes in _AXES.items()}


def compute_padded_sizes(tensors: Mapping[str, Float32Array]) -> dict[str, int]:
    """Return the length of each axis of `tensors` in a `Scorer`."""
    feature_count, context_size = len(tensors["from_row"]), len(tensors["from_context"])
    first_width, second_width = tensors["second_weights"].shape
    input_width = max(feature_count, context_size)
    return {
        "candidate_features": feature_count,
        "context_features": context_size,
        "candidate_width": input_width + -input_width % TILE,
        "context_width": input_width + -input_width % TILE,
        "first_width": first_width + -first_width % WIDE_TILE,
        "second_width": second_width + -second_width % TILE,
    }


@inline_kernel
def _normalize_tile(values: Float32Array, shift: Float32Array, scale: Float32Array, start: int) -> Any:
    centered = (load_tile(values[start:]) - load_tile(shift[start:])) * load_tile(scale[start:])
    return centered / (maximum(centered, centered * -1.0) * 0.25 + 1.0)


@inline_kernel
def _add_product(sums: Any, values: Float32Array, weights: Float32Array, start: int) -> Any:
    """Return `sums` plus the wide tile of `values @ weights` that begins at column `start`."""
    for feature in range(len(weights)):
        sums = sums + load_wide_tile(weights[feature][start:]) * values[feature]
    return sums


class Scorer(Rule):
    """Selects the valid action with the highest score. Its constants are the tensors of an agent."""

    allows_negative_indices: ClassVar[bool] = False

    candidate_shift: Float32Array = shared_field(1)
    candidate_scale: Float32Array = shared_field(1)
    context_shift: Float32Array = shared_field(1)
    context_scale: Float32Array = shared_field(1)
    from_row: Float32Array = shared_field(2)
    from_mean: Float32Array = shared_field(2)
    from_max: Float32Array = shared_field(2)
    from_context: Float32Array = shared_field(2)
    first_bias: Float32Array = shared_field(1)
    second_weights: Float32Array = shared_field(2)
    second_bias: Float32Array = shared_field(1)
    output: Float32Array = shared_field(1)
    direct: Float32Array = shared_field(1)

    # These have a row per valid action.
    valid_actions: Int64Array = array_field("actions")
    inputs: Float32Array = array_field("actions", "candidate_width")
    first: Float32Array = array_field("actions", "first_width")
    second: Float32Array = array_field("actions", "second_width")
    scores: Float32Array = array_field("actions")

    pooled: Float32Array = array_field(3, "candidate_width")

    @classmethod
    def allocate_memory(
        cls,
        num_envs: int,
        variant_sizes: Sequence[Mapping[str, int]],
        parameters: Mapping[str, Any],
        constants: Mapping[str, Any],
    ) -> Self:
        sizes, padded = compute_padded_sizes(constants), dict(constants)
        for name, axes in _AXES.items():
            padded[name] = np.zeros([sizes[axis] for axis in axes], np.float32)
            padded[name][*map(slice, constants[name].shape)] = constants[name]
        return super().allocate_memory(
            num_envs, [{**each, **sizes} for each in variant_sizes], parameters, padded
        )

    def select_action(self, state: ObservableState) -> int:
        assume_noalias()
        row_count = self.load_inputs(state)
        return self.select_best_action(row_count)

    def load_inputs(self, state: ObservableState) -> int:
        """Copy the features of the valid actions of `state`, unless there is only one. Return their count."""
        assume_noalias()
        row_count = 0
        for action in range(state.action_count):
            self.valid_actions[row_count] = action
            row_count += state.is_valid(action)
        if row_count > 1:
            for row in range(row_count):
                store_tuple(self.inputs[row], state.get_candidate_features(self.valid_actions[row]))
            store_tuple(self.pooled[CONTEXT], state.get_context_features())
        return row_count

    def select_best_action(self, row_count: int) -> int:
        """Return the action of the highest score among `row_count` loaded rows."""
        best_row = 0
        if row_count > 1:
            self.normalize_inputs(row_count)
            self.score_rows(row_count)
            best_score = self.scores[0]
            for row in range(1, row_count):
                is_higher = self.scores[row] > best_score
                best_row = select_branchless(is_higher, row, best_row)
                best_score = select_branchless(is_higher, self.scores[row], best_score)
        return self.valid_actions[best_row]

    def normalize_inputs(self, row_count: int) -> None:
        """Normalize the context and `row_count` rows in place, and pool the rows."""
        assume_noalias()
        for start in range(0, len(self.direct), TILE):
            sums = load_tile(self.direct) * 0.0
            largest = sums - 4.0  # the lower limit of softsign
            for row in range(row_count):
                values = _normalize_tile(self.inputs[row], self.candidate_shift, self.candidate_scale, start)
                store_vector(self.inputs[row][start:], values)
                sums, largest = sums + values, maximum(largest, values)
            context = _normalize_tile(self.pooled[CONTEXT], self.context_shift, self.context_scale, start)
            store_vector(self.pooled[MEAN][start:], sums / row_count)
            store_vector(self.pooled[MAX][start:], largest)
            store_vector(self.pooled[CONTEXT][start:], context)

    def score_rows(self, row_count: int) -> None:
        """Compute the activations and the scores of `row_count` normalized rows."""
        assume_noalias()
        for start in range(0, len(self.first_bias), WIDE_TILE):
            common = load_wide_tile(self.first_bias[start:])
            common = _add_product(common, self.pooled[MEAN], self.from_mean, start)
            common = _add_product(common, self.pooled[MAX], self.from_max, start)
            common = _add_product(common, self.pooled[CONTEXT], self.from_context, start)
            for row in range(row_count):
                sums = _add_product(common, self.inputs[row], self.from_row, start)
                store_vector(self.first[row][start:], maximum(sums, 0.0))
        for start in range(0, len(self.output), TILE):
            for row in range(row_count):
                first, even = self.first[row], load_tile(self.second_bias[start:])
                odd = even * 0.0  # two accumulators halve the dependency chain
                for first_unit in range(0, len(first), WIDE_TILE):
                    for offset in range(0, WIDE_TILE, 2):
                        unit = first_unit + offset
                        even = even + load_tile(self.second_weights[unit][start:]) * first[unit]
                        odd = odd + load_tile(self.second_weights[unit + 1][start:]) * first[unit + 1]
                store_vector(self.second[row][start:], maximum(even + odd, 0.0))
        for row in range(row_count):
            terms = load_tile(self.second[row]) * load_tile(self.output)
            terms = terms + load_tile(self.inputs[row]) * load_tile(self.direct)
            for start in range(TILE, len(self.output), TILE):
                terms = terms + load_tile(self.second[row][start:]) * load_tile(self.output[start:])
            for start in range(TILE, len(self.direct), TILE):
                terms = terms + load_tile(self.inputs[row][start:]) * load_tile(self.direct[start:])
            self.scores[row] = reduce_sum(terms)


def predict_actions(
    scorer: Scorer, candidates: Float32Array, context: Float32Array, masks: Int8Array, actions: Int64Array
) -> None:
    """Write the `actions` of `scorer` for a batch of observations: `candidates`, `context` and `masks`."""
    for index in range(len(actions)):
        row_count = scorer.valid_actions[0] = 0
        for action in range(masks.shape[1]):
            if masks[index, action]:
                scorer.valid_actions[row_count] = action
                for feature in range(candidates.shape[2]):
                    scorer.inputs[row_count, feature] = candidates[index, action, feature]
                row_count += 1
        for feature in range(context.shape[1]):
            scorer.pooled[CONTEXT, feature] = context[index, feature]
        actions[index] = scorer.select_best_action(row_count)

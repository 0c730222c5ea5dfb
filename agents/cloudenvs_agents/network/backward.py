"""The backward pass of the candidate scorer, compiled. It reads the activations of `Scorer.score_rows`."""

from typing import Any, ClassVar

from cloudenvs.jit import Float32Array, State, array_field, assume_noalias, inline_kernel
from cloudenvs.jit.extensions.simd import store_vector
from cloudenvs_agents.network.compiled import (
    CONTEXT,
    MAX,
    MEAN,
    TILE,
    WIDE_TILE,
    Scorer,
    load_tile,
    load_wide_tile,
)


@inline_kernel
def _compute_relu_derivative(activations: Any) -> Any:
    """Return 1 where `activations` are positive and 0 where they are zero."""
    return activations / (activations + 1e-30)


@inline_kernel
def _add_tile(target: Float32Array, values: Any) -> None:
    store_vector(target, load_tile(target) + values)


@inline_kernel
def _add_outer_product(target: Float32Array, values: Float32Array, deltas: Any, start: int) -> None:
    """Add `values` times the wide tile `deltas` to the columns of `target` from `start`."""
    for feature in range(len(target)):
        tile = target[feature][start:]
        store_vector(tile, load_wide_tile(tile) + deltas * values[feature])


class ScorerGradient(State):
    """Accumulates the gradient of each trained tensor of a `Scorer`, under the tensor's name."""

    allows_negative_indices: ClassVar[bool] = False

    from_row: Float32Array = array_field("candidate_features", "first_width")
    from_mean: Float32Array = array_field("candidate_features", "first_width")
    from_max: Float32Array = array_field("candidate_features", "first_width")
    from_context: Float32Array = array_field("context_features", "first_width")
    first_bias: Float32Array = array_field("first_width")
    second_weights: Float32Array = array_field("first_width", "second_width")
    second_bias: Float32Array = array_field("second_width")
    output: Float32Array = array_field("second_width")
    direct: Float32Array = array_field("candidate_width")

    transposed_weights: Float32Array = array_field("second_width", "first_width")

    def transpose_weights(self, scorer: Scorer) -> None:
        """Copy the second layer's weights from `scorer`. Call this before `accumulate_rows`."""
        for first_unit in range(len(self.first_bias)):
            for second_unit in range(len(self.second_bias)):
                self.transposed_weights[second_unit, first_unit] = scorer.second_weights[
                    first_unit, second_unit
                ]

    def accumulate_rows(
        self,
        scorer: Scorer,
        coefficients: Float32Array,
        inputs: Float32Array,
        pooled: Float32Array,
        first: Float32Array,
        second: Float32Array,
    ) -> None:
        """Add the gradient of `coefficients @ scores` for the weights of `scorer`.

        `inputs`, `pooled`, `first` and `second` are copies of the scorer's fields, with a row for each
        coefficient. `second` is overwritten.
        """
        assume_noalias()
        for row in range(len(coefficients)):
            coefficient = coefficients[row]
            for start in range(0, len(self.direct), TILE):
                _add_tile(self.direct[start:], load_tile(inputs[row][start:]) * coefficient)
            for start in range(0, len(self.output), TILE):
                activations = load_tile(second[row][start:])
                deltas = (
                    load_tile(scorer.output[start:]) * coefficient * _compute_relu_derivative(activations)
                )
                store_vector(second[row][start:], deltas)
                _add_tile(self.output[start:], activations * coefficient)
                _add_tile(self.second_bias[start:], deltas)
                for unit in range(first.shape[1]):
                    _add_tile(self.second_weights[unit][start:], deltas * first[row, unit])
        for start in range(0, len(self.first_bias), WIDE_TILE):
            zeros = common = load_wide_tile(scorer.first_bias[start:]) * 0.0
            for row in range(len(coefficients)):
                deltas, second_deltas = zeros, second[row]
                for unit in range(len(second_deltas)):
                    deltas = (
                        deltas + load_wide_tile(self.transposed_weights[unit][start:]) * second_deltas[unit]
                    )
                deltas = deltas * _compute_relu_derivative(load_wide_tile(first[row][start:]))
                _add_outer_product(self.from_row, inputs[row], deltas, start)
                common = common + deltas
            store_vector(self.first_bias[start:], load_wide_tile(self.first_bias[start:]) + common)
            _add_outer_product(self.from_mean, pooled[MEAN], common, start)
            _add_outer_product(self.from_max, pooled[MAX], common, start)
            _add_outer_product(self.from_context, pooled[CONTEXT], common, start)

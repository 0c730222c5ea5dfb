"""Users' scoring functions, compiled to run like built-in rules."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from cloudenvs.engine.definition import ObservableState
from cloudenvs.engine.rule import LowestScore, Rule
from cloudenvs.jit import Float64Array, array_field, store_tuple
from cloudenvs.jit.cache import get_array_type
from cloudenvs.jit.user_functions import CompiledFunction, UserFunction, create_rule_class
from cloudenvs.policies.registry import PolicySpec


class RowScorer(LowestScore):
    """Base of the rules that `scorer` creates. It holds the two arrays that the user's function reads."""

    features: Float64Array = array_field("candidate_features")
    context: Float64Array = array_field("context_features")

    def select_action(self, state: ObservableState) -> int:
        """Return the valid action of lowest score in `state`."""
        store_tuple(self.context, state.get_context_features())
        return self.find_best_action(state, 0)


def scorer(function: Callable[[Float64Array, Float64Array], float]) -> PolicySpec:
    """Turn a scoring function into a compiled policy, which takes the valid candidate of lowest score.

    Args:
        function: Called as `function(row, context)` with one valid candidate's features and the context
            features, as float64 arrays. It returns a number.
    """
    label = getattr(function, "__name__", "scorer")
    return PolicySpec(
        partial(_compile_scorer_class, UserFunction(function)),
        function.__doc__ or label,
        "custom",
        label=label,
    )


def _compile_scorer_class(function: UserFunction) -> type[Rule]:
    return _create_scorer_class(function.compile_for(get_array_type(float), get_array_type(float)))


@cache
def _create_scorer_class(function: CompiledFunction) -> type[RowScorer]:
    compiled = function.dispatcher

    def score(self: RowScorer, state: ObservableState, action: int) -> float:
        store_tuple(self.features, state.get_candidate_features(action))
        value = 1.0 * compiled(self.features, self.context)
        if np.isnan(value):
            raise ValueError("The score is NaN.")
        return value

    return create_rule_class(
        "UserScorer", RowScorer, {"score": score}, partial(_create_scorer_class, function)
    )

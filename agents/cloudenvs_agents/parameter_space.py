"""The tunable parameters of a rule: a coarse grid over them, and coordinates for the optimizer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, get_args, get_origin

import numpy as np
from pydantic.fields import FieldInfo

from cloudenvs.errors import InputError
from cloudenvs.policies.registry import PolicySpec, find_policy, parse_parameters

MAX_FULL_GRID_SIZE = 100  # a larger grid varies one parameter at a time
MAX_FRACTION_RANGE = 2.0  # a real parameter with a wider range is searched on a logarithmic scale
MAX_INTEGER_COUNT = 200
SCALE_OF_ZERO = 0.25  # replaces the magnitude of an initial value of 0

type Parameters = dict[str, Any]


@dataclass(frozen=True)
class RealDimension:
    """A real parameter from `low` to `high`. Its coordinate is linear below `scale`, logarithmic above."""

    low: float
    high: float
    scale: float

    def encode_value(self, value: float) -> float:
        """Return the coordinate of `value`."""
        return math.asinh(value / self.scale)

    def decode_coordinate(self, coordinate: float) -> float:
        """Return the value at `coordinate`."""
        return self._round_value(math.sinh(coordinate) * self.scale)

    def list_grid_values(self) -> list[float]:
        """Return values that span a narrow range, or else multiples of `scale`."""
        if self.high - self.low <= MAX_FRACTION_RANGE:
            return list(map(self._round_value, np.linspace(self.low, self.high, 6)))
        return [self._round_value(factor * self.scale) for factor in (-1, 0, 0.5, 2, 4)]

    def _round_value(self, value: float) -> float:
        return min(max(float(f"{value:.3g}"), self.low), self.high)


class ParameterSpace:
    """The parameters of a policy, by type.

    Args:
        env_id: The environment's name or Gymnasium id.
        policy: The policy's name, optionally with initial values.
        action_count: The environment's action count, which is the scale of integer parameters.
    """

    def __init__(self, env_id: str, policy: str, action_count: int) -> None:
        self.name = policy.partition("(")[0].strip()
        self.spec: PolicySpec = find_policy(env_id, policy)
        self.reals: dict[str, RealDimension] = {}
        self.integers: dict[str, list[int]] = {}
        self.categories: dict[str, list[Any]] = {}
        rule = self.spec.load()
        values = rule.validate_parameters(self.spec.parameters)
        # Another detector or selector would be another policy, and not this one tuned.
        defining = find_policy(env_id, self.name).parameters
        for name, (annotation, field) in rule.parameters.items():
            if annotation in (float, int) or name not in defining:
                self._add_dimension(name, annotation, field, values[name], action_count)
        tuned_names = [name for name in values if name in self.reals | self.integers | self.categories]
        if not tuned_names:
            raise InputError(f"Policy {self.spec.label!r} has no parameter to tune.")
        self.initial_parameters = parse_parameters(policy) | {name: values[name] for name in tuned_names}

    def _add_dimension(
        self, name: str, annotation: Any, field: FieldInfo, value: Any, action_count: int
    ) -> None:
        choices: Sequence[Any] = ()
        if annotation is float:
            low, high = _get_bounds(field, 1e-3)
            is_fraction = high - low <= MAX_FRACTION_RANGE
            if low < high:
                scale = (high - low) / 4 if is_fraction else abs(value) or SCALE_OF_ZERO
                self.reals[name] = RealDimension(low, high, scale)
        elif annotation is int:
            (low, high), limit = _get_bounds(field, 1), max(4 * abs(value), action_count)
            spaced = np.linspace(max(low, -limit), min(high, limit), MAX_INTEGER_COUNT)
            if len(integers := sorted({value, *map(round, spaced.tolist())})) > 1:
                self.integers[name] = integers
        elif annotation is bool:
            choices = False, True
        elif get_origin(annotation) is Literal:
            choices = get_args(annotation)
        elif get_origin(annotation) is tuple and ... in get_args(annotation) and value:
            doubled, last = tuple(2 * item for item in value), value[-1]
            choices = value, value[:1], doubled, (*value, 2 * last), (*value, 2 * last, 4 * last)
        if len(distinct_choices := list(dict.fromkeys(choices))) > 1:
            self.categories[name] = distinct_choices

    def build_grid(self) -> list[Parameters]:
        """Return the distinct points of a coarse grid, starting with `initial_parameters`."""
        axes = {name: real.list_grid_values() for name, real in self.reals.items()} | self.categories
        for name, integers in self.integers.items():
            axes[name] = [integers[round(index)] for index in np.linspace(0, len(integers) - 1, 9)]
        axes = {name: list(dict.fromkeys([self.initial_parameters[name], *axes[name]])) for name in axes}
        if math.prod(map(len, axes.values())) <= MAX_FULL_GRID_SIZE:
            changes = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        else:
            changes = [{}, *({name: value} for name, values in axes.items() for value in values[1:])]
        return [self.initial_parameters | change for change in changes]

    def compute_center(self, points: Sequence[Parameters]) -> Parameters:
        """Return the mean coordinate of `points` for real parameters, and the mode for the others."""
        center = dict(points[0])
        for name in self.integers | self.categories:
            values = [point[name] for point in points]
            center[name] = max(values, key=values.count)
        for name, real in self.reals.items():
            coordinates = [real.encode_value(point[name]) for point in points]
            center[name] = real.decode_coordinate(float(np.mean(coordinates)))
        return center

    def format_policy(self, parameters: Mapping[str, Any]) -> str:
        """Return the policy with `parameters` as `name(key=value, ...)`."""
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})"


def _get_bounds(field: FieldInfo, margin: float) -> tuple[float, float]:
    """Return the inclusive bounds of `field`. An exclusive bound moves inward by `margin`."""
    low, high = -math.inf, math.inf
    for constraint in field.metadata:
        low = max(low, getattr(constraint, "ge", low), getattr(constraint, "gt", -math.inf) + margin)
        high = min(high, getattr(constraint, "le", high), getattr(constraint, "lt", math.inf) - margin)
    return float(low), float(high)

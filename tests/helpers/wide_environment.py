"""An environment with more features than one SIMD tile. Only an offer's last feature predicts its profit."""

from typing import Annotated, NamedTuple

import cloudenvs
from cloudenvs.jit import Float64Array, array_field
from cloudenvs.kernels.random import random_uniform

Value = Annotated[float, "A number"]
OfferFeatures = NamedTuple("OfferFeatures", [("is_pass", Value), *((f"value_{i}", Value) for i in range(19))])


class OfferConfig(cloudenvs.Config):
    offers: int = 6
    rounds: int = 12
    has_clock: bool = True


class OfferObservable(cloudenvs.ObservableState):
    config: OfferConfig
    values: Float64Array = array_field("offers", 3)


class OfferState(cloudenvs.SimulatorState, OfferObservable):
    profit: float


class Context(NamedTuple):
    is_odd_round: Value


class Costs(NamedTuple):
    loss: Value


def reset_state(state):
    for offer in range(state.action_count):
        for column in range(3):
            state.values[offer, column] = random_uniform(state.seed, column, offer, state.step_count)


def advance_state(state, action):
    state.profit += state.values[action, 2]
    state.now_s += state.config.has_clock * (action > 1) * state.values[action, 1]
    state.done = state.step_count == state.config.rounds
    state.reset_state()


def is_valid(state, action):
    return action == 1 or state.values[action, 0] > 0.3


def get_candidate_features(state, action) -> OfferFeatures:
    x, y, profit = state.values[action, 0], state.values[action, 1], state.values[action, 2]
    return OfferFeatures(1.0 * (action == 0), x, y, x, y, x, y, x, y, x, y, x, y, x, y, x, y, x, y, profit)


def get_context_features(state) -> Context:
    return Context(1.0 * (state.step_count % 2))


def compute_costs(state) -> Costs:
    return Costs(-state.profit)


def compute_metrics(state) -> Context:
    return Context(0.0)


DEFINITION = cloudenvs.EnvDefinition(
    name="wide-offers",
    summary="Select the most profitable offer",
    config_class=OfferConfig,
    observable_class=OfferObservable,
    state_class=OfferState,
    build_allocation_spec=lambda config, _: cloudenvs.AllocationSpec(
        config.offers, {"offers": config.offers}, {}
    ),
    reset_state=reset_state,
    is_valid=is_valid,
    advance_state=advance_state,
    get_candidate_features=get_candidate_features,
    get_context_features=get_context_features,
    get_cost_weights=lambda config: Costs(1.0),
    compute_costs=compute_costs,
    compute_metrics=compute_metrics,
)

"""Online bin packing with a few open bins: put each item into one, or seal a bin to make room for it."""

from typing import Annotated, NamedTuple

from pydantic import Field

import cloudenvs
from cloudenvs.jit import Float64Array, array_field
from cloudenvs.kernels.random import get_stream_id, random_uniform

ITEM_SIZE = get_stream_id("item size")


class BinPackingConfig(cloudenvs.Config):
    bins: int = Field(5, ge=1, le=1_000, description="Bins that are open at once")
    items: int = Field(200, ge=1, le=10**7, description="Items in an episode")
    max_size: float = Field(
        0.7, gt=0, le=1, description="Item sizes are uniform up to this fraction of a bin"
    )


class BinPackingObservable(cloudenvs.ObservableState):
    config: BinPackingConfig
    item_size: float
    free_space: Float64Array = array_field("bins")


class BinPackingState(cloudenvs.SimulatorState, BinPackingObservable):
    sealed_count: int
    wasted_space: float


class BinFeatures(NamedTuple):
    free_space: Annotated[float, "Free fraction of the bin"]
    fits: Annotated[float, "1 if the item fits; otherwise the bin is sealed and replaced"]
    space_after: Annotated[float, "Free fraction once the item is in"]


class ContextFeatures(NamedTuple):
    item_size: Annotated[float, "Size of the item"]


class Costs(NamedTuple):
    wasted_space: Annotated[float, "Free space in sealed bins"]


class Metrics(NamedTuple):
    sealed_bins: Annotated[float, "Bins sealed"]


def build_allocation_spec(config: BinPackingConfig, trace: None) -> cloudenvs.AllocationSpec:
    return cloudenvs.AllocationSpec(config.bins, sizes={"bins": config.bins}, constants={})


def reset_state(state: BinPackingState) -> None:
    state.free_space[:] = 1.0
    state.item_size = state.config.max_size * random_uniform(state.seed, ITEM_SIZE, 0, 0)


def is_valid(state: BinPackingObservable, bin_index: int) -> bool:
    return True


def advance_state(state: BinPackingState, bin_index: int) -> None:
    if state.item_size > state.free_space[bin_index]:
        state.sealed_count += 1
        state.wasted_space += state.free_space[bin_index]
        state.free_space[bin_index] = 1.0
    state.free_space[bin_index] -= state.item_size
    state.now_s += 1.0
    state.done = state.step_count == state.config.items
    state.item_size = state.config.max_size * random_uniform(state.seed, ITEM_SIZE, state.step_count, 0)


def get_candidate_features(state: BinPackingObservable, bin_index: int) -> BinFeatures:
    free_space = state.free_space[bin_index]
    fits = state.item_size <= free_space
    return BinFeatures(free_space, fits, (free_space if fits else 1.0) - state.item_size)


def get_context_features(state: BinPackingObservable) -> ContextFeatures:
    return ContextFeatures(state.item_size)


def get_cost_weights(config: BinPackingConfig) -> Costs:
    return Costs(wasted_space=1.0)


def compute_costs(state: BinPackingState) -> Costs:
    return Costs(state.wasted_space)


def compute_metrics(state: BinPackingState) -> Metrics:
    return Metrics(state.sealed_count)


DEFINITION = cloudenvs.EnvDefinition(
    name="bin-packing",
    summary="Put each item into one of a few open bins",
    config_class=BinPackingConfig,
    observable_class=BinPackingObservable,
    state_class=BinPackingState,
    build_allocation_spec=build_allocation_spec,
    reset_state=reset_state,
    is_valid=is_valid,
    advance_state=advance_state,
    get_candidate_features=get_candidate_features,
    get_context_features=get_context_features,
    get_cost_weights=get_cost_weights,
    compute_costs=compute_costs,
    compute_metrics=compute_metrics,
    cost_label="wasted space (bins)",
    summary_metrics=("sealed_bins",),
)


class BestFit(cloudenvs.LowestScore):
    def score(self, state: BinPackingObservable, bin_index: int) -> float:
        free_space = state.free_space[bin_index]
        return free_space if state.item_size <= free_space else 1.0 + free_space


POLICIES = {
    "bin-packing": {
        "best-fit": cloudenvs.PolicySpec(
            "bin_packing:BestFit", "The fullest bin that fits, or else the fullest bin"
        )
    }
}

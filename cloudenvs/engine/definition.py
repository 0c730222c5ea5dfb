"""The contract between an environment and the engine."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, get_type_hints

import numpy as np
from numpy.typing import NDArray
lazy from pandas import DataFrame

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.jit import Float64Array, Int64Array, State, array_field, shared_field
from cloudenvs.jit.cache import CACHED_PACKAGES
from cloudenvs.validation import Config, validate_model
lazy from cloudenvs.registry import ENVIRONMENTS, reduce_definition
lazy from cloudenvs.traces import Trace

_OBSERVABLE_METHODS = ("is_valid", "get_candidate_features", "get_context_features")
_STATE_METHODS = ("reset_state", "advance_state", "compute_costs", "compute_metrics", "resample_future")


class ObservableState(State):
    """Base of what policies and observations may read: what an operator could monitor, never the future."""

    is_writable: ClassVar[bool] = False

    action_count: int = shared_field()
    variant_index: int = shared_field()
    block_offsets: Int64Array = shared_field(1)  # of each variant's shared block
    active_variant: int  # `variant_index`, where a batch can read it from the row alone
    episode_key: int  # identifies the episode, and seeds policies' own random draws
    now_s: float  # the simulated time of the decision; learners discount by it
    step_count: int
    last_action: int  # the one that took effect; -1 before the first
    done: bool

    if TYPE_CHECKING:  # `EnvDefinition` attaches these

        def is_valid(self, action: int) -> bool: ...
        def get_candidate_features(self, action: int) -> Any: ...
        def get_context_features(self) -> Any: ...


class SimulatorState(State):
    """Base of what only the dynamics may read. Declare `class MyState(SimulatorState, MyObservableState)`."""

    is_writable: ClassVar[bool] = True
    allows_negative_indices: ClassVar[bool] = False

    seed: int
    invalid_action_count: int
    charged_cost: float  # minus the sum of the rewards so far
    terms: Float64Array = array_field("terms")  # the cost terms, then the count of invalid actions
    cost_weights: Float64Array = shared_field(1)
    reward_weights: Float64Array = shared_field(1)

    def record_event(
        self, time_s: float, kind: int, subject: int, source: int, destination: int, value: float
    ) -> None:
        """Do nothing, so the call compiles to nothing. `EventLog` overrides and documents it."""

    def record_sample(self, time_s: float) -> None:
        """Do nothing, so the call compiles to nothing. `EventLog` overrides and documents it."""


class AllocationSpec(NamedTuple):
    """What the engine allocates for one config and trace.

    Args:
        action_count: The number of candidates.
        sizes: The length of each axis that an `array_field` names.
        constants: The value of each `shared_field`.
    """

    action_count: int
    sizes: dict[str, int]
    constants: dict[str, Any]


class Renderer(Protocol):
    """Draws a state. A module with these functions will do."""

    def render_rgb_array(self, state: Any, /) -> NDArray[np.uint8]:
        """Return an image of `state`."""

    def render_ansi(self, state: Any, /) -> str:
        """Return `state` as text."""

    def get_progress(self, state: Any, /) -> float:
        """Return how far the episode of `state` has come, from 0 to 1. Replays space their frames by it."""


class Recorder(Protocol):
    """Turns an episode into tables. A module with these names will do.

    Attributes:
        RecordingState: `class RecordingState(EventLog, MyState)`, with `get_sample` if it records samples.
        EVENT_KINDS: The name and description of each kind of event, in the order of their indices.
    """

    @property
    def RecordingState(self) -> type[SimulatorState]: ...  # noqa: N802 - a class
    @property
    def EVENT_KINDS(self) -> Mapping[str, str]: ...  # noqa: N802 - a constant

    def build_timeline(self, state: Any, events: DataFrame, samples: DataFrame, /) -> DataFrame:
        """Return rows by ascending `time_s`. Each row's values hold until the next row."""

    def build_job_table(self, state: Any, events: DataFrame, /) -> DataFrame:
        """Return a row per job or VM, with `job`, `arrival_s`, `start_s`, `finish_s` and `host`."""


def read_field_descriptions(function: Callable[..., Any]) -> dict[str, str]:
    """Return the description of each field of the named tuple that `function` returns."""
    hints = get_type_hints(get_type_hints(function).get("return", object), include_extras=True)
    if not hints or not all(hasattr(hint, "__metadata__") for hint in hints.values()):
        raise InputError(
            f"{function.__name__} must be annotated to return a NamedTuple "
            'whose fields are Annotated[float, "description"].'
        )
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EnvDefinition:
    """Everything that is particular to one environment.

    The functions of a state are compiled by Numba, and cannot allocate. Those that return features, costs or
    metrics return a `NamedTuple` of `Annotated[float, "description"]` fields, which name the columns.

    Args:
        name: The short name, such as "bin-packing".
        summary: One line on the decision.
        config_class: The settings, with their defaults and limits.
        observable_class: The fields that policies may read.
        state_class: All fields. Its last base is `observable_class`.
        build_allocation_spec: Takes the config and the trace or None, and validates what kernels rely on.
        reset_state: Takes a zeroed state with its `seed`, and runs to the first decision.
        is_valid: Takes the observable state and an action. At least one action must be valid.
        advance_state: Applies a valid action, and runs to the next decision or sets `done`.
        get_candidate_features: Takes the observable state and a valid action.
        get_context_features: Takes the observable state.
        get_cost_weights: Takes the config, and returns the weight of each cost term.
        compute_costs: Takes the state, and returns each cost term so far.
        compute_metrics: Takes the state of a finished episode.
        cost_label: What the cost means, with its unit.
        summary_metrics: The metrics that rankings show beside the cost.
        trade_off_metrics: The axes of the report's scatter plot.
        scenarios: Named changes to the config's defaults. One must be "default".
        episode_counts: How many episodes `bench` runs, by scenario. Other scenarios get 100.
        trace_type: `Jobs` or `Usage`, if the environment takes a trace.
        compute_lower_bound: Takes the state of a finished episode, and returns a cost that no policy beats.
        load_renderer: Returns the renderer. It is a function, so that drawing libraries can load lazily.
        load_recorder: Returns the recorder that `record_episode` uses.
        get_cluster_state: Takes the observable state, and returns a `NamedTuple` of `Annotated` values in
            real units, for `@state_policy`. It runs in Python.
        resample_future: Takes a state whose `seed` has been replaced, and redraws from it all that policies
            cannot observe, given what they can. `future_seed` and `lookahead` need it.
        describe_simulation: Takes the config, the trace or None, and an iterable of the states of a few
            finished episodes. Returns sentences on what was simulated, which every ranking shows.
    """

    name: str
    summary: str
    config_class: type[Config]
    observable_class: type[ObservableState]
    state_class: type[SimulatorState]
    build_allocation_spec: Callable[[Any, Any], AllocationSpec]
    reset_state: Callable[[Any], None]
    is_valid: Callable[[Any, int], bool]
    advance_state: Callable[[Any, int], None]
    get_candidate_features: Callable[[Any, int], tuple[float, ...]]
    get_context_features: Callable[[Any], tuple[float, ...]]
    get_cost_weights: Callable[[Any], tuple[float, ...]]
    compute_costs: Callable[[Any], tuple[float, ...]]
    compute_metrics: Callable[[Any], tuple[float, ...]]
    cost_label: str = "cost"
    summary_metrics: tuple[str, ...] = ()
    trade_off_metrics: tuple[str, str] = ("steps", "cost")
    scenarios: Mapping[str, Mapping[str, Any]] = field(default_factory=lambda: {"default": {}})
    episode_counts: Mapping[str, int] = field(default_factory=dict)
    trace_type: type[Trace] | None = None
    compute_lower_bound: Callable[[Any], float] | None = None
    load_renderer: Callable[[], Renderer] | None = None
    load_recorder: Callable[[], Recorder] | None = None
    get_cluster_state: Callable[[Any], tuple[Any, ...]] | None = None
    resample_future: Callable[[Any], None] | None = None
    describe_simulation: Callable[[Any, Any, Iterable[Any]], list[str]] | None = None

    def __post_init__(self) -> None:
        observable, state = self.observable_class, self.state_class
        if any(state.field_layouts.get(name) != layout for name, layout in observable.field_layouts.items()):
            raise InputError(f"{observable.__name__} must be the last base of {state.__name__}.")
        # Kernels reach an environment's functions as methods, so that one loop serves every environment.
        for name in (*_OBSERVABLE_METHODS, *_STATE_METHODS):
            owner, function = observable if name in _OBSERVABLE_METHODS else state, getattr(self, name)
            if function is None:
                continue
            if vars(owner).get(name, function) is not function:  # its compiled code would stay in use
                raise InputError(
                    f"{owner.__name__} already has another {name}. Define the class again, or subclass it."
                )
            setattr(owner, name, function)
        CACHED_PACKAGES.update({state.__module__.partition(".")[0]} - {"__main__", "__mp_main__"})

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_definition(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> EnvDefinition:
        return self

    @property
    def id(self) -> str:
        """The Gymnasium id."""
        return ENVIRONMENTS[self.name]

    @cached_property
    def candidate_descriptions(self) -> dict[str, str]:
        """The description of each candidate feature, in column order."""
        return read_field_descriptions(self.get_candidate_features)

    @cached_property
    def context_descriptions(self) -> dict[str, str]:
        """The description of each context feature, in order."""
        return read_field_descriptions(self.get_context_features)

    @cached_property
    def term_descriptions(self) -> dict[str, str]:
        """The description of each reward term, in order."""
        invalid_actions = {"invalid_actions": "Masked actions that were replaced"}
        return read_field_descriptions(self.compute_costs) | invalid_actions

    @cached_property
    def metric_descriptions(self) -> dict[str, str]:
        """The description of each metric of a finished episode, in the order of `loops.write_metrics`."""
        totals = {"steps": "Decisions taken", "cost": f"The ranked metric: {self.cost_label}"}
        return totals | self.term_descriptions | read_field_descriptions(self.compute_metrics)

    def get_episode_count(self, scenario: str) -> int:
        """Return how many episodes of `scenario` a benchmark runs by default."""
        return self.episode_counts.get(scenario, 100)

    def select_scenario(self, scenario: str | None, overrides: Mapping[str, Any], trace: Any) -> str:
        """Return the scenario to run.

        Args:
            scenario: The one that the user named, or None.
            overrides: The user's config keys.
            trace: The user's trace, or None.

        Returns:
            `scenario` if there is one; "replay" for a trace on the user's machines, unless a load or a size
            is set; and otherwise "default".
        """
        if scenario is not None:
            return scenario
        has_own_cluster = trace is not None and overrides.get("machines") is not None
        is_rescaled = any(key in overrides for key in ("load", "arrival_gap_s", "jobs", "vms", "samples"))
        return "replay" if "replay" in self.scenarios and has_own_cluster and not is_rescaled else "default"

    def create_config(self, scenario: str, overrides: Mapping[str, Any]) -> Config:
        """Return the validated config of `scenario` with the user's `overrides`."""
        if not isinstance(scenario, str) or scenario not in self.scenarios:
            raise make_unknown_choice_error("scenario", scenario, self.scenarios)
        values = self.config_class.merge_overrides(self.scenarios[scenario], overrides)
        return validate_model(self.config_class, values, "config key")

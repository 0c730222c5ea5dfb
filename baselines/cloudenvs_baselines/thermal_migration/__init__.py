"""Policies for thermal migration. `planner` builds one around your own components."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, overload

from cloudenvs.errors import InputError
from cloudenvs.policies.registry import PolicySpec
lazy from cloudenvs.jit.user_functions import UserFunction
lazy from cloudenvs.policies.state_policy import StatePolicy, state_policy
lazy from cloudenvs_baselines.thermal_migration.user_components import compile_planner_class
lazy from cloudenvs_baselines.thermal_migration.whole_placement import WholePlacementPlanner

_CONSOLIDATOR = f"{__name__}.consolidator:Consolidator"
_FIRST_FIT = f"{__name__}.initial_placement:FirstFit"
_DETECTORS = {
    "thr": "a fixed threshold",
    "iqr": "the interquartile range",
    "mad": "the median absolute deviation",
    "lr": "local regression",
    "lrr": "robust local regression",
}
_SELECTORS = {
    "mmt": "the VM of least memory",
    "mc": "the most correlated VM",
    "mu": "the least utilized VM",
    "rs": "a random VM",
    "mtd": "the VM that leaves its host nearest the optimal temperature",
}
_DEFAULT_COMBINATIONS = ("thr-mmt", "iqr-mmt", "mad-mmt", "lr-mmt", "lr-mc", "thr-mu")

POLICIES = {
    "ta-vmm": PolicySpec(
        _CONSOLIDATOR,
        "Selects VMs and destinations to keep hosts near `optimal_k`",
        "paper",
        {"detector": "thr", "selector": "mtd", "placement": "tdr"},
    ),
    "headroom": PolicySpec(
        f"{__name__}.headroom:Headroom",
        "Packs efficient, cool hosts with a margin for bursts; the strongest heuristic",
    ),
    "npa": PolicySpec(
        _FIRST_FIT, "First fit, with every host at full power", config={"power_management": False}
    ),
    "dvfs": PolicySpec(_FIRST_FIT, "First fit, and no migration"),
    "st": PolicySpec(
        f"{__name__}.thresholds:SingleThreshold", "Single threshold: repacks all VMs at each tick"
    ),
    "mm": PolicySpec(
        _CONSOLIDATOR,
        "Two thresholds, and the fewest migrations that end an overload",
        parameters={"detector": "thr", "selector": "mm", "placement": "added_power", "lower_threshold": 0.4},
    ),
    "random": PolicySpec("cloudenvs.engine.rule:Random", "Samples uniformly among the valid actions"),
}
for _detector, _selector, _placement in product(_DETECTORS, _SELECTORS, ("power", "tdr")):
    _name = f"{_detector}-{_selector}" + ("-tdr" if _placement == "tdr" else "")
    POLICIES[_name] = PolicySpec(
        _CONSOLIDATOR,
        f"Detects overload by {_DETECTORS[_detector]}, migrates {_SELECTORS[_selector]}, "
        f"places by {_placement}",
        parameters={"detector": _detector, "selector": _selector, "placement": _placement},
        in_bench=_name in _DEFAULT_COMBINATIONS,
    )

Component = str | Callable[..., Any]


@overload
def planner(*, whole_placement: Callable[..., Any]) -> StatePolicy: ...
@overload
def planner(
    detector: Component = ...,
    selector: Component = ...,
    placement: Component = ...,
    *,
    underload: Callable[..., Any] | None = ...,
    **parameters: Any,
) -> PolicySpec: ...
def planner(
    detector: Component = "thr",
    selector: Component = "mmt",
    placement: Component = "power",
    *,
    underload: Callable[..., Any] | None = None,
    whole_placement: Callable[..., Any] | None = None,
    **parameters: Any,
) -> PolicySpec | StatePolicy:
    """Return CloudSim's consolidation policy with built-in or user-defined components.

    At each tick it migrates VMs off overloaded hosts, then evacuates underloaded hosts. A function is
    compiled with Numba if possible, and otherwise runs in Python. It must not return NaN. A history is a
    float64 array of demand in MIPS at the last ticks (at most 30), oldest first. `host` has the attributes
    `number`, `capacity`, `history`, `vms`, `power_table_w`, `temperature_k` and `inlet_k`.

    Args:
        detector: "thr", "iqr", "mad", "lr", "lrr", or a function `(history, capacity)` that returns
            whether a host with this history and capacity is overloaded.
        selector: "mmt", "mc", "mu", "rs", "mtd", "mm", or a function `(histories, memory_mb, host)` that
            returns the index of the VM to migrate. Both arrays have one row per VM on the overloaded host.
        placement: "power", "added_power", "tdr", or a function `(history, host)` that scores `host` as the
            destination of the VM with this history. The lowest score is selected.
        underload: A function `(history, capacity)` that returns whether to try to evacuate a running host
            with this history and capacity. By default, every host below `lower_threshold` is tried.
        whole_placement: A function of the cluster state that returns a host index for each VM. It replaces
            all other arguments, and runs in Python for the initial placement and at each tick. An
            infeasible placement is an error.
        **parameters: The planner's other parameters: `safety`, `ratio`, `lower_threshold`, `one_per_host`.

    Returns:
        A policy for `cloudenvs.evaluate`. Without `whole_placement`, `cloudenvs.make_policy` takes it too.

    Example:
        >>> policy = planner(detector=lambda history, capacity: history[-3:].max() > 0.9 * capacity)
        >>> table = cloudenvs.evaluate("thermal-migration", ["lr-mmt", policy], episodes=3)
    """
    components = {"detector": detector, "selector": selector, "placement": placement}
    for role, function in {"underload": underload, "whole_placement": whole_placement}.items():
        if function is not None and not callable(function):
            raise InputError(f"{role} must be a function, not {function!r:.80}.")
    if whole_placement is not None:
        if underload or parameters or (detector, selector, placement) != ("thr", "mmt", "power"):
            raise InputError("whole_placement replaces the other arguments of planner: give it alone.")
        return state_policy(WholePlacementPlanner(whole_placement))
    names = [getattr(component, "__name__", str(component)) for component in components.values()]
    label = "-".join(names).removesuffix("-power")
    if underload is not None:
        components["underload"] = underload
        label += f"-{getattr(underload, '__name__', 'underload')}"
    functions = {
        role: UserFunction(component) for role, component in components.items() if callable(component)
    }
    return PolicySpec(
        partial(compile_planner_class, **functions),
        "CloudSim's planner with user-defined components",
        "custom",
        {role: component for role, component in components.items() if role not in functions} | parameters,
        label=label,
        environment="thermal-migration",
    )

"""The sentence on an episode's jobs, for an environment's `describe_simulation`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from cloudenvs.envs.common.jobs import WorkloadConfig
lazy from cloudenvs.traces import Trace

_TIME_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60))


def format_span(span_s: float) -> str:
    """Return `span_s` in the largest unit of which it holds at least two, such as "6.9 days"."""
    for unit, unit_s in _TIME_UNITS:
        if span_s >= 2 * unit_s:
            return f"{span_s / unit_s:,.1f} {unit}"
    return f"{span_s:.3g} s"


def describe_jobs(
    config: WorkloadConfig,
    trace: Trace | None,
    states: Iterable[Any],
    compute_busy_s: Callable[[Any], float],
    machines: str,
    *,
    noun: str = "jobs",
    rescaled: str = "arrival times",
) -> str:
    """Return one sentence: how many jobs, from where, on which machines, over what span and at what load.

    Args:
        config: The settings.
        trace: The trace, or None.
        states: Finished episodes, whose spans and loads are averaged.
        compute_busy_s: Takes a state, and returns the work of all its jobs divided by the total capacity.
        machines: The hardware, such as "10 generated VMs".
        noun: What the environment calls its jobs.
        rescaled: What the environment rescales in a trace to reach `config.load`.
    """
    rows = [(len(state.arrival_s), np.ptp(state.arrival_s), compute_busy_s(state)) for state in states]
    job_count, span_s, busy_s = np.mean(rows, axis=0)
    if trace is None:
        source = f"{job_count:,.0f} generated {noun}"
    elif job_count == len(trace):
        source = f"all {len(trace):,} {noun} of the trace"
    else:
        source = f"{job_count:,.0f} of the trace's {len(trace):,} {noun}"
    if trace is not None:
        rescaled += " and durations" if config.arrival_gap_s is not None else ""
        source += ", as recorded," if config.is_as_recorded else f", with {rescaled} rescaled,"
    arrivals = "all at once"
    if span_s:
        percent = 100 * busy_s / span_s
        load = f"{percent:,.0f}" if percent >= 10 else f"{percent:.2g}"
        arrivals = f"over {format_span(span_s)} at {load}% load"
    return f"Each episode ran {source} on {machines}; they arrived {arrivals}."


def describe_generated(is_generated: Mapping[str, object]) -> list[str]:
    """Return a sentence that lists the keys of `is_generated` whose values are true, or none."""
    names = [name for name, value in is_generated.items() if value]
    return [f"Also generated: {', '.join(names)}."] if names else []

"""`evaluate` of the papers' policies on real traces."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import cloudenvs
from benchmark.policies import run_evaluation
from benchmark.timing import Rows, format_number, measure_throughput
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.traces.usage import Usage

THERMAL = "thermal-migration"
EPISODES = 100


def generate_rows(trace_paths: Mapping[str, Path], names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names` and the traces `trace_paths`, by format."""
    yield "Trace", "Environment", "Scenario", "Policy", "Steps/s", "ms per episode"
    for file_format, path in trace_paths.items():
        trace = cloudenvs.load_trace(path, format=file_format)
        cases = [
            (name, "default", str(get_paper_policy(name)), EPISODES)
            for name in names
            if (name == THERMAL) == isinstance(trace, Usage)
        ]
        if file_format == "planetlab" and THERMAL in names:
            cases += [(THERMAL, "cloudsim", policy, 1) for policy in ("thr-mmt", "lr-mmt")]
        for name, scenario, policy, episodes in cases:
            workload = partial(run_evaluation, name, policy, episodes, scenario=scenario, trace=trace)
            (rate,) = measure_throughput(workload, rounds=3)
            cells = rate, 1e3 * workload() / rate / episodes
            yield f"`{file_format}`", name, f"`{scenario}`", f"`{policy}`", *map(format_number, cells)

"""A lower bound on the cost of an episode."""

import numpy as np

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.consolidation.state import ConsolidationState


def compute_lower_bound(state: ConsolidationState) -> float:
    """Return the kWh that the workload of `state` needs on fully packed VMs of the most efficient type.

    The bound includes no failure, and one boot unless an initial review makes that free.
    """
    cpu_s, memory_s = state.job_cpu @ state.duration_s, state.job_memory @ state.duration_s
    idle_bounds_j = (
        cpu_s * (state.idle_w / state.cpu).min(),
        memory_s * (state.idle_w / state.memory).min(),
        state.duration_s.max() * state.idle_w.min(),
    )
    boot_j = 0.0 if state.config.initial_review else state.config.boot_j
    return float(np.max(idle_bounds_j) + cpu_s * state.w_per_cpu.min() + boot_j) * KWH_PER_J

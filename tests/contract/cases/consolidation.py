import numpy as np
import pytest

from cloudenvs.envs.consolidation.state import ON, get_backlog_head, get_list_head
from cloudenvs.kernels import linked_list
from contract.cases import JOBS, perturb_later_jobs

TRACE, MACHINES = JOBS, {"cpu": [4, 8], "memory": [4, 16], "full_w": [150, 250], "count": [4, 2]}
SMALL = {"jobs": 40, "vms": 6, "failure_scale_s": 2_000, "duration_spread": 0.8}


def assert_conservation(state):
    """Every application that has arrived is finished, in the backlog or on exactly one running VM."""
    scratch = np.empty(len(state.links), int)
    present = list(scratch[: linked_list.copy_nodes(state.links, get_backlog_head(state), scratch)])
    assert len(present) == state.waiting_app_count + state.down_app_count
    for vm in range(len(state.cpu)):
        apps = scratch[: linked_list.copy_nodes(state.links, get_list_head(state, vm), scratch)]
        assert state.status[vm] == ON or not len(apps)
        assert state.app_cpu[apps].sum() == pytest.approx(state.used_cpu[vm])
        assert state.app_cpu[apps].sum() <= state.cpu[vm] * (1 + 1e-8)
        assert state.app_memory[apps].sum() <= state.memory[vm] * (1 + 1e-8)
        present += list(apps)
    assert len(set(present)) == len(present) == state.arrived_count - state.finished_count
    if state.done:  # each ran for exactly its lifetime: the rest of its time is accounted for as delay
        delay_s = state.finish_s - state.arrival_s - state.duration_s
        assert delay_s.min() > -1e-6
        assert delay_s.sum() == pytest.approx(state.waiting_s + state.downtime_s, abs=1e-3)


def perturb_future_state(state):
    return perturb_later_jobs(state, state.job_cpu)

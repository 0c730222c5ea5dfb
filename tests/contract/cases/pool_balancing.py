import numpy as np
import pytest

from cloudenvs.envs.pool_balancing.state import (
    PLACE,
    SELECT_CLUSTER,
    get_displaced_head,
    get_displaced_row,
    get_first_slot,
)
from cloudenvs.kernels import linked_list
from contract.cases import JOBS, perturb_later_jobs

TRACE, MACHINES = JOBS, {"cpu": [4, 8], "memory": [4, 16], "domain": [7, 3], "count": [4, 2]}
SMALL = {
    "jobs": 40,
    "hosts": 6,
    "cluster_size": 2,
    "vm_size": 0.2,
    "outage_rate": 0.02,
    "duration_spread": 0.8,
}


def get_list_nodes(state, head):
    scratch = np.empty(len(state.links), int)
    return scratch[: linked_list.copy_nodes(state.links, head, scratch)]


def get_host_slots(state, host):
    return get_first_slot(state, host) + np.arange(state.hosted_vm_count[host])


def assert_conservation(state):
    """Every VM that has arrived is finished, queued, being placed or on one host that is up and has room."""
    job_count, present = len(state.arrival_s), []
    for host in range(state.host_count):
        vms = state.vm_id[get_host_slots(state, host)]
        assert state.is_up[host] or not len(vms)
        assert len(vms) <= state.vms_per_host
        assert np.all(
            state.request[get_host_slots(state, host)].sum(axis=0) <= state.capacity[host] * (1 + 1e-8)
        )
        assert np.all(state.task_domain[vms % job_count] == state.domain[host])
        present += list(vms)
    queued_tasks = np.flatnonzero(state.is_queued)
    for domain, queue_length in enumerate(state.queue_length):
        rows = get_displaced_row(state, get_list_nodes(state, get_displaced_head(state, domain)))
        assert queue_length == len(rows) + np.count_nonzero(state.task_domain[queued_tasks] == domain)
        present += list(state.vm_id[rows])
    for task in queued_tasks:
        present += [task + replica * job_count for replica in range(state.task_vm_count[task])]
    if not state.done and state.phase in (PLACE, SELECT_CLUSTER):
        present += [state.vm_id[state.vm] + replica * job_count for replica in range(state.pending_vm_count)]
    arrived_count = state.task_vm_count[: state.arrived_count].sum()
    assert len(set(present)) == len(present) == arrived_count - state.finished_vm_count
    if state.done:
        assert not present
        assert np.all(state.finish_s - state.arrival_s >= state.duration_s - 1e-6)
        assert state.load == pytest.approx(0, abs=1e-9)


def perturb_future_state(state):
    return perturb_later_jobs(state, state.job_cpu)

import numpy as np
import pytest

from cloudenvs.envs.thermal_migration.state import INITIAL_PLACEMENT, get_list_head
from cloudenvs.kernels import linked_list
from contract.cases import USAGE

TRACE = USAGE
MACHINES = {
    "cores": [4, 8],
    "core_mips": [2500, 3000],
    "memory_mb": [16e3, 64e3],
    "idle_w": [60, 90],
    "full_w": [110, 200],
    "count": [4, 2],
}
SMALL = {"hosts": 10, "vms": 12, "samples": 16}


def assert_conservation(state):
    listed_host = np.full(len(state.host), -1)
    scratch = np.empty(len(state.links), int)
    for host in range(len(state.capacity)):
        vms = scratch[: linked_list.copy_nodes(state.links, get_list_head(state, host), scratch)]
        assert np.all(listed_host[vms] == -1)
        listed_host[vms] = host
    assert np.array_equal(listed_host, state.host)
    unplaced_count = len(listed_host) - state.moving_vm if state.phase == INITIAL_PLACEMENT else 0
    assert (listed_host < 0).sum() == unplaced_count + state.deleted_vm_count
    if not state.config.delete_idle_vms:
        assert state.deleted_vm_count == 0
    if not state.config.memory_only_at_start:
        expected_memory_mb = np.zeros(len(state.capacity))
        np.add.at(expected_memory_mb, listed_host[listed_host >= 0], state.vm_memory_mb[listed_host >= 0])
        move_count = 0 if state.done else state.move_count
        np.add.at(
            expected_memory_mb, state.move_host[:move_count], state.vm_memory_mb[state.move_vm[:move_count]]
        )
        assert expected_memory_mb == pytest.approx(state.used_memory_mb)
        assert np.all(expected_memory_mb <= state.memory_mb)


def perturb_future_state(state):
    """Change the seed of later samples. The next sample is already generated, so the one after differs."""
    state.seed += 1_000
    return 2 * state.interval_s

import numpy as np

from cloudenvs.envs.edge_clustering.state import SELECT_TASK
from contract.cases import JOBS, perturb_later_jobs

TRACE, MACHINES = JOBS, {"speed": [1, 3], "count": [4, 2]}
SMALL = {"jobs": 40, "devices": 5, "window": 3, "uptime": 5, "downtime": 1, "load": 0.9}


def assert_conservation(state):
    """Every task that has arrived is finished, on present devices, or queued exactly once."""
    assert state.is_present[state.device_task >= 0].all()
    running = set(state.device_task[state.device_task >= 0]) | (
        {state.task} if state.phase != SELECT_TASK else set()
    )
    queued = [*state.window[: state.window_task_count], *state.overflow[: state.overflow_count]]
    queued += range(state.next_window_task, state.arrived_task_count)
    assert len(queued) == state.waiting_task_count
    assert (
        len(running | set(queued))
        == len(running) + len(queued)
        == state.arrived_task_count - state.finished_task_count
    )
    if state.done:
        assert np.isclose(state.flow_time_sum_s, (state.finish_s - state.arrival_s).sum())


def perturb_future_state(state):
    return perturb_later_jobs(state)

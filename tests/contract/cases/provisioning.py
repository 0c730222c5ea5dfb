import numpy as np

from contract.cases import JOBS, perturb_later_jobs

SMALL = {"jobs": 60}
TRACE, MACHINES = JOBS, {"speed": [1, 3], "count": [4, 2]}


def assert_conservation(state):
    assert state.finished_job_count + state.queue_length.sum() == state.job
    assert state.active_job_count == state.queue_length.sum()
    if state.done:
        assert state.finished_job_count == len(state.arrival_s)
        assert np.all(state.finish_s >= state.arrival_s)


def perturb_future_state(state):
    return perturb_later_jobs(state, state.duration_estimate_s)

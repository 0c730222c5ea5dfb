import numpy as np
import pytest

from cloudenvs.envs.common.relaxations import compute_min_mean_busy_time, compute_srpt_flow_time

ARRIVAL_S, RUN_S = np.array([0.0, 1.0]), np.array([4.0, 1.0])


def test_srpt_preempts_a_long_job_for_a_short_one():
    assert compute_srpt_flow_time(ARRIVAL_S, RUN_S) == pytest.approx((5 + 1) / 2)


def test_mean_busy_time_uses_the_centroid_of_preempted_work():
    """The long job runs from 0 to 1 and from 2 to 5."""
    assert compute_min_mean_busy_time(ARRIVAL_S, RUN_S) == pytest.approx(((0.5 + 3 * 3.5) / 4 + 0.5) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_both_optima_match_a_simulation_in_unit_time_steps(seed):
    random = np.random.default_rng(seed)
    arrival_s, run_s = np.sort(random.integers(0, 150, 60)), random.integers(1, 9, 60)

    def simulate(by_remaining):
        remaining_s, flow_s, centroid_s = run_s.copy(), 0, 0
        for now_s in range(arrival_s[-1] + run_s.sum()):
            ready = np.flatnonzero((arrival_s <= now_s) & (remaining_s > 0))
            flow_s += len(ready)
            if len(ready):
                job = ready[(remaining_s if by_remaining else run_s)[ready].argmin()]
                remaining_s[job] -= 1
                centroid_s += (now_s + 0.5 - arrival_s[job]) / run_s[job]
        return flow_s / 60, centroid_s / 60

    assert compute_srpt_flow_time(arrival_s, run_s) == pytest.approx(simulate(True)[0])
    assert compute_min_mean_busy_time(arrival_s, run_s) == pytest.approx(simulate(False)[1])

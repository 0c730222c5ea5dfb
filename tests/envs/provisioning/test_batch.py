import pytest

import cloudenvs

IDEAL_VMS = {"vms": 2, "speeds": [1.0], "background_load": 0, "failure_rate": 0}
pytestmark = pytest.mark.xdist_group("provisioning")


def evaluate_batch(**config):
    return cloudenvs.evaluate("provisioning", ["shortest-queue"], 1, **IDEAL_VMS, **config).iloc[0]


@pytest.mark.parametrize(
    ("job_count", "utilization", "turnaround_s"), [(4, 1.0, 150), (3, 0.75, 400 / 3)], ids=["even", "odd"]
)
@pytest.mark.parametrize("load", [0.85, None])
def test_a_batch_is_measured_until_its_last_finish(job_count, utilization, turnaround_s, load):
    """Jobs of 100 s on two VMs end at 100 s and 200 s."""
    metrics = evaluate_batch(trace=cloudenvs.Jobs([50] * job_count, [100] * job_count), load=load)
    assert metrics["utilization"] == pytest.approx(utilization)
    assert metrics["horizon_throughput"] == pytest.approx(job_count / 200)
    assert metrics["horizon_turnaround_s"] == pytest.approx(turnaround_s)


def test_a_generated_batch_of_equal_jobs_keeps_all_vms_busy():
    assert evaluate_batch(jobs=4, arrival_gap_s=0, duration_spread=0)["utilization"] == pytest.approx(1)


def test_a_horizon_before_the_first_finish_extends_to_the_last_finish():
    metrics = evaluate_batch(trace=cloudenvs.Jobs([0, 1], [100, 100]), load=None)
    assert (metrics["horizon_throughput"], metrics["horizon_turnaround_s"]) == pytest.approx((2 / 101, 100))

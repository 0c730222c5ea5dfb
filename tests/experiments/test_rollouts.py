"""No thread stores a chunk after a run has ended with an error."""

import threading

import pytest

import cloudenvs
from cloudenvs.engine.bound_policy import BoundPolicy


@pytest.mark.parametrize("failure_source", ["callback", "rollout"])
def test_a_chunk_that_finishes_after_an_error_is_not_stored(monkeypatch, failure_source):
    """Stored behind the truncated line of a failed write, such a chunk would corrupt the checkpoint."""
    run_rollouts = BoundPolicy.run_rollouts
    both_finished, has_raised = threading.Barrier(2, timeout=600), threading.Event()
    threads, finished_counts = [], []

    def run_delayed_rollouts(policy, seeds):
        metrics = run_rollouts(policy, seeds)
        threads.append(threading.current_thread())
        both_finished.wait()
        if seeds[0] == 1:
            has_raised.wait(600)
        elif failure_source == "rollout":
            raise OSError("first error")
        return metrics

    def record_progress(label, finished_count, total):
        if finished_count:
            finished_counts.append(finished_count)
            if failure_source == "callback" and finished_count == 1:
                raise OSError("first error")

    monkeypatch.setattr(BoundPolicy, "run_rollouts", run_delayed_rollouts)
    with pytest.raises(OSError, match="first error"):
        cloudenvs.evaluate("provisioning", "random", 2, threads=2, progress=record_progress)
    has_raised.set()
    for thread in threads:
        thread.join()
    assert finished_counts == {"callback": [1], "rollout": []}[failure_source]

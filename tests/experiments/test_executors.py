import os
import signal
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import cloudenvs
from cloudenvs.experiments.dask_executor import connect_cluster

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def create_policies():
    """Return local functions, which are pickled by value."""
    return {
        "fvpre": "fvpre",
        "scorer": cloudenvs.scorer(lambda row, context: row[1]),
        "function": lambda observation: observation["candidates"][:, 0].argmin(),
    }


def test_results_on_dask_equal_local_ones_even_when_a_worker_is_killed(client):
    worker_pids = list(client.run(os.getpid).values())[:1]

    def kill_worker(label, finished, total):
        if finished and worker_pids:
            os.kill(worker_pids.pop(), signal.SIGKILL)

    remote = cloudenvs.evaluate(
        "provisioning", create_policies(), 30, executor=client.get_executor(), progress=kill_worker
    )
    assert not worker_pids
    assert remote.equals(cloudenvs.evaluate("provisioning", create_policies(), 30))


@pytest.mark.parametrize("uses_address", [False, True])
def test_each_dask_worker_receives_each_trace_once(client, tmp_path, uses_address):
    log = tmp_path / "received.txt"

    def restore_trace(*columns):
        with log.open("a") as file:
            print(os.getpid(), len(columns[0]), file=file)
        return cloudenvs.Jobs(*columns)

    class CountedJobs(cloudenvs.Jobs):
        def __reduce__(self):
            return restore_trace, (self.arrival, self.duration)

    traces = {f"{size} jobs": CountedJobs(np.arange(size), np.ones(size)) for size in (50, 60)}
    arguments = {"policies": ["random", "size-aware"], "episodes": 8, "trace": traces, "jobs": 20}
    with connect_cluster(client.scheduler.address) if uses_address else client.get_executor() as executor:
        remote = cloudenvs.evaluate("provisioning", executor=executor, **arguments)
    counts = Counter(log.read_text().splitlines())
    assert set(counts.values()) == {1}
    assert {line.split()[1] for line in counts} == {"50", "60"}
    assert not client.list_datasets()
    assert remote.equals(cloudenvs.evaluate("provisioning", **arguments))


def test_a_thread_pool_gives_the_same_results():
    with ThreadPoolExecutor(2) as executor:
        threaded = cloudenvs.evaluate("provisioning", create_policies(), 5, executor=executor)
    assert threaded.equals(cloudenvs.evaluate("provisioning", create_policies(), 5))


def test_a_scorer_runs_in_a_process_pool():
    policy = create_policies()["scorer"]
    with ProcessPoolExecutor(1) as executor:
        remote = cloudenvs.evaluate("provisioning", [policy], 5, executor=executor)
    assert remote.equals(cloudenvs.evaluate("provisioning", [policy], 5))

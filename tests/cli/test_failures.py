"""A full disk or a failing cluster gives a one-line error, and loses nothing."""

import errno
import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

from cloudenvs import evaluate
from cloudenvs.errors import InputError
from cloudenvs.experiments.benchmark.checkpoint import BenchmarkCheckpoint
from cloudenvs.filesystem import write_files

BENCH = ("bench", "provisioning", "--policy", "random", "--out", "out")


@contextmanager
def limit_file_size(size_bytes):
    """Make writes fail part way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def empty_cluster(monkeypatch):
    monkeypatch.setattr("cloudenvs.experiments.dask_executor.POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr("cloudenvs.experiments.dask_executor.CONNECT_TIMEOUT_S", 2)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster


def test_a_full_disk_names_the_checkpoint_and_the_run_resumes(cloudenvs):
    expected = evaluate("provisioning", "random", episodes=40)
    with limit_file_size(4_000):
        outcome = cloudenvs(*BENCH, "--episodes", 40)
    (line,) = outcome.err.splitlines()
    assert (outcome.status, "Cannot write out/unfinished.jsonl" in line, "--resume" in line) == (
        2,
        True,
        True,
    )
    assert cloudenvs(*BENCH, "--episodes", 40, "--resume").status == 0
    assert pd.read_csv("out/results.csv")["cost"].tolist() == pytest.approx(expected["cost"].tolist())


def test_a_full_disk_leaves_every_earlier_file_unchanged(tmp_path):
    earlier = {"results.csv": "earlier rows", "run.json": "earlier run"}
    write_files(tmp_path, earlier)
    with pytest.raises(InputError, match=r"Cannot write .*run\.json"), limit_file_size(100):
        write_files(tmp_path, {"results.csv": "later rows", "run.json": "x" * 200})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


def test_a_full_disk_leaves_an_earlier_replay_unchanged(cloudenvs):
    command = ("render", "provisioning", "--policy", "random", "--frames", 2, "--overwrite")
    cloudenvs(*command)
    earlier = Path("provisioning.gif").read_bytes()
    with limit_file_size(1_000):
        outcome = cloudenvs(*command)
    assert (outcome.status, "Cannot write provisioning.gif" in outcome.err) == (2, True)
    assert Path("provisioning.gif").read_bytes() == earlier


def test_an_unhandled_os_error_is_one_line_that_names_the_file(cloudenvs, monkeypatch):
    def raise_disk_full(path, *_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(Path, "mkdir", raise_disk_full)
    outcome = cloudenvs("bench", "provisioning", "--policy", "random")
    assert (outcome.status, outcome.err) == (2, "Error: results: No space left on device.\n")


def test_a_cluster_without_workers_is_reported_and_times_out(cloudenvs, empty_cluster, monkeypatch):
    monkeypatch.setenv("CLOUDENVS_WORKER_TIMEOUT", "0.1")
    outcome = cloudenvs(*BENCH, "--episodes", 2, "--scheduler", empty_cluster.scheduler_address)
    assert outcome.status == 2
    assert "Waiting up to 0.1 s for a Dask worker" in outcome.err
    assert "had no workers for 0.1 s" in outcome.err


def test_finished_rows_survive_a_lost_scheduler(cloudenvs, empty_cluster, monkeypatch):
    append_chunk = BenchmarkCheckpoint.append_chunk

    def append_chunk_and_close_cluster(*arguments):
        append_chunk(*arguments)
        empty_cluster.close()

    command = (*BENCH, "--policy", "round-robin", "--episodes", 2)
    empty_cluster.scale(1)
    with monkeypatch.context() as patch:
        patch.setattr(BenchmarkCheckpoint, "append_chunk", append_chunk_and_close_cluster)
        outcome = cloudenvs(*command, "--scheduler", empty_cluster.scheduler_address)
    assert (outcome.status, "Lost the connection to the Dask scheduler" in outcome.err) == (2, True)
    assert '"seed": [0]' in Path("out/unfinished.jsonl").read_text()
    assert cloudenvs(*command, "--resume").status == 0
    assert pd.read_csv("out/results.csv")["seed"].tolist() == [0, 1, 0, 1]

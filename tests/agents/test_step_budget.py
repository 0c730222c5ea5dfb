"""With `steps`, the seed alone determines the agent."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from cloudenvs import InputError, evaluate
from cloudenvs.cli import main
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.checkpoint import CHECKPOINT_FILE, FORMAT, VERSION
from cloudenvs_agents.storage import load_arrays
from cloudenvs_agents.training import train
from cloudenvs_agents.training_setup import FIRST_VALIDATION_SEED

pytestmark = pytest.mark.xdist_group("provisioning")
train_briefly = partial(train, "provisioning", jobs=10, threads=1)


def read_run(directory):
    """Return the final state of the learner, the best agent, and the curve without its times."""
    state = load_arrays(directory / CHECKPOINT_FILE, FORMAT, VERSION)[0]
    curve = pd.read_csv(directory / "curve.csv").drop(columns="seconds")
    return state, dict(Agent.load(directory / "agent.safetensors").tensors), curve.to_numpy()


def interrupt_after_an_update(record, costs):
    if record.steps:
        raise KeyboardInterrupt


@pytest.mark.parametrize(("algorithm", "steps"), [("pg", 1_000), ("es", 30_000), ("ppo", 40_000)])
def test_neither_threads_nor_a_resume_change_the_agent(algorithm, steps, tmp_path):
    train_briefly(algorithm=algorithm, steps=steps, out=tmp_path / "plain")
    with pytest.raises(KeyboardInterrupt):
        train_briefly(
            algorithm=algorithm,
            steps=steps,
            out=tmp_path / "resumed",
            threads=3,
            on_validation=interrupt_after_an_update,
        )
    assert read_run(tmp_path / "resumed")[2][-1, 0] < steps
    agent = train_briefly(steps=steps, out=tmp_path / "resumed", threads=2)
    assert agent.training["algorithm"] == algorithm
    np.testing.assert_equal(read_run(tmp_path / "resumed"), read_run(tmp_path / "plain"))


def test_a_dask_cluster_gives_the_local_agent(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        for algorithm in ("pg", "es"):
            count_before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            arguments = ["train", "provisioning", "--set", "jobs=10", "--steps", "6e2", "--algo", algorithm]
            with pytest.raises(SystemExit, match="0"):
                main(
                    [*arguments, "--out", str(tmp_path / algorithm), "--scheduler", cluster.scheduler_address]
                )
            assert client.run(lambda dask_worker: dask_worker.state.executed_count) != count_before
            train_briefly(algorithm=algorithm, steps=600, out=tmp_path / f"local-{algorithm}")
            np.testing.assert_equal(read_run(tmp_path / algorithm), read_run(tmp_path / f"local-{algorithm}"))


def test_the_default_is_pg_unless_a_default_directory_has_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train_briefly(steps=1, out="new").training["algorithm"] == "pg"
    train_briefly(steps=1, algorithm="es")
    assert train_briefly(steps=1).training["algorithm"] == "es"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps must be an integer"),
        ({"steps": 1.5}, "steps must be an integer"),
        ({"steps": 10, "minutes": 1}, "not both"),
        ({"layer_widths": (8,)}, "layer_widths must be two integers"),
        ({"layer_widths": (8, 0)}, "layer width must be an integer from 1"),
        ({"layer_widths": (8, 8), "warm_start": "es"}, r"es has \(32, 16\)"),
        ({"hyperparameters": {"horizn": 1}}, "Did you mean 'horizon'"),
        ({"hyperparameters": {"group_size": 1}}, "group_size=1"),
        ({"hyperparameters": {"no_op_bonus": 1}}, "is_pass"),
        ({"hyperparameters": {"no_op_priors": {"placing": 0.5}}}, "context feature 'placing'"),
    ],
)
def test_a_bad_argument_is_rejected_and_leaves_no_directory(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train_briefly(out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_validation_episodes_sets_the_episodes_that_select_the_agent(tmp_path):
    agent = train_briefly(steps=100, validation_episodes=7, out=tmp_path)
    table = evaluate("provisioning", [agent.to_policy()], 7, FIRST_VALIDATION_SEED, jobs=10)
    assert agent.training["validation_cost"] == pytest.approx(table["cost"].mean())
    with pytest.raises(InputError, match="another validation_episodes"):
        train_briefly(steps=200, validation_episodes=8, out=tmp_path)
    with pytest.raises(InputError, match="validation_episodes"):
        train_briefly(steps=100, validation_episodes=0, out=tmp_path / "other")

import errno
import os
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from cloudenvs import InputError
from cloudenvs_agents.agent import AGENT_FILE, Agent
from cloudenvs_agents.checkpoint import CHECKPOINT_FILE
from cloudenvs_agents.event_writer import EventWriter
from cloudenvs_agents.training import train

train_briefly = partial(train, "provisioning", minutes=0.0001, threads=1, jobs=30)
pytestmark = pytest.mark.xdist_group("provisioning")


def test_a_second_run_is_rejected_while_the_first_holds_the_directory(tmp_path):
    def start_second_run(record, costs):
        with pytest.raises(InputError, match="Another run is training"):
            train_briefly(out=tmp_path)

    train_briefly(out=tmp_path, on_validation=start_second_run)
    assert train_briefly(out=tmp_path).training["seed"] == 0


def test_a_directory_with_another_run_is_unchanged(tmp_path):
    train_briefly(out=tmp_path)
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="another seed"):
        train_briefly(out=tmp_path, seed=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_an_agent_without_a_checkpoint_is_replaced_only_by_its_own_run(tmp_path):
    agent = train_briefly(out=tmp_path)
    replace(agent, training={**agent.training, "steps": 0}).save(tmp_path / AGENT_FILE)
    (tmp_path / CHECKPOINT_FILE).unlink()
    with pytest.raises(InputError, match="another seed"):
        train_briefly(out=tmp_path, seed=1)
    assert Agent.load(tmp_path / AGENT_FILE).training["seed"] == 0
    train_briefly(out=tmp_path)
    assert (tmp_path / CHECKPOINT_FILE).exists()


def test_a_full_disk_names_the_file_and_keeps_the_earlier_checkpoint(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train_briefly(out=tmp_path)
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*(agent|checkpoint)\.safetensors'"):
        train_briefly(
            out=tmp_path, minutes=(pd.read_csv(tmp_path / "curve.csv")["seconds"].max() + 0.01) / 60
        )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_a_full_disk_names_the_tensorboard_file(tmp_path, monkeypatch):
    def raise_disk_full(self, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("cloudenvs_agents.event_writer.RecordWriter.write", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*tfevents"):
        EventWriter(tmp_path).write({"cost": 1.0}, {"cost": ()})

import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import cloudenvs
from cloudenvs_agents import SHIPPED_DIRECTORY, storage
from cloudenvs_agents.agent import FORMAT, VERSION, Agent

SOURCE = SHIPPED_DIRECTORY / "provisioning-es.safetensors"
pytestmark = pytest.mark.xdist_group("provisioning")


def test_a_saved_agent_has_the_same_cost_when_loaded_by_path(tmp_path):
    Agent.load(SOURCE).save(tmp_path / "agent.safetensors")
    policies = ["es", tmp_path / "agent.safetensors", str(tmp_path)]
    table = cloudenvs.evaluate("provisioning", policies, episodes=1)
    assert table["cost"].nunique() == 1
    assert set(table["kind"]) == {"learned"}
    assert [path.name for path in tmp_path.iterdir()] == ["agent.safetensors"]


def test_the_file_records_the_training_settings():
    with safetensors.safe_open(SOURCE, framework="numpy") as file:
        metadata = file.metadata()
    header = json.loads(metadata["header"])
    assert (metadata["version"], header["environment"]) == ("1", "provisioning")
    assert header["candidate features"][0] == "finish_time"
    assert {"algorithm", "seed", "config", "settings", "warm_start"} <= set(header["training"])


def rewrite_file(path, version=VERSION, **changes):
    tensors, header = storage.load_arrays(SOURCE, FORMAT, VERSION)
    storage.save_arrays(path, FORMAT, version, tensors | changes.pop("tensors", {}), header | changes)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no file"),
        (lambda path: path.write_bytes(SOURCE.read_bytes()[:-100]), "corrupt"),
        (lambda path: path.write_bytes(SOURCE.read_bytes()[:-4] + b"\0\0\0\1"), "checksum"),
        (lambda path: path.write_bytes(pickle.dumps(print)), "corrupt, or not a cloudenvs agent"),
        (lambda path: safetensors.numpy.save_file({"w": np.zeros(1)}, path), "not a cloudenvs agent"),
        (lambda path: rewrite_file(path, version=2), "format version 2"),
        (
            lambda path: rewrite_file(path, **{"candidate features": ["speed"]}),
            r"candidate features \['speed'\]",
        ),
        (
            lambda path: rewrite_file(path, tensors={"from_row": np.zeros((2, 2), np.float32)}),
            r"'from_row' has shape \(2, 2\)",
        ),
        (
            lambda path: Agent.load(SHIPPED_DIRECTORY / "consolidation-es.safetensors").save(path),
            "is for consolidation",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_rejected_with_the_reason(tmp_path, write, message):
    write(tmp_path / "agent.safetensors")
    with pytest.raises(cloudenvs.InputError, match=message):
        cloudenvs.evaluate("provisioning", [tmp_path / "agent.safetensors"], episodes=1)

from dataclasses import replace

import pytest
from PIL import Image

from cloudenvs import InputError, Jobs
from cloudenvs.experiments import replay
from cloudenvs.experiments.replay import record_replay
from cloudenvs.registry import load_definition


def test_a_python_policy_is_replayed_on_a_trace_object(tmp_path, capsys):
    def choose_first_vm(observation):
        return 0

    trace = Jobs(arrival=[0, 1, 2, 4], duration=[5, 7, 3, 9])
    recorded = record_replay("provisioning", choose_first_vm, str(tmp_path / "a.gif"), trace=trace, fps=10)
    assert recorded == (tmp_path / "a.gif", "choose_first_vm", 5)
    with Image.open(recorded.path) as gif:
        assert (gif.n_frames, gif.info["duration"]) == (5, 100)
    assert capsys.readouterr() == ("", "")


def test_an_environment_without_a_renderer_is_rejected(monkeypatch):
    definition = replace(load_definition("provisioning"), load_renderer=None)
    monkeypatch.setattr(replay, "load_definition", lambda _: definition)
    with pytest.raises(InputError, match="no load_renderer"):
        record_replay("provisioning", "random")


def test_an_environment_without_a_paper_policy_requires_a_policy(monkeypatch):
    monkeypatch.setattr(replay, "get_paper_policy", lambda _: None)
    with pytest.raises(InputError, match="Add --policy"):
        record_replay("provisioning")

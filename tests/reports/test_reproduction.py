import pandas as pd
import pytest

from cloudenvs import InputError
from cloudenvs.experiments.reproduction import runner
from cloudenvs.registry import BUILT_IN_NAMES, ENVIRONMENTS
from cloudenvs.reports.reproduction import reproduce_paper


def test_the_returned_claims_are_those_in_the_files(tmp_path, capsys):
    directory, (paper,) = reproduce_paper("cloudenvs/Provisioning-v0", str(tmp_path), episodes=2)
    verdicts = pd.read_csv(directory / "claims.csv").set_index("claim")["verdict"].to_dict()
    assert verdicts == {claim.subject: claim.verdict for claim in paper.results.claims}
    assert "reproduce provisioning --episodes 2" in (tmp_path / "claims.html").read_text(encoding="utf-8")
    assert capsys.readouterr() == ("", "")


def test_an_environment_without_a_paper_is_skipped_unless_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS, "no-paper", "cloudenvs/NoPaper-v0")
    monkeypatch.setattr(runner, "_load_fetched_trace", lambda _: [])
    assert tuple(workload.environment for workload in runner.select_workloads([], [])) == BUILT_IN_NAMES
    with pytest.raises(InputError, match="no-paper has no paper"):
        reproduce_paper("no-paper", tmp_path)
    assert not list(tmp_path.iterdir())

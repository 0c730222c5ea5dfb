import runpy
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import cloudenvs
from cloudenvs.policies import registry

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("example", "winner", "loser"),
    [
        ("my_heuristic", "patient", "fvpre"),
        ("my_trace", "size-aware", "fvpre"),
        ("cleanrl_ppo", "mine", "random"),
        ("pytorch_loop", "mine", "random"),
        ("skrl_ppo", "mine", "random"),
        ("stable_baselines", "mine", "random"),
        ("torchrl_ppo", "mine", "random"),
    ],
)
def test_an_example_beats_its_baseline_with_default_arguments(
    example, winner, loser, monkeypatch, capsys, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [example])
    runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    costs = {row[0]: float(row[1]) for row in rows if row and row[0] in (winner, loser)}
    assert 0 < costs[winner] < 0.95 * costs[loser]


def test_the_detector_example_saves_energy_by_consolidating(capsys):
    runpy.run_path(str(EXAMPLES / "my_detector.py"), run_name="__main__")
    (row,) = (line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("peak"))
    without_migration = cloudenvs.evaluate("thermal-migration", ["npa"], episodes=3)
    assert 0 < float(row[2]) < 0.7 * without_migration["energy_kwh"].mean()
    assert float(row[3]) > 0


def test_another_packages_entry_point_adds_its_policies(monkeypatch):
    project = tomllib.loads((EXAMPLES / "my_package/pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    installed = [
        *registry.entry_points(group=group),
        *(EntryPoint(*entry, group) for entry in entries.items()),
    ]
    monkeypatch.syspath_prepend(EXAMPLES / "my_package")
    monkeypatch.setattr(registry, "entry_points", lambda group: installed)
    monkeypatch.setattr(registry, "_list_entry_points", registry._list_entry_points.__wrapped__)
    assert cloudenvs.list_policies("provisioning")[-1] == "fastest-idle"
    costs = (
        cloudenvs.evaluate("provisioning", ["fastest-idle", "random"], 20).groupby("policy")["cost"].mean()
    )
    assert costs["fastest-idle"] < costs["random"]

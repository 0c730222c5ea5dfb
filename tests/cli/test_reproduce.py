import shlex
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from cloudenvs.cli.commands.reproduce import reproduce
from cloudenvs.errors import InputError
from cloudenvs.traces import download


@pytest.fixture
def run_reproduce(tmp_path, monkeypatch, capsys):
    """Run the command in an empty directory, with nothing fetched, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(download, "_get_trace_directory", lambda name: tmp_path / "fetched" / name)
    monkeypatch.setattr(download, "_download_file", lambda *_: pytest.fail("tried to download"))
    app = typer.Typer()
    app.command()(reproduce)

    def run_command(arguments):
        app(shlex.split(arguments), standalone_mode=False)
        return capsys.readouterr().out

    return run_command


def write_jobs(name):
    random = np.random.default_rng(0)
    jobs = {"arrival": np.arange(400.0), "duration": random.uniform(1, 900, 400), "cpu": 0.1, "memory": 0.1}
    pd.DataFrame(jobs).to_csv(name, index=False)


def write_usage(name):
    pd.DataFrame(np.random.default_rng(0).integers(5, 90, (12, 16))).add_prefix("vm").to_csv(
        name, index=False
    )


def test_the_terminal_the_page_and_the_csv_show_the_same_claims(run_reproduce):
    printed = run_reproduce("provisioning --episodes 5")
    (directory,) = Path("results").iterdir()
    table, page = (
        pd.read_csv(directory / "claims.csv"),
        (directory / "claims.html").read_text(encoding="utf-8"),
    )
    assert all(claim in printed and claim in page for claim in table["claim"])
    assert f"{table['measured'][0]:.4g} ±{table['margin'][0]:.2g} s" in printed
    assert "generated data, as the paper did" in printed
    assert "cloudenvs reproduce provisioning --episodes 5 --seed 0" in page
    assert "http" not in page.replace("http-equiv", "")


def test_one_episode_gives_no_interval(run_reproduce):
    run_reproduce("pool-balancing --episodes 1 --out out")
    assert pd.read_csv("out/claims.csv")["margin"].isna().all()


def test_given_traces_drive_the_papers_that_ran_on_traces(run_reproduce):
    write_jobs("log.csv")
    write_usage("day.csv")
    run_reproduce(
        "--trace log.csv --trace-format jobs-csv "
        "--trace day.csv --trace-format usage-csv --episodes 2 --out out"
    )
    data = pd.read_csv("out/claims.csv").groupby("environment", sort=False)["data"].first()
    assert [text[:13] for text in data] == ["generated dat"] * 3 + ["the trace log", "the trace day"]


def test_a_fetched_trace_is_used_and_a_missing_one_is_not_downloaded(run_reproduce, shared):
    assert "cloudenvs fetch google2011" in run_reproduce("consolidation --episodes 1")
    Path("fetched").mkdir()
    Path("fetched/google2011").symlink_to(shared / "traces/google2011/task_events")
    assert "the trace google2011 (89,314 tasks" in run_reproduce("consolidation --episodes 1")


def test_a_traces_name_is_escaped(run_reproduce):
    write_jobs("<script>.csv")
    assert "the trace <script>" in run_reproduce("provisioning --trace '<script>.csv' --episodes 2 --out out")
    page = Path("out/claims.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "the trace <script>" in unescape(page)


def test_earlier_claims_are_replaced_only_on_request(run_reproduce):
    Path("claims.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        run_reproduce("provisioning --episodes 2 --out .")
    assert Path("claims.csv").read_text() == "mine"
    run_reproduce("provisioning --episodes 2 --out . --overwrite")
    assert Path("claims.csv").read_text().startswith("environment,claim")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("provisoning", "Did you mean 'provisioning'"),
        ("provisioning --episodes 0", "episodes"),
        ("provisioning --trace day.csv --trace-format usage-csv", "provisioning cannot replay day"),
        ("--trace day.csv --trace-format usage-csv --trace-format swf", "once for each"),
        ("--split test", "add --trace"),
        ("--out day.csv", "not a directory"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run_reproduce, arguments, message):
    write_usage("day.csv")
    with pytest.raises(InputError, match=message):
        run_reproduce(arguments)
    assert not Path("results").exists()

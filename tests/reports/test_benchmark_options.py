"""What a ranking says it simulated, and the options `reference`, `metrics`, `variants` and `record`."""

import json
from html import unescape

import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cloudenvs
from cloudenvs.cli.ranking import ResultPrinter
from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.experiments.statistics import apply_holm_correction, rank
from cloudenvs.reports import benchmark_page, export, figures, record_figures, tables
from helpers.result_factories import make_table

POLICIES = ["random", "size-aware"]
JOBS = cloudenvs.Jobs(10.0 * np.arange(400), np.full(400, 7.0))
CLUSTER = {"trace": JOBS, "machines": {"speed": [1.0, 2.0]}}


@pytest.fixture
def skip_charts(monkeypatch):
    monkeypatch.setattr(figures, "render_chart", lambda *_: b"")


def test_a_trace_on_given_machines_is_replayed_once_by_default():
    table = cloudenvs.evaluate("provisioning", "size-aware", **CLUSTER)
    assert (table.attrs["scenario"], table["steps"].tolist()) == ("replay", [400])
    assert "all 400 jobs of the trace" in table.attrs["simulation"][0]
    assert len(cloudenvs.lower_bounds("provisioning", **CLUSTER)) == 1
    assert len(cloudenvs.evaluate("provisioning", "size-aware", 3, **CLUSTER)) == 3


def test_a_load_that_is_set_or_swept_selects_the_default_scenario():
    table = cloudenvs.evaluate("provisioning", "size-aware", load=0.5, **CLUSTER)
    assert (table.attrs["scenario"], len(table)) == ("default", 100)
    assert "300 of the trace's 400 jobs" in table.attrs["simulation"][0]
    run = cloudenvs.run_benchmark("provisioning", POLICIES, 2, sweep={"load": [0.5, 0.9]}, **CLUSTER)
    assert [result.scenario for result in run.results] == ["default", "default"]


@pytest.mark.usefixtures("skip_charts")
def test_every_output_states_what_was_simulated_on_which_hardware(tmp_path, capsys):
    run = cloudenvs.run_benchmark("provisioning", POLICIES, output_directory=tmp_path, export=True, **CLUSTER)
    ResultPrinter().show_result(run.results[0], run.traces)
    names = "run.json", "report.html", "export/provisioning.md", "export/provisioning.tex"
    for text in [capsys.readouterr().out, *((tmp_path / name).read_text() for name in names)]:
        assert "all 400 jobs of the trace" in text
    record = json.loads((tmp_path / "run.json").read_text())
    assert "--scenario replay" in record["command"]
    config = record["environments"]["provisioning"]["config"]
    assert config["machines"] == CLUSTER["machines"]
    assert not {"vms", "speeds", "burstiness"} & config.keys()
    repeated = cloudenvs.evaluate("provisioning", POLICIES, 1, scenario="replay", trace=JOBS, **config)
    assert repeated["cost"].equals(run.table["cost"])


def test_the_description_and_the_lower_bound_share_their_episodes(monkeypatch):
    simulated, run_rollouts = [], BoundPolicy.run_rollouts
    monkeypatch.setattr(
        BoundPolicy,
        "run_rollouts",
        lambda policy, seeds: simulated.extend(seeds) or run_rollouts(policy, seeds),
    )
    (result,) = cloudenvs.run_benchmark("provisioning", "size-aware", 15).results
    assert sorted(simulated) == sorted([*range(15)] * 2)
    assert result.lower_bound == cloudenvs.lower_bounds("provisioning", 15)["lower_bound"].mean()


def test_p_values_match_the_exact_signed_rank_distribution_and_holms_method():
    base = np.array([10.0, 20, 30, 40, 50, 60])
    costs = {
        "base": base,
        "worse": base + np.arange(1, 7),
        "mixed": base + np.array([1, -2, -3, -4, -5, -6]),
        "same": base,
    }
    ranking = rank(make_table(costs), reference="base")
    # Of the 64 sign patterns, 2 are as extreme as "worse", and 4 as "mixed".
    expected = {"base": np.nan, "worse": 3 * 2 / 64, "mixed": 2 * 4 / 64, "same": 1}
    assert ranking["p_value"].to_dict() == pytest.approx(expected, nan_ok=True)
    assert ranking["difference"].to_dict() == pytest.approx(
        {"base": 0, "worse": 3.5, "mixed": -19 / 6, "same": 0}
    )
    adjusted = apply_holm_correction(pd.Series([0.01, 0.04, 0.03, 0.005]))
    assert adjusted.tolist() == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.usefixtures("skip_charts")
def test_reference_metrics_and_traces_shape_the_tables():
    traces = {"slow": JOBS, "a<b": cloudenvs.Jobs(JOBS.arrival, np.arange(1.0, 401))}
    run = cloudenvs.run_benchmark(
        "provisioning", POLICIES, 3, trace=traces, reference="random", metrics=["p99_s"]
    )
    (result,) = run.results
    table = tables.build_main_table(result)
    assert list(table) == ["cost", "95% CI", "vs random", "paired 95% CI", "p (Holm)", "p99 (s)"]
    means = run.table.groupby(["policy", "trace"])["cost"].mean().unstack()
    assert table["vs random"]["random"] == "reference"
    difference = (means.loc["size-aware"] - means.loc["random"]).mean()
    assert float(table["vs random"]["size-aware"].replace(",", "")) == pytest.approx(difference, rel=0.01)
    by_trace = tables.build_trace_table(result).replace(",", "", regex=True).astype(float)
    assert list(by_trace) == list(traces)
    assert by_trace.to_numpy() == pytest.approx(means.loc[by_trace.index, list(traces)].to_numpy(), rel=0.01)
    assert "--reference random --metrics p99_s" in run.command
    assert "| policy | slow | a<b |" in unescape(export.build_export_files(run)["provisioning-by-trace.md"])
    assert '<th scope="col">a&lt;b</th>' in benchmark_page.render_report_html(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": "fvpre"}, "reference policy 'fvpre'.*random, size-aware"),
        ({"metrics": ["p98_s"]}, "metric 'p98_s'"),
        ({"metrics": "p99_s"}, "metrics must be a list"),
        ({"observation": "box"}, "observation 'box'"),
        ({"variants": [{"load": -1}]}, r"variants\[0\].*load=-1"),
    ],
)
def test_bad_options_are_rejected_before_the_first_episode(arguments, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        cloudenvs.run_benchmark("provisioning", POLICIES, progress=pytest.fail, **arguments)


def test_records_hold_every_policys_first_episode_in_its_variant(tmp_path):
    variants = [{"jobs": 20}, {"jobs": 30}]
    run = cloudenvs.run_benchmark(
        "provisioning", POLICIES, 4, seed=5, variants=variants, record=True, output_directory=tmp_path
    )
    first_rows = run.table.query("seed == 5").set_index("policy")
    jobs = duckdb.read_parquet(str(tmp_path / "records/provisioning-jobs.parquet")).df()
    turnarounds = (jobs["finish_s"] - jobs["arrival_s"]).groupby(jobs["policy"])
    assert turnarounds.mean().to_dict() == pytest.approx(first_rows["cost"].to_dict())
    assert turnarounds.size().to_dict() == first_rows["steps"].to_dict()
    events = duckdb.read_parquet(str(tmp_path / "records/provisioning-events.parquet")).df()
    assert (events["kind"] == "finish").sum() == len(jobs)
    assert "Queue length over time" in (tmp_path / "report.html").read_text()
    record = json.loads((tmp_path / "run.json").read_text())["environments"]["provisioning"]
    assert [variant["config"]["jobs"] for variant in record["variants"]] == [20, 30]


def test_plots_show_time_weighted_means_and_the_empirical_distribution():
    timeline = pd.DataFrame({"time_s": [0.0, 1, 5], "power_w": [100.0, 20, 0]})
    means = record_figures.compute_interval_means(timeline, "power_w", np.array([0.0, 2, 6, 8]))
    assert means.tolist() == pytest.approx([60, 20, np.nan], nan_ok=True)
    axes = Figure().add_subplot()
    record_figures.plot_cdfs(axes, {"a": np.array([4.0, 1, 2, 2])}, "waiting_time_s")
    assert axes.lines[0].get_xydata().tolist() == [[1, 0], [1, 0.25], [2, 0.5], [2, 0.75], [4, 1]]

"""Every ranking shows the fraction of actions that were masked."""

from dataclasses import replace

import pytest

from cloudenvs.cli.ranking import ResultPrinter
from cloudenvs.experiments.results import Run, Sweep
from cloudenvs.experiments.statistics import rank
from cloudenvs.reports import figures, tables
from cloudenvs.reports.benchmark_page import render_report_html
from cloudenvs.reports.export import format_latex_table, format_markdown_table
from helpers.result_factories import make_result, make_table

TABLE = make_table({"valid": [1, 2], "unmasked": [3, 5], "rare": [6, 9]}).assign(
    steps=[10, 10, 10, 30, 5_000, 5_000], invalid_actions=[0, 0, 10, 15, 1, 0]
)


def test_masked_fraction_is_pooled_over_steps():
    assert rank(TABLE)["masked_fraction"].to_dict() == {"valid": 0, "unmasked": 25 / 40, "rare": 1 / 10_000}


def test_terminal_page_and_exported_tables_show_the_fraction(capsys, monkeypatch):
    monkeypatch.setattr(figures, "render_chart", lambda *_: b"")
    result = make_result(TABLE)
    table = tables.build_main_table(result)
    assert table["masked actions"].tolist() == ["0%", "62.5%", "<0.1%"]
    ResultPrinter().show_result(result, [])
    assert capsys.readouterr().out.count("62.5%") == 2  # the cell and the note
    assert "<td>62.5%</td>" in render_report_html(Run("cloudenvs bench", [result]))
    assert "62.5%" in format_markdown_table(table, "")
    assert r"62.5\%" in format_latex_table(table, "")


@pytest.mark.parametrize(
    "chart", figures.build_result_charts(make_result(TABLE)), ids=lambda chart: chart.name
)
def test_figures_show_the_fraction(chart):
    assert b"(62.5% masked)" in figures.render_chart(chart)


def test_sweeps_show_the_fraction():
    results = [replace(make_result(TABLE), sweep=Sweep("load", "0.5"))]
    cells = tables.build_sweep_table(results)["load=0.5"]
    assert cells.tolist() == ["1.50", "4.00 (62.5% masked)", "7.50 (<0.1% masked)"]
    assert b"(62.5% masked)" in figures.render_chart(figures.build_sweep_chart(results))


def test_a_ranking_without_masked_actions_has_no_column_or_note():
    result = make_result(TABLE.assign(invalid_actions=0))
    assert " masked" not in " ".join(
        [*tables.build_main_table(result).columns, *tables.list_notes(result, [])]
    )

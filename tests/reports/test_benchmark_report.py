import base64
import math
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from cloudenvs.experiments.results import Run, Sweep, TraceRecord
from cloudenvs.reports import figures, tables
from cloudenvs.reports.benchmark_page import render_report_html
from cloudenvs.reports.export import build_export_files
from helpers.result_factories import make_result, make_table

SPECIAL_NAMES = ["<script>", "[red]", "=1+1", r"$\oops{$", "_mine", "策略"]
T_975_2 = 4.302653  # from a table of Student's t, for 2 degrees of freedom


class PageParser(HTMLParser):
    def __init__(self, run=None, html=None):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html or render_report_html(run))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())

    def parse_figures(self):
        images = [link.partition(",")[2] for link in self.links if link.startswith("data:")]
        return [ElementTree.fromstring(base64.b64decode(image)) for image in images]


def make_trace_record(name):
    return TraceRecord(name, "path", "jobs-csv", "abc123", "3 tasks")


@pytest.fixture(scope="module")
def page():
    table = make_table({name: [10**i, 2 * 10**i] for i, name in enumerate(SPECIAL_NAMES)}, trace="<script>")
    return PageParser(
        Run("cloudenvs bench --trace '<script>'", [make_result(table)], [make_trace_record("<script>")])
    )


def test_special_characters_are_escaped_in_the_page(page):
    assert "script" not in page.tags
    assert {*SPECIAL_NAMES, "trace <script>", "cloudenvs bench --trace '<script>'"} <= set(page.texts)


def test_special_characters_are_escaped_in_every_figure(page):
    assert len(page.parse_figures()) == 4
    for svg in page.parse_figures():
        assert set(SPECIAL_NAMES) <= {text.text for text in svg.findall(".//{*}text")}


def test_the_page_is_self_contained(page):
    assert {link[0] if link[0] == "#" else link[:5] for link in page.links} == {"#", "data:"}


@pytest.mark.filterwarnings("error")
def test_a_single_episode_of_zero_cost_makes_a_report():
    assert (
        "One episode gives no interval." in PageParser(Run("", [make_result(make_table({"a": [0]}))])).texts
    )


def test_the_ranking_shows_means_and_paired_intervals():
    table = tables.build_ranking_table(
        make_result(make_table({"slow": [12, 23, 34], "fast": [10, 20, 30.3]}))
    )
    assert list(table.index) == ["fast", "slow"]
    assert list(table.loc["fast"]) == ["20.10", "±25.21", "best", "", ""]
    assert list(table.loc["slow"]) == ["23.00", "±27.33", "+2.90", "±2.12", "0.250"]


def test_close_means_get_enough_decimals_to_differ():
    table = tables.build_ranking_table(make_result(make_table({"a": [100.001], "b": [100.013]})))
    assert list(table.loc["b"]) == ["100.013", "n/a", "+0.012", "n/a"]


@pytest.mark.parametrize(
    ("means", "expected"),
    [([163.4812], ["163.48"]), ([163.4812, 2410.8], ["163.48", "2,410.80"]), ([27859.4], ["27,859"])],
)
def test_metrics_keep_the_digits_that_papers_quote(means, expected):
    result = make_result(make_table({f"p{i}": [mean] for i, mean in enumerate(means)}))
    assert list(tables.build_metrics_table(result, ["cost"])["cost"]) == expected


def test_the_page_summarizes_a_long_table_of_machines():
    machines = {"speed": [2.0, 1.0] * 500, "full_w": [100.0 + i for i in range(1000)]}
    result = replace(make_result(make_table({"a": [1]})), config={"machines": machines})
    assert "1,000 rows; speed 1, 2; full_w 100 to 1099" in PageParser(Run("", [result])).texts


def test_plotted_bars_are_the_paired_intervals():
    axes = Figure().add_subplot()
    figures.plot_paired_differences(
        axes, make_result(make_table({"slow": [12, 23, 34], "fast": [10, 20, 30]}))
    )
    (low, row), (high, _) = axes.collections[0].get_segments()[1]
    assert axes.get_yticklabels()[int(row)].get_text() == "slow"
    assert (low, high) == pytest.approx((3 - T_975_2 / math.sqrt(3), 3 + T_975_2 / math.sqrt(3)))


def test_notes_name_the_policies_that_may_be_as_good_as_the_best():
    result = make_result(make_table({"a": [1, 2, 3], "close": [2, 1, 4], "far": [11, 12, 13.1]}))
    assert tables.list_notes(result, []) == ["Not distinguishable from a at 95%: close."]


def test_notes_say_that_one_trace_describes_only_itself():
    notes = tables.list_notes(
        make_result(make_table({"a": [1, 1]}, trace="monday")), [make_trace_record("monday")]
    )
    assert "Repeats count once" in notes[0]
    assert "describe the trace monday alone" in notes[1]


def test_notes_say_that_several_traces_are_the_sample():
    table = pd.concat([make_table({"a": [1]}, trace="mon"), make_table({"a": [2]}, trace="tue")])
    (note,) = tables.list_notes(make_result(table), [make_trace_record("mon"), make_trace_record("tue")])
    assert "The sample is the 2 traces" in note


def test_the_gap_to_the_bound_is_a_fraction_of_the_bound():
    result = replace(make_result(make_table({"a": [10, 20], "b": [30, 50]})), lower_bound=10.0)
    assert list(tables.build_main_table(result)["above bound"]) == ["50.0%", "300.0%"]
    assert "above bound" not in tables.build_main_table(replace(result, lower_bound=0.0))


def test_differences_are_negative_when_higher_is_better():
    table = make_table({"low": [1, 2, 3], "high": [11, 12, 13.1]})
    result = replace(make_result(table), rank_by="p99_wait_s", higher_is_better=True)
    assert tables.build_main_table(result)["vs best"].to_dict() == {"high": "best", "low": "-30.10"}
    assert tables.list_notes(result, []) == []


def test_a_result_without_summary_metrics_or_lower_bound_makes_a_report():
    result = make_result(make_table({"a": [-1, -2], "b": [3, 5]}))
    definition = replace(result.definition, summary_metrics=(), trade_off_metrics=("steps", "cost"))
    result = replace(result, definition=definition, config={"tiers": {"names": ["gold", "silver"]}})
    assert list(tables.build_main_table(result)) == ["cost", "95% CI", "vs best", "paired 95% CI", "p (Holm)"]
    assert {"-1.50", "{'names': ['gold', 'silver']}"} <= set(PageParser(Run("", [result])).texts)


def test_failed_policies_are_named_as_text():
    failures = {"provisioning": {"<script>": "Failed on seed 3. <b>"}}
    page = PageParser(Run("", [make_result(make_table({"a": [1]}))], failures=failures))
    assert {"<script>", "Failed on seed 3. <b>"} <= set(page.texts)


def test_a_sweep_curve_joins_a_policys_means_in_order_of_value():
    results = [
        replace(make_result(make_table({"a": costs})), sweep=Sweep("load", value))
        for value, costs in {"0.9": [8, 10], "0.5": [1, 3]}.items()
    ]
    axes = Figure().add_subplot()
    figures.plot_sweep_curves(axes, results)
    assert axes.lines[0].get_xydata().tolist() == [[0.5, 2], [0.9, 9]]


@pytest.fixture(scope="module")
def exported():
    names = ["<script>", "=1+1", "a_b&%$\\", "*[x](y)|`z`"]
    table = make_table({name: [i, i + 1.5] for i, name in enumerate(names)}, trace="a_b&%$\\")
    return names, build_export_files(Run("", [make_result(table)], [make_trace_record("a_b&%$\\")]))


def test_special_characters_are_escaped_in_markdown(exported):
    names, files = exported
    page = PageParser(html=MarkdownIt().enable("table").render(files["provisioning.md"]))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert set(names) <= set(page.texts)
    assert any("the trace a_b&%$\\ alone" in text for text in page.texts)


def test_special_characters_are_escaped_in_latex(exported):
    latex = exported[1]["provisioning.tex"]
    rows = latex.partition("\\midrule\n")[2].splitlines()
    escaped = r"a\_b\&\%\$\textbackslash{}"
    assert [row.split(" & ")[0] for row in rows[:3]] == [r"\textless{}script\textgreater{}", "=1+1", escaped]
    assert rows[3].startswith("{*}{[}x{]}")
    assert f"the trace {escaped} alone" in latex


def test_every_figure_is_exported_as_svg_and_pdf(exported):
    for name in ("means", "differences", "distributions", "trade-off"):
        assert ElementTree.fromstring(exported[1][f"provisioning-{name}.svg"]).tag.endswith("svg")
        assert exported[1][f"provisioning-{name}.pdf"].startswith(b"%PDF")


def test_a_parameter_sweep_is_drawn_against_the_best_other_policy():
    table = make_table({"a(k=1)": [5], "a(k=2)": [3], "worse": [9], "better": [4]})
    sweep = Sweep("k", variants={"a(k=1)": ("a", "1"), "a(k=2)": ("a", "2")})
    axes = Figure().add_subplot()
    figures.plot_sweep_curves(axes, [replace(make_result(table), sweep=sweep)])
    assert [list(line.get_ydata()) for line in axes.lines] == [[5, 3], [4, 4]]

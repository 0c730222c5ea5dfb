import json

import numpy as np
import pytest

from cloudenvs import InputError, load_trace


def make_series(values, start=0, **labels):
    return {
        "metric": labels,
        "values": [[1.8e9 + 60 * index, str(value)] for index, value in enumerate(values, start)],
    }


def format_response(*series, result_type="matrix"):
    return json.dumps({"status": "success", "data": {"resultType": result_type, "result": series}})


@pytest.fixture
def load_responses(tmp_path):
    def load_texts(*texts, **options):
        for index, text in enumerate(texts):
            (tmp_path / f"{index}.json").write_text(text)
        return load_trace(tmp_path, "prometheus", **options)

    return load_texts


def test_series_are_joined_across_files_and_interpolated(load_responses):
    usage = load_responses(
        format_response(
            make_series([10, "NaN", 30], pod="web", node="a"), make_series([-0.01, 5, 5], pod="db", node="a")
        ),
        format_response(
            make_series([5, 7], 2, pod="db", node="a"), make_series([30, 40], 2, pod="web", node="a")
        ),
    )
    assert (usage.names, usage.interval, usage.report.filled) == (("web", "db"), 60, 1)
    np.testing.assert_allclose(usage.utilization * 100, [[10, 20, 30, 40], [0, 5, 5, 7]])


def test_options_select_the_label_the_unit_and_the_interval(load_responses):
    text = format_response(make_series([0.1, 0.3, 0.5, 0.9], instance="a:9100", guest="web"))
    usage = load_responses(text, columns={"vm": "guest"}, usage_unit="fraction", interval=120)
    assert (usage.names, usage.utilization.tolist()) == (("web",), [pytest.approx([0.2, 0.7])])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,web\n0,1", "not JSON.*usage-csv"),
        ("[1, 2]", "not the response"),
        pytest.param("[" * 200_000, "not (the response|JSON)", id="deep nesting"),
        ('{"status": "error", "error": "bad step"}', "failed: bad step"),
        (format_response(), "at least one series"),
        (format_response(result_type="vector"), "query_range"),
        (format_response(make_series([0.1, 0.2])), "usage_unit="),
        (format_response(make_series([91234, 91290], instance="a")), "'a' has 91234.*not a CPU utilization"),
        (
            format_response(*(make_series([5, 6], instance="a", cpu=cpu) for cpu in "01")),
            "2 series with instance='a'",
        ),
    ],
)
def test_an_unusable_response_is_rejected_with_the_cause(load_responses, text, message):
    with pytest.raises(InputError, match=message):
        load_responses(text)

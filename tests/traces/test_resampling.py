import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudenvs import InputError, load_trace
from cloudenvs.traces.resampling import Series, resample_usage


def resample_series(interval=None, long_gaps=None, **series):
    series_by_vm = {vm: Series(*map(np.array, samples)) for vm, samples in series.items()}
    return resample_usage(series_by_vm, "cpu", interval, long_gaps, {})


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_resampling_averages_each_interval_in_any_row_order(seed, factor):
    rng = np.random.default_rng(seed)
    values, order = rng.random(5 * factor), rng.permutation(5 * factor)
    times_s = 60.0 * np.arange(len(values)) + rng.uniform(-2, 2, len(values))
    usage = resample_series(60 * factor, web=(times_s[order], values[order]))
    np.testing.assert_allclose(usage.utilization[0], values.reshape(5, factor).mean(axis=1))


def test_a_drifting_clock_loses_no_sample():
    times_s = np.cumsum([300.0] * 30 + [325] * 20)
    usage = resample_series(web=(times_s, np.linspace(0, 1, 50)))
    assert (usage.utilization.shape, usage.interval, usage.report.filled) == ((1, 50), 300, 0)


@pytest.mark.parametrize(
    ("long_gaps", "expected"),
    [("drop", []), ("zero", [0.1, 0.1, *[0] * 7, 0.9]), ("interpolate", [0.1, *np.linspace(0.1, 0.9, 9)])],
)
def test_a_long_gap_needs_a_choice(long_gaps, expected):
    series = {"web": (300.0 * np.arange(10), np.ones(10)), "db": ([0.0, 300, 2700], [0.1, 0.1, 0.9])}
    with pytest.raises(InputError, match=r"'db' has 3 of 10 samples, and none for 2100 s.*long_gaps="):
        resample_series(**series)
    usage = resample_series(long_gaps=long_gaps, **series)
    np.testing.assert_allclose(usage.utilization[1:].ravel(), expected)
    assert (usage.report.filled, sum(usage.report.dropped.values())) == ((7, 0) if expected else (0, 1))


def test_a_grid_past_the_limit_is_rejected_before_it_is_allocated():
    with pytest.raises(InputError, match="may have 100,000,000"):
        resample_series(web=([0.0, 1, 2, 1e10], np.ones(4)))


@pytest.mark.parametrize(
    "text",
    [
        "Time,web,db\n0,10,20\n300000,,21\n600000,14,22",
        "Time,web,db,Total\n0,10,20,30\n300000,null,21,21\n600000,14,22,36",
        "timestamp,Instance,CPU %\n0,web,10\n0,db,20\n300000,db,21\n600000,db,22\n600000,WEB,14",
    ],
)
def test_a_short_gap_is_interpolated_and_counted(tmp_path, text):
    (tmp_path / "cpu.csv").write_text(text)
    usage = load_trace(tmp_path, "usage-csv", time_unit="ms")
    assert (usage.names, usage.interval, usage.report.filled) == (("web", "db"), 300, 1)
    np.testing.assert_allclose(usage.utilization * 100, [[10, 12, 14], [20, 21, 22]])


def test_values_that_may_be_fractions_need_a_unit():
    frame = pd.DataFrame(
        {"web": [0.5, None, 0.9]}, pd.date_range("2026-03-04", periods=3, freq="min", tz="Asia/Tokyo")
    )
    with pytest.raises(InputError, match="usage_unit="):
        load_trace(frame, "usage-csv")
    for unit, scale in (("fraction", 1), ("percent", 100)):
        usage = load_trace(frame, "usage-csv", usage_unit=unit)
        assert (usage.interval, (usage.utilization[0] * scale).tolist()) == (
            60,
            pytest.approx([0.5, 0.7, 0.9]),
        )


def test_an_index_of_timedeltas_gives_the_times():
    assert (
        load_trace(pd.DataFrame({"web": [5, 6]}, pd.to_timedelta([0, 2], "min")), "usage-csv").interval == 120
    )

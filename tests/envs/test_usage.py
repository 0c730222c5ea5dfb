import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from cloudenvs import InputError, Jobs, Usage
from cloudenvs.envs.common.cpu_usage import UsageConfig, build_usage_constants

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "scripts/fit_usage.py"))
sample_episode = SCRIPT["sample_episode"]
# Each value, in thousandths, is 100 * series index + sample index.
INDEXED_TRACE = Usage((100 * np.arange(10)[:, None] + np.arange(50)) / 1000, interval=60)


def sample_replay_indices(seed, **settings):
    return np.divmod(np.rint(1000 * sample_episode(seed, INDEXED_TRACE, **settings)).astype(int), 100)


@pytest.fixture(scope="module")
def days(shared):
    return SCRIPT["load_days"]([shared / "traces/planetlab"])


@pytest.mark.parametrize("seed", [0, 1])
def test_without_sizes_a_trace_replays_as_recorded(seed):
    assert np.array_equal(
        sample_episode(seed, INDEXED_TRACE, vms=None, samples=None), INDEXED_TRACE.utilization
    )


def test_episodes_sample_distinct_series_and_uniform_windows():
    episodes = [sample_replay_indices(seed, vms=4, samples=46) for seed in range(500)]
    for series, samples in episodes:
        assert len(set(series[:, 0])) == 4
        assert (series == series[:, :1]).all()
        assert (samples == samples[0, 0] + np.arange(46)).all()
    assert stats.chisquare(np.bincount([series[0, 0] for series, _ in episodes], minlength=10)).pvalue > 0.01
    assert stats.chisquare(np.bincount([samples[0, 0] for _, samples in episodes], minlength=5)).pvalue > 0.01


def test_a_small_trace_is_used_whole_and_its_series_equally_often():
    series, samples = sample_replay_indices(0, vms=23)
    assert sorted(np.bincount(series[:, 0])) == [2] * 7 + [3] * 3
    assert samples[0].tolist() == list(range(50))
    assert build_usage_constants(UsageConfig(), INDEXED_TRACE)[2]["interval_s"] == 60


def test_recorded_overshoot_is_clipped():
    assert sample_episode(0, Usage([[1.04, 0.5]]), vms=None).tolist() == [[1, 0.5]]


def test_a_jobs_trace_is_rejected():
    with pytest.raises(InputError, match=r"Usage trace.*not a Jobs"):
        build_usage_constants(UsageConfig(), Jobs([0], [1]))


def test_generated_usage_is_integer_percent_and_deterministic():
    day = sample_episode(3, vms=None, samples=None)
    assert day.shape == (1052, 288)
    assert np.isin(day, np.arange(101) / 100).all()
    assert np.array_equal(day[:80], sample_episode(3))
    assert not np.array_equal(day[:80], sample_episode(4))


def test_generated_usage_resembles_the_real_days(days):
    real = [SCRIPT["compute_statistics"](day.utilization) for day in days]
    for label, value in SCRIPT["compute_statistics"](sample_episode(1, vms=20_000)).items():
        low, high = sorted(day[label] for day in real)
        tolerance = 0.03 if label.startswith("Autocorrelation") else 0.15 * high
        assert low - tolerance <= value <= high + tolerance, label


def test_the_documented_comparison_is_current(days):
    assert SCRIPT["format_comparison"](days) in (ROOT / "docs/generators.md").read_text(encoding="utf-8")


def test_daily_amplitude_scales_utilization_by_a_cosine_that_peaks_at_12_30():
    trace = Usage(np.full((1, 48), 0.4), interval=1800)
    expected = 0.4 * (1 + 0.5 * np.cos(2 * np.pi * (np.arange(48) / 2 - 12.5) / 24))
    assert sample_episode(0, trace, vms=None, daily_amplitude=0.5)[0] == pytest.approx(expected)


def test_workloads_shift_once_per_interval_at_staggered_times():
    series, _ = sample_replay_indices(0, vms=200, shift_interval_h=1 / 6)
    vms, samples = np.nonzero(np.diff(series))
    assert all(len(set(samples[vms == vm] % 10)) == 1 for vm in range(200))
    assert len(vms) == pytest.approx(0.9 * 200 * 49 / 10, rel=0.05)  # one redraw in ten repeats the series
    assert stats.chisquare(np.bincount(samples % 10)).pvalue > 0.01

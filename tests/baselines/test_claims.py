import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import cloudenvs
from cloudenvs.experiments.reproduction import verdicts
from cloudenvs.experiments.reproduction.estimates import (
    Estimate,
    estimate_mean,
    estimate_relative_change,
    estimate_std_change,
)
from cloudenvs.experiments.reproduction.runner import ReproductionRunner, load_paper


def evaluate_claims(environment, episodes=3, **options):
    return load_paper(environment).evaluate_claims(ReproductionRunner(environment, episodes, **options))


def get_check_values(results, subject):
    (claim,) = (claim for claim in results.claims if claim.subject.startswith(subject))
    return {check.label: check.estimate.value for check in claim.checks}


def plot_chart(results, caption):
    (chart,) = (chart for chart in results.charts if chart.caption.startswith(caption))
    axes = Figure().add_subplot()
    chart.plot(axes)
    return axes


def compute_mean(environment, policy, metric, episodes=3, **config):
    return cloudenvs.evaluate(environment, [policy], episodes, scenario="paper", **config)[metric].mean()


def test_a_means_interval_is_scipys():
    sample = pd.Series([3.0, 1.0, 4.0, 1.0, 5.0])
    assert estimate_mean(sample).interval == pytest.approx(
        tuple(stats.ttest_1samp(sample, 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("estimate", "expected"), [(estimate_relative_change, -0.2), (estimate_std_change, math.sqrt(0.89) - 1)]
)
def test_paired_intervals_cover_the_true_value_95_times_in_100(estimate, expected):
    random, covered_count = np.random.default_rng(0), 0
    for _ in range(600):
        reference = pd.Series(random.normal(10, 1, 200))
        low, high = estimate(0.8 * reference + random.normal(0, 0.5, 200), reference).interval
        covered_count += low <= expected <= high
    assert 0.93 <= covered_count / 600 <= 0.97


@pytest.mark.parametrize("repeats", [1, 5])
def test_a_deterministic_run_gets_no_interval(repeats):
    proposed, baseline = pd.Series([0.1] * repeats), pd.Series([0.4] * repeats)
    assert verdicts.check_upper_limit("", estimate_mean(proposed), 1).text == "0.1"
    assert verdicts.check_decrease("", estimate_relative_change(proposed, baseline)).text == "-75.0%"
    assert verdicts.check_decrease("", estimate_std_change(proposed, baseline)).text == "n/a"


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        (verdicts.check_value("", Estimate(10.4), 10, "s"), "holds"),
        (verdicts.check_value("", Estimate(8), 10, "s"), "partly"),
        (verdicts.check_value("", Estimate(13), 10, "s"), "no"),
        (verdicts.check_reduction("", Estimate(-0.5, 0.1), 0.4), "holds"),
        (verdicts.check_reduction("", Estimate(-0.29, 0.1), 0.4), "partly"),
        (verdicts.check_reduction("", Estimate(-0.11, 0.01), 0.4), "partly"),
        (verdicts.check_reduction("", Estimate(-0.09, 0.01), 0.4), "no"),
        (verdicts.check_reduction("", Estimate(7.54), 0.38), "no"),
        (verdicts.check_reduction("", Estimate(-0.5, 0.6), 0.4), "no"),
        (verdicts.check_decrease("", Estimate(-0.1, 0.05)), "holds"),
        (verdicts.check_decrease("", Estimate(-0.1, 0.2)), "no"),
        (verdicts.check_decrease("", Estimate(math.nan)), "no"),
        (verdicts.check_increase("", Estimate(0.1)), "holds"),
        (verdicts.check_increase("", Estimate(0.1, 0.2)), "no"),
        (verdicts.check_slight_increase("", Estimate(0.1)), "holds"),
        (verdicts.check_slight_increase("", Estimate(0.49)), "partly"),
        (verdicts.check_slight_increase("", Estimate(0.51)), "no"),
        (verdicts.check_slight_increase("", Estimate(10.13)), "no"),
        (verdicts.check_slight_increase("", Estimate(-0.1)), "no"),
        (verdicts.check_equivalence("", Estimate(-0.02, 0.02)), "holds"),
        (verdicts.check_equivalence("", Estimate(-0.02, 0.04)), "no"),
        (verdicts.check_upper_limit("", Estimate(0.9, 0.2), 1), "no"),
    ],
)
def test_a_verdict_follows_the_stated_rule(check, verdict):
    assert check.verdict == verdict


def test_a_claim_holds_only_if_all_of_its_measurements_do():
    passing, failing = verdicts.check_decrease("", Estimate(-1)), verdicts.check_decrease("", Estimate(0.01))
    actual = [
        verdicts.Claim("", "", checks).verdict
        for checks in ([passing, passing], [passing, failing], [passing, failing, failing])
    ]
    assert actual == ["holds", "partly", "no"]


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        (verdicts.check_decrease("", Estimate(0.04)), "partly"),
        (verdicts.check_decrease("", Estimate(0.06)), "no"),
        (verdicts.check_decrease("", Estimate(math.nan)), "no"),
        (verdicts.check_increase("", Estimate(-0.04)), "partly"),
        (verdicts.check_increase("", Estimate(-0.06)), "no"),
        (verdicts.check_equivalence("", Estimate(-0.09)), "partly"),
        (verdicts.check_equivalence("", Estimate(-0.11)), "no"),
        (verdicts.check_equivalence("", Estimate(0.11)), "no"),
        (verdicts.check_upper_limit("", Estimate(1.04), 1), "partly"),
        (verdicts.check_upper_limit("", Estimate(1.06), 1), "no"),
        (verdicts.check_reduction("", Estimate(7.54), 0.38), "no"),
        (verdicts.check_slight_increase("", Estimate(10.13)), "no"),
        (verdicts.check_value("", Estimate(13), 10, "s"), "no"),
    ],
)
def test_one_measurement_that_fails_by_more_than_a_near_miss_fails_its_claim(check, verdict):
    passing = verdicts.check_decrease("", Estimate(-1))
    assert verdicts.Claim("", "", [passing, passing, check]).verdict == verdict


def test_provisioning_reads_turnaround_at_the_horizon_and_marks_the_one_fitted_claim():
    results = evaluate_claims("provisioning", seed=7)
    expected = compute_mean("provisioning", "rorms", "horizon_turnaround_s", seed=7)
    assert get_check_values(results, "Mean turnaround of rorms") == {"": pytest.approx(expected)}
    assert [claim.subject for claim in results.claims if claim.is_fitted] == ["Mean turnaround of fvpre"]


def test_the_pools_balance_is_compared_at_every_task_count():
    checks = get_check_values(evaluate_claims("pool-balancing"), "Mean imbalance")
    proposed, baseline = (
        compute_mean("pool-balancing", policy, "mean_imbalance", jobs=400)
        for policy in ("min-variance", "utilization-product")
    )
    assert len(checks) == 8
    assert checks["400 tasks"] == pytest.approx(proposed / baseline - 1)


def test_a_single_cluster_runs_one_task_at_a_time_and_three_masters_at_most_three():
    results = evaluate_claims("edge-clustering")
    lines = {line.get_label(): line for line in plot_chart(results, "Running tasks").lines}
    assert [lines[name].get_ydata().max() for name in ("single-cluster", "3:7", "5:5")] == [1, 3, 5]
    makespan_s = compute_mean("edge-clustering", "single-cluster", "makespan_s", episodes=1)
    assert lines["single-cluster"].get_xdata()[-1] == pytest.approx(makespan_s)
    cluster_sizes = plot_chart(results, "Which devices").collections[0].get_array().count(axis=0)
    expected = compute_mean("edge-clustering", "dynamic-clustering(masters=3)", "cluster_size", episodes=1)
    assert (len(cluster_sizes), cluster_sizes.mean()) == (100, pytest.approx(expected))


def test_energy_over_time_ends_at_the_episodes_total():
    for line in plot_chart(evaluate_claims("consolidation"), "Energy so far").lines:
        total = compute_mean("consolidation", line.get_label(), "energy_kwh", episodes=1)
        assert line.get_ydata()[-1] == pytest.approx(total)


def test_consolidations_savings_get_a_verdict_per_baseline():
    claims = evaluate_claims("consolidation", 20).claims
    verdicts = {
        claim.subject.rpartition(" ")[2]: claim.verdict
        for claim in claims
        if claim.subject.startswith("Migrations at a threshold")
    }
    assert verdicts == {"none": "no", "threshold": "holds"}


def test_ta_vmm_is_compared_with_the_best_and_the_worst_of_16_baselines():
    utilization = np.random.default_rng(0).uniform(0.05, 0.9, (24, 16))
    trace = cloudenvs.Usage(names=[f"vm{vm}" for vm in range(24)], utilization=utilization, interval=300.0)
    baselines = [f"{a}-{b}" for a in ("thr", "iqr", "mad", "lrr") for b in ("mc", "mmt", "mu", "rs")]
    table = cloudenvs.evaluate("thermal-migration", ["ta-vmm", *baselines], 1, scenario="paper", trace=trace)
    proposed, *others = table["energy_kwh"]
    results = evaluate_claims("thermal-migration", 1, trace=trace)
    for rank, baseline_kwh in ("best", min(others)), ("worst", max(others)):
        checks = get_check_values(results, f"Energy, CloudSim's rules, {rank} baseline")
        assert list(checks.values()) == pytest.approx([proposed / baseline_kwh - 1])

"""`run_suite` scores policies as `evaluate` measures them, on held-out data, and can resume."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy.stats import trim_mean

import cloudenvs
from cloudenvs import InputError
from cloudenvs.experiments.suite.cases import SUITE_ENVIRONMENTS
from cloudenvs.experiments.suite.trace_cases import select_test_parts
from cloudenvs.experiments.suite.tuned_baselines import load_tuned_baselines
from cloudenvs.policies.registry import find_policy, get_paper_policy, list_default_policies
from cloudenvs.reports.suite_tables import list_notes
from cloudenvs.traces.provenance import SeenTrace
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent

ENVIRONMENT = "provisioning"
RUNS = [f"size-aware(skip={skip})" for skip in (0.1, 0.3, 0.5)]
SHIPPED_AGENT = SHIPPED_DIRECTORY / "provisioning-es.safetensors"


def run_short_suite(policies, **arguments):
    return cloudenvs.run_suite(ENVIRONMENT, policies, **{"episodes": 3, "traces": {}} | arguments)


@pytest.fixture(scope="module")
def result():
    return run_short_suite({"mine": RUNS, "single": Agent.load(SHIPPED_AGENT), "copies": ["es", "es"]})


@pytest.fixture(scope="module")
def jobs():
    rng = np.random.default_rng(0)
    return cloudenvs.Jobs(arrival=np.cumsum(rng.exponential(10, 2_000)), duration=rng.lognormal(4, 1, 2_000))


def test_score_is_the_mean_cost_over_that_of_the_tuned_heuristic(result):
    scores = result.scores.set_index(["policy", "run", "case"])
    for case in cloudenvs.list_suite_cases(ENVIRONMENT):
        heuristic = load_tuned_baselines()[ENVIRONMENT][case.name]["tuned-heuristic"]["policy"]
        table = cloudenvs.evaluate(ENVIRONMENT, [RUNS[1], heuristic], 3, case.first_seed, **case.config)
        means, row = table.groupby("policy").mean(numeric_only=True), scores.loc["mine", 1, case.name]
        ratios = means.loc[RUNS[1]] / means.loc[heuristic]
        expected = means["cost"][RUNS[1]], ratios["cost"], ratios["p99_s"]
        assert (row["cost"], row["score"], row["p99_ratio"]) == pytest.approx(expected)


def test_summary_aggregates_all_runs_and_cases(result):
    summary, scores = result.summary.set_index("policy"), result.scores.query("policy == 'mine'")["score"]
    assert len(scores) == 3 * 8
    assert summary["iqm"].is_monotonic_increasing
    assert summary["iqm_low"]["mine"] < summary["iqm"]["mine"] < summary["iqm_high"]["mine"]
    assert summary["iqm"]["mine"] == pytest.approx(trim_mean(scores, 0.25))
    assert summary["probability_of_improvement"]["mine"] == pytest.approx((scores < 1).mean())
    assert list(summary.loc["tuned-heuristic", ["iqm_low", "iqm_high"]]) == [1, 1]
    assert set(result.select_groups("outside").scores["case"]) == {"tenfold", "long", "shifted"}


def test_one_run_or_copies_of_it_claim_nothing_about_training_variance(result):
    summary = result.summary.set_index("policy")
    assert list(summary["interval_over"][["mine", "single", "copies"]]) == [
        "runs and episodes",
        *["episodes"] * 2,
    ]
    (note,) = (note for note in list_notes(result) if "claims nothing about training variance" in note)
    assert note.startswith("One run of single, copies:")


def test_results_do_not_depend_on_dask_or_on_other_policies(result):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        summary = run_short_suite({"mine": RUNS}, scheduler=cluster.scheduler_address).summary
    actual, expected = (
        each.query("policy == 'mine'").reset_index(drop=True) for each in (summary, result.summary)
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_policy_that_fails_in_one_case_keeps_its_scores_but_has_no_aggregate():
    def select_first_vm(observation):
        if len(observation["action_mask"]) == 100:
            raise RuntimeError("too many VMs")
        return 0

    result = run_short_suite([select_first_vm], episodes=2)
    assert set(result.summary["policy"]) == {"tuned-heuristic", "tuned-paper"}
    assert len(result.scores.query("policy == 'select_first_vm'")) == 7
    (message,) = result.failures
    assert "tenfold" in message
    assert "too many VMs" in message


def test_trace_case_averages_the_test_parts_of_five_split_seeds(jobs):
    result = run_short_suite(["least-work"], traces={"log": jobs})
    parts = {seed: cloudenvs.split_trace(jobs, "test", seed=seed) for seed in range(5)}
    first_seed = result.cases[-1].case.first_seed
    table = cloudenvs.evaluate(ENVIRONMENT, ["least-work", "size-aware"], 3, first_seed, trace=parts)
    costs = table.groupby("policy")["cost"].mean()
    (score,) = result.scores.query("case == 'log' and policy == 'least-work'")["score"]
    assert score == pytest.approx(costs["least-work"] / costs["size-aware"])


def test_trace_case_has_no_row_that_an_agent_has_seen(jobs, caplog):
    training_part = cloudenvs.split_trace(jobs, "train", seed=7)
    seen_traces = (SeenTrace.from_trace(training_part),)
    (part,) = select_test_parts([jobs], seen_traces).values()
    assert not np.isin(part.duration, training_part.duration).any()
    assert not select_test_parts([cloudenvs.split_trace(jobs, "test")], seen_traces)

    agent = replace(find_policy(ENVIRONMENT, "es"), seen_traces=(SeenTrace.from_trace(jobs),))
    assert "log" not in set(run_short_suite([agent], traces={"log": jobs}).scores["case"])
    assert "no held-out part" in caplog.text


def test_resumed_run_keeps_finished_episodes_and_writes_every_file(tmp_path):
    policies, first_counts = {"<b>=mine": RUNS}, {}

    def interrupt_run(label, finished_count, total_count):
        if finished_count > total_count / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_short_suite(policies, output_directory=tmp_path, progress=interrupt_run)
    with pytest.raises(InputError, match="differs in its command"):
        run_short_suite({"<b>=mine": RUNS[:2]}, output_directory=tmp_path, resume=True)
    resumed = run_short_suite(
        policies,
        output_directory=tmp_path,
        resume=True,
        progress=lambda label, *counts: first_counts.setdefault("counts", counts),
    )
    finished_count, total_count = first_counts["counts"]
    assert finished_count > total_count / 2
    pd.testing.assert_frame_equal(resumed.scores, run_short_suite(policies).scores)
    assert pd.read_csv(tmp_path / "scores.csv")["score"].to_numpy() == pytest.approx(resumed.scores["score"])
    assert not json.loads((tmp_path / "suite.json").read_text())["is_standard"]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;=mine" in page
    assert "<b>" not in page
    assert r"\textless{}b" in (tmp_path / "export" / "provisioning-summary.tex").read_text()
    with pytest.raises(InputError, match="already holds"):
        run_short_suite(policies, output_directory=tmp_path)


def test_resume_rejects_an_agent_whose_weights_changed(tmp_path):
    def interrupt_run(*_):
        raise KeyboardInterrupt

    agent = Agent.load(SHIPPED_AGENT)
    with pytest.raises(KeyboardInterrupt):
        run_short_suite({"mine": agent}, output_directory=tmp_path, progress=interrupt_run)
    changed = replace(agent, tensors={**agent.tensors, "output": 2 * agent.tensors["output"]})
    with pytest.raises(InputError, match="differs in its policies"):
        run_short_suite({"mine": changed}, output_directory=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("policies", "arguments", "message"),
    [
        ({"mine": []}, {}, "needs 1 to 1,000 runs"),
        ({}, {}, "at least one policy"),
        ({"tuned-paper": "fvpre"}, {}, "reserved"),
        (None, {"episodes": 1}, "episodes must be an integer from 2"),
        (None, {"traces": {"cpu": cloudenvs.Usage(np.full((4, 4), 0.5))}}, "holds usage"),
    ],
)
def test_invalid_argument_is_rejected(policies, arguments, message):
    with pytest.raises(InputError, match=message):
        run_short_suite(policies, **arguments)


@pytest.mark.parametrize("environment", SUITE_ENVIRONMENTS)
def test_every_case_has_tuned_baselines_and_bench_has_the_tuned_paper_policy(environment):
    tuned, paper_policy = load_tuned_baselines()[environment], get_paper_policy(environment)
    assert list(tuned) == [case.name for case in cloudenvs.list_suite_cases(environment)]
    for baselines in tuned.values():
        assert find_policy(environment, baselines["tuned-heuristic"]["policy"]).kind == "heuristic"
        assert baselines["tuned-paper"]["policy"].partition("(")[0] == paper_policy
    expected = find_policy(environment, tuned["default"]["tuned-paper"]["policy"])
    if expected.load().parameters:
        assert list_default_policies(environment)[:2] == [paper_policy, f"{paper_policy}-tuned"]
        assert find_policy(environment, f"{paper_policy}-tuned").parameters == expected.parameters

"""Runs the suite with the shipped policies, and rewrites docs/leaderboard.md."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cloudenvs import load_trace, run_suite
from cloudenvs.experiments.suite.cases import SUITE_VERSION
from cloudenvs.experiments.suite.results import CaseResult, SuiteResult, stack_scores
from cloudenvs.experiments.suite.statistics import Interval, compute_iqm_interval
from cloudenvs.experiments.suite.tuned_baselines import TUNED_HEURISTIC, TUNED_PAPER
from cloudenvs.jit import Float64Array
from cloudenvs.reports import suite_tables
from cloudenvs.reports.export import format_markdown_table

PAGE_PATH = Path(__file__).parents[1] / "docs" / "leaderboard.md"
HEADLINE_AGENT = "pg"
GENERATED_GROUPS = ("inside", "outside")
INTRODUCTION = f"""\
# Leaderboard

The shipped policies on version {SUITE_VERSION} of the [standard suite](suite.md). A score is a policy's mean
cost divided by that of the case's tuned heuristic, so 0.95 is 5% better. Each agent is one training run: its
intervals are over episodes only, and claim nothing about training variance.
[Training](training.md#the-shipped-agents) says how each agent was trained.
"""


def format_change(interval: Interval) -> str:
    """Format the score in `interval` as a change in cost, with the half-width of the interval."""
    return f"{interval.estimate - 1:+.1%} ±{interval.high - interval.estimate:.1%}"


def compute_relative_iqm(cases: Sequence[CaseResult], baseline: str) -> Interval:
    """Return the IQM over `cases` of the cost of `HEADLINE_AGENT` divided by that of `baseline`."""

    def stack_replicates(policy: str) -> Float64Array:
        return np.stack([each.replicates[:, each.scores["policy"] == policy] for each in cases], axis=-1)

    scores = stack_scores(cases, HEADLINE_AGENT) / stack_scores(cases, baseline)
    replicates = stack_replicates(HEADLINE_AGENT) / stack_replicates(baseline)  # of the same episodes
    return compute_iqm_interval(scores, replicates, np.random.default_rng(0))


def format_overview(suite: SuiteResult) -> str:
    """Return a table of `HEADLINE_AGENT` in each environment of `suite`, on the generated cases."""
    rows = {}
    for environment, result in suite.select_groups(*GENERATED_GROUPS).by_environment.items():
        scores = result.scores[result.scores["policy"] == HEADLINE_AGENT].set_index("case")
        rows[f"{HEADLINE_AGENT} in {environment}"] = {
            "vs tuned heuristic": format_change(compute_relative_iqm(result.cases, TUNED_HEURISTIC)),
            "vs tuned paper's policy": format_change(compute_relative_iqm(result.cases, TUNED_PAPER)),
            "worst case": f"{scores['score'].max() - 1:+.1%} ({scores['score'].idxmax()})",
            "worst p99 ratio": suite_tables.format_ratio(scores["p99_ratio"].max(), 2),
        }
    caption = (
        "The IQM of the change in cost over the generated cases, with its 95% interval. "
        "The last two columns are relative to the tuned heuristic."
    )
    return format_markdown_table(pd.DataFrame(rows).T, caption)


def format_trace_losses(suite: SuiteResult) -> list[str]:
    """Return the blocks that list each trace case of `suite` in which `HEADLINE_AGENT` costs more."""
    scores = suite.scores.query("group == 'trace' and policy == @HEADLINE_AGENT")
    if scores.empty:
        return []
    losses = scores[scores["score"] > 1]
    sentence = (
        "No agent was trained on a real trace, but the [generators](generators.md) were fitted to "
        f"`google2011` and `planetlab`.\n`{HEADLINE_AGENT}` costs more than the heuristic with its default "
        f"parameters in {len(losses)} of the {len(scores)} trace cases{'.' if losses.empty else ':'}"
    )
    items = [
        f"- {row['environment']} on `{row['case']}`: "
        + format_change(Interval(row["score"], row["score_low"], row["score_high"]))
        for _, row in losses.iterrows()
    ]
    blocks = [sentence, "\n".join(items)]
    for _, row in scores.dropna(subset="p99_ratio").nlargest(1, "p99_ratio").iterrows():
        blocks.append(
            f"Its highest p99 ratio on a trace is {row['p99_ratio']:.2f}, in {row['environment']} on "
            f"`{row['case']}`."
        )
    return blocks


def format_environment(result: SuiteResult) -> list[str]:
    """Return the blocks of the section for one environment's `result`."""
    generated, traces = result.select_groups(*GENERATED_GROUPS), result.select_groups("trace")
    names = {label: policy.partition("(")[0] for label, policy in result.cases[0].baselines.items()}
    outside = ", ".join(each.case.name for each in result.select_groups("outside").cases)
    blocks = [
        f"## {result.cases[0].environment}",
        f"`{TUNED_HEURISTIC}` is `{names[TUNED_HEURISTIC]}`, and `{TUNED_PAPER}` is `{names[TUNED_PAPER]}`.",
        format_markdown_table(suite_tables.build_summary_table(generated), "Over the generated cases."),
        format_markdown_table(
            suite_tables.build_case_table(generated),
            f"Scores by case. Outside the training distribution: {outside}.",
        ),
    ]
    if traces.cases:
        # On a trace the reference is the heuristic with its default parameters, which has its own row.
        table = suite_tables.build_case_table(traces).drop(TUNED_HEURISTIC)
        caption = f"Scores on held-out parts of real traces, relative to {names[TUNED_HEURISTIC]}."
        blocks.append(format_markdown_table(table, caption))
    return blocks


def format_page(suite: SuiteResult, traces: Sequence[Sequence[str]]) -> str:
    """Return the page for `suite`, whose `traces` are pairs of a format and a path."""
    options = [f"--trace {format} {shlex.quote(Path(path).name)}" for format, path in traces]
    command = " \\\n  ".join(["python scripts/update_leaderboard.py", *options])
    blocks = [INTRODUCTION, format_overview(suite), *format_trace_losses(suite)]
    for result in suite.by_environment.values():
        blocks += format_environment(result)
    blocks += ["## Regenerating this page", f"```sh\n{command}\n```"]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", nargs=2, action="append", default=[], metavar=("FORMAT", "PATH"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", help="Also write the suite's report and data files to this directory.")
    parser.add_argument("--resume", action="store_true", help="Continue the interrupted run in --out.")
    arguments = parser.parse_args()
    traces: dict[str, Any] = {format: load_trace(path, format) for format, path in arguments.trace}
    if len(traces) < len(arguments.trace):
        parser.error("Give each FORMAT once: it names the case. A glob selects several files.")
    suite = run_suite(
        traces=traces, threads=arguments.threads, output_directory=arguments.out, resume=arguments.resume
    )
    if suite.failures:
        sys.exit("\n".join(suite.failures))
    PAGE_PATH.write_text(format_page(suite, arguments.trace), encoding="utf-8")


if __name__ == "__main__":
    main()

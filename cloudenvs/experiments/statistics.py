"""Rank the policies in a table from `evaluate`, with Student's t intervals and paired tests."""

import math
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit
lazy from scipy.stats import wilcoxon

from cloudenvs.errors import InputError, make_unknown_choice_error

CONFIDENCE = 0.95
MAX_EXACT_SAMPLES = 50
LABEL_COLUMNS = ("environment", "sweep", "trace", "policy", "kind", "seed", "variant")


def compute_ci_half_width(sample: pd.Series[float]) -> float:
    """Return the half-width of the 95% t interval for the mean of `sample`; NaN for fewer than two values."""
    return float(
        stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2) * sample.std(skipna=False) / np.sqrt(len(sample))
    )


def get_sampling_unit(table: pd.DataFrame) -> str:
    """Return the column of `table` that indexes independent samples: "trace" or "seed".

    Episodes of one trace are correlated, so with several traces each trace is one sample.
    """
    return "trace" if "trace" in table and table["trace"].nunique() > 1 else "seed"


def get_metric_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of `table` that hold metrics rather than labels."""
    return [column for column in table.columns if column not in LABEL_COLUMNS]


def pivot_samples(table: pd.DataFrame, metric: str = "cost") -> pd.DataFrame:
    """Return `metric` from `table`, with a column per policy and a row per sampling unit."""
    if metric not in get_metric_columns(table):
        raise make_unknown_choice_error("metric", metric, get_metric_columns(table))
    episode_columns = [column for column in ("trace", "seed") if column in table]
    row_counts = table.groupby([*episode_columns, "policy"]).size().unstack()
    if table.empty or (row_counts != 1).any(axis=None):
        raise InputError("A paired comparison needs exactly one row per policy and episode in table.")
    by_episode = table.pivot(index=episode_columns, columns="policy", values=metric)[table["policy"].unique()]
    return by_episode.groupby(level=get_sampling_unit(table)).mean()


def find_deterministic_policies(table: pd.DataFrame) -> list[str]:
    """Return the policies whose rows in `table` are equal in every metric."""
    distinct_counts = table.drop_duplicates(["policy", *get_metric_columns(table)])["policy"].value_counts(
        sort=False
    )
    return list(distinct_counts.index[distinct_counts == 1])


def compute_masked_fractions(table: pd.DataFrame) -> pd.Series[float]:
    """Return the fraction of each policy's actions that were masked, or NaN if `table` lacks the counts."""
    counts = table.reindex(columns=["invalid_actions", "steps"]).groupby(table["policy"]).sum(min_count=1)
    return counts["invalid_actions"] / counts["steps"].clip(lower=1)


def compute_wilcoxon_p_value(differences: pd.Series[float]) -> float:
    """Return the two-sided p-value of the signed-rank test that the paired `differences` center on zero."""
    if len(differences) < 2:
        return math.nan
    nonzero = differences[differences != 0].to_numpy(np.float64)
    # With ties, SciPy's default is a slow permutation test.
    method: Literal["exact", "asymptotic"] = "exact" if len(nonzero) <= MAX_EXACT_SAMPLES else "asymptotic"
    return float(wilcoxon(nonzero, method=method).pvalue) if len(nonzero) else 1.0


def apply_holm_correction(p_values: pd.Series[float]) -> pd.Series[float]:
    """Adjust `p_values` for multiple comparisons by Holm's step-down method. NaN counts as no test."""
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


def rank(
    table: pd.DataFrame, by: str = "cost", *, highest: bool = False, reference: str | None = None
) -> pd.DataFrame:
    """Rank policies by their mean of one metric, with 95% confidence intervals.

    Args:
        table: A table from `evaluate`, in which every policy has run the same episodes.
        by: The metric.
        highest: Rank the highest mean first, rather than the lowest.
        reference: The policy from which differences are taken. The default is the best.

    Returns:
        A row per policy, best first. The columns are `kind`, `samples` (the sample size), `mean`, `margin`,
        `difference` (from the reference, paired by episode), `difference_margin`, `masked_fraction` (the
        fraction of actions that were masked, and so replaced at random) and `p_value` (of Wilcoxon's
        signed-rank test against the reference, with Holm's correction over the other policies). A margin is
        the half-width of the interval. It and `p_value` are NaN if there is only one distinct episode.

    Raises:
        InputError: If `by` is not a metric, `reference` is not a policy, or an episode is missing or
            duplicated for a policy.
    """
    values = pivot_samples(table, by)
    means = values.mean(skipna=False).sort_values(ascending=not highest, kind="stable")
    varies = ~means.index.to_series().isin(find_deterministic_policies(table))
    reference = means.index[0] if reference is None else reference
    if reference not in means.index:
        raise make_unknown_choice_error("reference policy", reference, means.index)
    differences = values.sub(values[reference], axis=0)
    difference_varies = (varies | varies[reference]) & (means.index != reference)
    columns = {
        "kind": table.groupby("policy")["kind"].first(),
        "samples": varies.map({True: len(values), False: 1}),
        "mean": means,
        "margin": values.apply(compute_ci_half_width).where(varies),
        "difference": means - means[reference],
        "difference_margin": differences.apply(compute_ci_half_width).where(difference_varies),
        "masked_fraction": compute_masked_fractions(table),
        "p_value": apply_holm_correction(
            differences.apply(compute_wilcoxon_p_value).where(difference_varies)
        ),
    }
    return pd.DataFrame(columns, index=means.index)

"""Means and paired comparisons over episodes, each with its 95% interval."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cloudenvs.experiments.statistics import compute_ci_half_width

type Sample = pd.Series[float]


@dataclass(frozen=True)
class Estimate:
    """A `value` and the half-width `margin` of its 95% interval, which is NaN for one distinct episode."""

    value: float
    margin: float = math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The lower and upper limits. Both equal `value` if there is no margin."""
        half_width = 0.0 if math.isnan(self.margin) else self.margin
        return self.value - half_width, self.value + half_width


def estimate_mean(sample: Sample) -> Estimate:
    """Estimate the mean of `sample`, with a Student's t interval."""
    return Estimate(
        float(sample.mean()), compute_ci_half_width(sample) if _has_variance(sample) else math.nan
    )


def estimate_relative_change(sample: Sample, reference: Sample) -> Estimate:
    """Estimate `mean(sample) / mean(reference) - 1` from paired samples, by the delta method."""
    reference_mean = float(reference.mean())
    if reference_mean == 0:
        return Estimate(math.nan)
    ratio = float(sample.mean()) / reference_mean
    can_vary = _has_variance(sample) or _has_variance(reference)
    return Estimate(
        ratio - 1,
        compute_ci_half_width((sample - ratio * reference) / reference_mean) if can_vary else math.nan,
    )


def estimate_std_change(sample: Sample, reference: Sample) -> Estimate:
    """Estimate `std(sample) / std(reference) - 1` from paired samples, by the delta method."""
    if not _has_variance(reference):
        return Estimate(math.nan)
    variance = estimate_relative_change((sample - sample.mean()) ** 2, (reference - reference.mean()) ** 2)
    ratio = math.sqrt(variance.value + 1)
    return Estimate(ratio - 1, variance.margin / (2 * ratio) if ratio else math.nan)


def _has_variance(sample: Sample) -> bool:
    return not np.allclose(sample, sample.iloc[0], rtol=1e-12, atol=0)

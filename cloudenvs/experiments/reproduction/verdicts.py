"""A claim, and the rules that turn its measurements into a verdict. They are the same for every paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cloudenvs.experiments.reproduction.estimates import Estimate
from cloudenvs.experiments.results import Chart

Verdict = Literal["holds", "partly", "no"]

TIGHT_TOLERANCE, LOOSE_TOLERANCE = 0.05, 0.25  # relative to the claimed value
MIN_PARTIAL_REDUCTION = 0.25  # as a fraction of the claimed saving
MAX_PARTIAL_INCREASE = 0.5
RULES = {
    "figure": f"Holds within {TIGHT_TOLERANCE:.0%} of the claimed value, "
    f"and partly within {LOOSE_TOLERANCE:.0%}.",
    "saving": f"Holds if the whole interval shows a saving, of at least {1 - LOOSE_TOLERANCE:.0%} "
    "of the claimed one on average. "
    f"Partly if it shows one of {MIN_PARTIAL_REDUCTION:.0%} to {1 - LOOSE_TOLERANCE:.0%} of it.",
    "direction": "Holds if the whole interval lies on the claimed side of zero. "
    f"A near miss has its mean at most {TIGHT_TOLERANCE:.0%} on the other side.",
    "slight rise": f"Holds if the whole interval shows a rise, "
    f"of at most {LOOSE_TOLERANCE:.0%} on average. "
    f"Partly if it shows one of {LOOSE_TOLERANCE:.0%} to {MAX_PARTIAL_INCREASE:.0%}.",
    "flat": f"Holds if the whole interval lies within {TIGHT_TOLERANCE:.0%} of no change. "
    f"A near miss has its mean within {2 * TIGHT_TOLERANCE:.0%}.",
    "limit": "Holds if the whole interval lies under the limit. "
    f"A near miss has its mean at most {TIGHT_TOLERANCE:.0%} over it.",
}
COMBINATION_RULE = (
    "A claim holds if all of its measurements do. It fails if most of them fail, or if one fails by more "
    "than a near miss. Otherwise it holds partly."
)


@dataclass(frozen=True)
class Check:
    """One measurement of a claim, with its verdict.

    Args:
        label: Distinguishes it from the claim's other measurements. May be empty.
        estimate: The measured value.
        rule: The key in `RULES` of the rule that gave the verdict.
        verdict: "holds", "partly" or "no".
        unit: The unit of `estimate`. With "%", it is a relative change, stored as a fraction.
        is_near_miss: Whether a verdict of "no" is close enough that the claim may still hold partly.
    """

    label: str
    estimate: Estimate
    rule: str
    verdict: Verdict
    unit: str = "%"
    is_near_miss: bool = False

    @property
    def text(self) -> str:
        """The estimate with its margin and unit."""
        value, margin = self.estimate.value, self.estimate.margin
        if math.isnan(value):
            return "n/a"
        if self.unit == "%":
            digits = 2 if abs(value) < 0.01 or margin < 0.001 else 1
            value_text, interval = f"{value:+,.{digits}%}", f" ±{margin:,.{digits}%}"
        else:
            value_text, interval = f"{value:.4g}", f" ±{margin:.2g}"
        unit = f" {self.unit}" if self.unit not in ("%", "") else ""
        return value_text + ("" if math.isnan(margin) else interval) + unit


def _select_verdict(holds: bool, holds_partly: bool = False, *, is_significant: bool = True) -> Verdict:
    return "holds" if is_significant and holds else "partly" if is_significant and holds_partly else "no"


def check_value(label: str, estimate: Estimate, claimed: float, unit: str) -> Check:
    """Return the check `label`: that `estimate` is close to the `claimed` value, both in `unit`."""
    error = abs(estimate.value - claimed) / claimed
    return Check(
        label, estimate, "figure", _select_verdict(error <= TIGHT_TOLERANCE, error <= LOOSE_TOLERANCE), unit
    )


def check_reduction(label: str, change: Estimate, claimed: float) -> Check:
    """Return the check `label`: that `change` shows the `claimed` reduction, such as 0.3 for "30% less"."""
    fraction = -change.value / claimed
    verdict = _select_verdict(
        fraction >= 1 - LOOSE_TOLERANCE,
        fraction >= MIN_PARTIAL_REDUCTION,
        is_significant=change.interval[1] < 0,
    )
    return Check(label, change, "saving", verdict)


def check_decrease(label: str, change: Estimate) -> Check:
    """Return the check `label`: that the relative `change` is significantly negative."""
    return Check(
        label,
        change,
        "direction",
        _select_verdict(change.interval[1] < 0),
        is_near_miss=change.value <= TIGHT_TOLERANCE,
    )


def check_increase(label: str, change: Estimate) -> Check:
    """Return the check `label`: that the relative `change` is significantly positive."""
    return Check(
        label,
        change,
        "direction",
        _select_verdict(change.interval[0] > 0),
        is_near_miss=change.value >= -TIGHT_TOLERANCE,
    )


def check_slight_increase(label: str, change: Estimate) -> Check:
    """Return the check `label`: that the relative `change` is significantly positive, but small."""
    verdict = _select_verdict(
        change.value <= LOOSE_TOLERANCE,
        change.value <= MAX_PARTIAL_INCREASE,
        is_significant=change.interval[0] > 0,
    )
    return Check(label, change, "slight rise", verdict)


def check_equivalence(label: str, change: Estimate) -> Check:
    """Return the check `label`: that the interval of the relative `change` is close to zero."""
    verdict = _select_verdict(all(abs(limit) <= TIGHT_TOLERANCE for limit in change.interval))
    return Check(label, change, "flat", verdict, is_near_miss=abs(change.value) <= 2 * TIGHT_TOLERANCE)


def check_upper_limit(label: str, estimate: Estimate, limit: float) -> Check:
    """Return the check `label`: that the interval of `estimate` is below `limit`."""
    verdict = _select_verdict(estimate.interval[1] < limit)
    return Check(
        label, estimate, "limit", verdict, "", is_near_miss=estimate.value <= (1 + TIGHT_TOLERANCE) * limit
    )


@dataclass(frozen=True)
class Claim:
    """One statement of a paper, with its measurements.

    Args:
        subject: The quantity that the statement is about.
        claimed: The paper's value or direction, as text.
        checks: The measurements.
        is_fitted: Whether a parameter that the paper leaves open was chosen to match the claimed value.
    """

    subject: str
    claimed: str
    checks: Sequence[Check]
    is_fitted: bool = False

    @property
    def verdict(self) -> Verdict:
        """The checks' verdicts, combined by `COMBINATION_RULE`."""
        failed = [check for check in self.checks if check.verdict == "no"]
        # A majority must pass, since a single passing check among many may be a false positive.
        holds_partly = len(failed) <= len(self.checks) / 2 and all(check.is_near_miss for check in failed)
        return _select_verdict(all(check.verdict == "holds" for check in self.checks), holds_partly)

    @property
    def basis(self) -> str:
        """Either "fitted" or "predicted"."""
        return "fitted" if self.is_fitted else "predicted"


@dataclass(frozen=True)
class ClaimResults:
    """The `claims` of one paper, its redrawn `charts`, and `notes` to show with them."""

    claims: Sequence[Claim]
    charts: Sequence[Chart]
    notes: Sequence[str] = ()

"""The files of a reproduction: `claims.csv`, and the self-contained page `claims.html`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from cloudenvs.experiments.reproduction.runner import ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import COMBINATION_RULE, RULES, ClaimResults
from cloudenvs.experiments.results import format_rows_csv, get_package_versions
from cloudenvs.formatting import format_count
from cloudenvs.reports.benchmark_page import render_template

FORMAT_VERSION = 1  # of claims.csv
CLAIMS_CSV, CLAIMS_HTML = CLAIMS_FILES = ("claims.csv", "claims.html")


@dataclass(frozen=True)
class PaperResult:
    """One paper's claims, as tested on one source of data.

    Args:
        runner: The environment, trace and episodes.
        results: The claims with their verdicts, and the charts.
    """

    runner: ReproductionRunner
    results: ClaimResults

    @property
    def description(self) -> str:
        """A sentence that gives the data source and the episodes."""
        episode_text = format_count(self.runner.episode_count, "episode")
        return f"Ran on {self.runner.data_source}; {episode_text} from seed {self.runner.seed}."

    @property
    def verdict_summary(self) -> str:
        """The number of claims with each verdict, as text."""
        counts = Counter(claim.verdict for claim in self.results.claims)
        return f"holds {counts['holds']}, partly {counts['partly']}, no {counts['no']}"

    @property
    def notes(self) -> list[str]:
        """The paper's notes, and caveats about the intervals."""
        notes = list(self.results.notes)
        if self.runner.episode_count == 1:
            notes.append("One episode gives no interval.")
        elif self.runner.trace is not None:
            notes.append("The intervals describe this trace alone. Repeats of one episode give none.")
        return notes


def format_claims_csv(sections: Sequence[PaperResult]) -> str:
    """Return a CSV row per measurement in `sections`. Relative changes are in percent."""
    rows = [
        {
            "environment": section.runner.environment,
            "claim": claim.subject,
            "claimed": claim.claimed,
            "verdict": claim.verdict,
            "basis": claim.basis,
            "measurement": check.label,
            "measured": (scale := 100 if check.unit == "%" else 1) * check.estimate.value,
            "margin": scale * check.estimate.margin,
            "unit": check.unit,
            "rule": check.rule,
            "measurement_verdict": check.verdict,
            "data": section.runner.data_source,
            "episodes": section.runner.episode_count,
            "first_seed": section.runner.seed,
            "format_version": FORMAT_VERSION,
        }
        for section in sections
        for claim in section.results.claims
        for check in claim.checks
    ]
    return format_rows_csv([pd.DataFrame(rows)])


def render_claims_html(sections: Sequence[PaperResult], command: str, created: datetime) -> str:
    """Return the page for `sections`, which `command` measured at the time `created`."""
    return render_template(
        "claims.html",
        sections=sections,
        command=command,
        created=created,
        rules=RULES,
        combination_rule=COMBINATION_RULE,
        versions=get_package_versions(),
    )

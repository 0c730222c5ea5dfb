"""The baselines that are tuned for each generated case. `scripts/tune_suite.py` writes their file."""

import json
from functools import cache
from pathlib import Path
from typing import TypedDict

TUNED_BASELINES_PATH = Path(__file__).with_name("tuned_baselines.json")
FORMAT_VERSION = 1
TUNED_HEURISTIC, TUNED_PAPER = "tuned-heuristic", "tuned-paper"  # their labels in the suite's tables


class TunedBaseline(TypedDict):
    """A `policy` as `name(key=value, ...)`, and the `command` that prints it, unless it has no parameter."""

    policy: str
    command: str | None


@cache
def load_tuned_baselines() -> dict[str, dict[str, dict[str, TunedBaseline]]]:
    """Return the tuned baselines by environment, case and label."""
    return json.loads(TUNED_BASELINES_PATH.read_text(encoding="utf-8"))["environments"]


def get_heuristic_name(environment: str) -> str:
    """Return the name of the strongest heuristic of `environment`, which each case tunes."""
    return load_tuned_baselines()[environment]["default"][TUNED_HEURISTIC]["policy"].partition("(")[0]

import runpy
from pathlib import Path

import pytest

import cloudenvs

ROOT = Path(__file__).parents[2]


@pytest.mark.xdist_group("consolidation")
def test_the_documented_comparison_with_google_is_current(shared):
    script = runpy.run_path(str(ROOT / "scripts/fit_jobs.py"))
    google = cloudenvs.load_trace(shared / "traces/google2011/task_events", format="google2011")
    table = script["format_comparison"](script["compute_statistics"](trace=google))
    assert table in (ROOT / "docs/generators.md").read_text()

"""Timelines that count events."""

from collections.abc import Mapping

import pandas as pd


def accumulate_events(events: pd.DataFrame, increments: Mapping[str, Mapping[str, int]]) -> pd.DataFrame:
    """Return running totals, with a row for time 0 and for each time in `events`.

    Args:
        events: The episode's events.
        increments: For each column of the result, what an event of each kind adds to it.
    """
    kinds = events["kind"].cat
    changes = pd.DataFrame(increments).reindex(kinds.categories).fillna(0).astype(int).iloc[kinds.codes]
    totals = changes.groupby(events["time_s"].to_numpy()).sum().cumsum()
    return totals.reindex(totals.index.union([0.0]), fill_value=0).reset_index(names="time_s")

"""Tables shaped like `evaluate`'s, with numbers that a test chooses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cloudenvs.experiments.results import Result
from cloudenvs.registry import load_definition


def make_table(costs, **labels):
    """Build a table from `{policy: a cost per seed}`."""
    frames = [
        pd.DataFrame(
            {"policy": policy, "kind": "heuristic", **labels, "seed": range(len(values)), "steps": 10}
            | {"cost": np.asarray(values, float), "p99_wait_s": 3.0 * np.asarray(values)}
        )
        for policy, values in costs.items()
    ]
    return pd.concat(frames, ignore_index=True)


def make_result(table, environment="provisioning"):
    definition = replace(
        load_definition(environment),
        cost_label="mean wait (s)",
        summary_metrics=("p99_wait_s",),
        trade_off_metrics=("cost", "p99_wait_s"),
    )
    return Result(definition=definition, scenario="default", config={"load": 0.9}, table=table)

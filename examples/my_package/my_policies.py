"""Policies that a package of your own registers with cloudenvs."""

import cloudenvs


@cloudenvs.scorer
def fastest_idle(row, context):
    """The shortest queue, and of those the fastest VM."""
    return row[3] - 0.01 * row[4]


POLICIES = {"provisioning": {"fastest-idle": fastest_idle}}

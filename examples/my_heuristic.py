"""A heuristic of your own. Rank it against every baseline with

cloudenvs bench provisioning --policy examples/my_heuristic.py:patient
"""

import cloudenvs


@cloudenvs.scorer
def patient(row, context):
    """Keep large jobs off the slow VMs. The environment's page lists the features."""
    finish_time, speed_rank, job_size = row[0], row[5], context[0]
    return finish_time + 3.0 * job_size * (1.0 - speed_rank)


if __name__ == "__main__":
    table = cloudenvs.evaluate("provisioning", [patient, "fvpre", "earliest-finish"], episodes=200)
    print(table.groupby("policy")["cost"].mean())

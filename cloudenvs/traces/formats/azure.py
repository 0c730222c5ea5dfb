"""The `vmtable` of the Azure public dataset, V1 (2017) or V2 (2019). A VM is a task.

Source: E. Cortez et al., "Resource Central", SOSP 2017.
"""

from functools import partial

from cloudenvs.traces.parsing.task_table import TaskTableSchema, read_task_table

SCHEMA = TaskTableSchema(
    title="Azure's vmtable",
    columns=(
        "vmid",
        "subscriptionid",
        "deploymentid",
        "vmcreated",
        "vmdeleted",
        "maxcpu",
        "avgcpu",
        "p95maxcpu",
        "vmcategory",
        "vmcorecount",
        "vmmemory",
    ),
    numeric_columns=("vmcreated", "vmdeleted", "vmcorecount", "vmmemory"),
    text_columns=("deploymentid",),
    expressions={
        "arrival": "vmcreated",
        "duration": "vmdeleted - vmcreated",
        "cpu": "vmcorecount",
        "memory": "vmmemory",
    },
    drop_conditions={
        "with missing or disordered times": "(vmcreated BETWEEN 0 AND vmdeleted) IS NOT TRUE",
        "without cores or memory": "(vmcorecount >= 0 AND vmmemory >= 0) IS NOT TRUE",
    },
    group_column="deploymentid",
    buckets={"vmcorecount": {">24": 30}, "vmmemory": {">64": 70}},  # V2's, valued as the publisher does
)

read_trace = partial(read_task_table, SCHEMA)

"""The pod lists of Alibaba's cluster-trace-gpu-v2023.

Source: Q. Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
"""

from functools import partial

from cloudenvs.traces.parsing.task_table import TaskTableSchema, read_task_table

SCHEMA = TaskTableSchema(
    title="an openb pod list",
    columns=(
        "name",
        "cpu_milli",
        "memory_mib",
        "num_gpu",
        "gpu_milli",
        "gpu_spec",
        "qos",
        "pod_phase",
        "creation_time",
        "deletion_time",
        "scheduled_time",
    ),
    numeric_columns=("cpu_milli", "memory_mib", "creation_time", "deletion_time", "scheduled_time"),
    text_columns=(),
    expressions={
        "arrival": "creation_time",
        "duration": "deletion_time - scheduled_time",
        "cpu": "cpu_milli / 1000",
        "memory": "memory_mib",
    },
    drop_conditions={
        "never scheduled": "(scheduled_time >= 0) IS NOT TRUE",
        "without a creation time": "(creation_time >= 0) IS NOT TRUE",
        "without an end after their start": "(deletion_time > scheduled_time) IS NOT TRUE",
        "without a valid request": "(cpu_milli >= 0 AND memory_mib >= 0) IS NOT TRUE",
    },
)

read_trace = partial(read_task_table, SCHEMA)

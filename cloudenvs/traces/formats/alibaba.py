"""The `batch_task` tables of Alibaba's cluster-trace-v2017 and v2018, which differ only in their columns."""

from functools import partial

from cloudenvs.traces.parsing.task_table import TaskTableSchema, read_task_table


def _build_schema(year: int, header: str, start: str, end: str, job: str) -> TaskTableSchema:
    """Keep the tasks that start and end within the trace. The publisher marks invalid values -1 or 101."""
    return TaskTableSchema(
        title=f"Alibaba's {year} batch_task table",
        columns=header.split(","),
        numeric_columns=(start, end, "plan_cpu", "plan_mem"),
        text_columns=(job, "status"),
        expressions={
            "arrival": start,
            "duration": f"{end} - {start}",
            "cpu": "plan_cpu / 100",
            "memory": "plan_mem",
        },
        drop_conditions={
            "not terminated": "lower(status) IS DISTINCT FROM 'terminated'",
            "started before the trace": f"({start} > 0) IS NOT TRUE",
            "without an end after their start": f"({end} > {start}) IS NOT TRUE",
            "without a valid request": "(plan_cpu >= 0 AND plan_mem BETWEEN 0 AND 100) IS NOT TRUE",
        },
        group_column=job,
    )


_HEADER_2017 = "create_timestamp,modify_timestamp,job_id,task_id,instance_num,status,plan_cpu,plan_mem"
_HEADER_2018 = "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem"

read_trace_2017 = partial(
    read_task_table, _build_schema(2017, _HEADER_2017, "create_timestamp", "modify_timestamp", "job_id")
)
# The 2018 table has start times but no submit times.
read_trace_2018 = partial(
    read_task_table, _build_schema(2018, _HEADER_2018, "start_time", "end_time", "job_name")
)

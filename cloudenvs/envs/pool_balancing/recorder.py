"""The timeline, events and job table of `record_episode`."""

from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from cloudenvs.engine.event_log import EventLog
from cloudenvs.envs.pool_balancing.hosts import compute_imbalance
from cloudenvs.envs.pool_balancing.state import CPU, PoolBalancingState

EVENT_KINDS = {
    "arrival": "Task `subject` arrives",
    "start": "Task `subject` fits for the first time, and its VMs are placed",
    "placement": "VM number `value` of task `subject` is placed on host `destination`",
    "finish": "VM number `value` of task `subject` ends on host `destination`",
    "migration": "VM number `value` of task `subject` moves from host `source` to `destination`",
    "displacement": "VM number `value` of task `subject` joins the queue, since host `source` is down",
    "failure": "An outage of host `destination` begins",
    "repair": "The outage of host `destination` ends",
}


class Sample(NamedTuple):
    """A row of the timeline."""

    active_hosts: Annotated[float, "Number of hosts that are up"]
    queue_length: Annotated[float, "Number of queued tasks and displaced VMs"]
    utilization: Annotated[float, "Windowed CPU usage as a fraction of the capacity that is up"]
    imbalance: Annotated[float, "Root mean square deviation of the utilizations from their domain means"]
    overloaded_hosts: Annotated[float, "Number of hosts above 100% of any resource"]
    running_vms: Annotated[float, "Number of VMs on hosts"]


class RecordingState(EventLog, PoolBalancingState):
    """A state that logs its events and samples."""

    def get_sample(self) -> Sample:
        """Return the values that hold until the clock next advances."""
        load, capacity = self.total_load[:, CPU].sum(), self.total_capacity[:, CPU].sum()
        return Sample(
            active_hosts=float(self.up_host_count.sum()),
            queue_length=self.waiting_count,
            utilization=max(load, 0.0) / capacity if self.running_count else 0.0,
            imbalance=compute_imbalance(self),
            overloaded_hosts=self.overloaded_host_count,
            running_vms=self.running_count,
        )


def build_timeline(state: RecordingState, events: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return the last of `samples` at each time."""
    counts = dict.fromkeys(("active_hosts", "queue_length", "overloaded_hosts", "running_vms"), int)
    return samples.drop_duplicates("time_s", keep="last", ignore_index=True).astype(counts)


def build_job_table(state: RecordingState, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row per task of `state`. `host` is where its last VM finished."""
    tasks = np.arange(len(state.arrival_s))
    by_kind = {kind: events[events["kind"] == kind].groupby("subject") for kind in EVENT_KINDS}
    placement_s, displacement_s, start_s = (
        by_kind[kind]["time_s"].sum().reindex(tasks, fill_value=0.0).to_numpy()
        for kind in ("placement", "displacement", "start")
    )
    # Each placement after a task's start ends one displacement.
    displaced_s = np.maximum(placement_s - state.task_vm_count * start_s - displacement_s, 0.0)
    return pd.DataFrame(
        {
            "job": tasks,
            "arrival_s": state.arrival_s,
            "start_s": start_s,
            "finish_s": state.finish_s,
            "host": by_kind["finish"]["destination"].last().to_numpy(),
            "waiting_s": start_s - state.arrival_s + displaced_s,
            "duration_s": state.duration_s,
            "cpu": state.job_cpu,
            "memory": state.job_memory,
            "vms": state.task_vm_count.astype(np.int64),
            "migrations": by_kind["migration"].size().reindex(tasks, fill_value=0).to_numpy(),
        }
    )

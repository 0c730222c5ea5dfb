"""The timeline, events and job table of `record_episode`."""

from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from cloudenvs.engine.event_log import EventLog
from cloudenvs.envs.consolidation.state import ConsolidationState

EVENT_KINDS = {
    "arrival": "Application `subject` joins the backlog",
    "placement": "Application `subject`, which has never run, is assigned to VM `destination`",
    "start": "Application `subject` first runs, on VM `destination`",
    "finish": "Application `subject` ends on VM `destination`",
    "migration": "Application `subject` leaves the drained or failed VM `source` for `destination`; `value` "
    "is the extra energy in joules",
    "boot": "VM `destination` is switched on; `value` is the extra energy in joules",
    "shutdown": "The drained VM `destination` is switched off",
    "failure": "VM `destination` fails",
    "repair": "VM `destination` can be booted again",
}
MIN_SPREAD_S = 1.0


class Sample(NamedTuple):
    """A row of the timeline."""

    power_w: Annotated[float, "Total power, including `transition_power_w`"]
    active_hosts: Annotated[float, "Number of VMs that are booting or running"]
    queue_length: Annotated[float, "Number of applications without a VM"]
    utilization: Annotated[float, "Requested CPU as a fraction of the active VMs' capacity"]


class RecordingState(EventLog, ConsolidationState):
    """A state that logs its events and samples."""

    def get_sample(self) -> Sample:
        """Return the values that hold until the clock next advances."""
        is_active = self.running_vm_count > 0
        return Sample(
            power_w=self.power_w if is_active else 0.0,
            active_hosts=self.running_vm_count,
            queue_length=self.waiting_app_count + self.down_app_count,
            utilization=max(self.total_cpu, 0.0) / self.running_cpu if is_active else 0.0,
        )


def build_timeline(state: RecordingState, events: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return `samples`, with the energy of each boot and migration in `events` spread over its duration."""
    first_s, last_s = state.arrival_s[0], state.now_s
    transitions = events[(events["value"] > 0) & (last_s > first_s)]
    duration_s = np.where(transitions["kind"] == "boot", state.config.boot_s, state.config.transfer_s)
    duration_s = np.maximum(duration_s, MIN_SPREAD_S)
    start_s = np.maximum(np.minimum(transitions["time_s"].to_numpy(), last_s - duration_s), first_s)
    end_s = np.minimum(start_s + duration_s, last_s)
    power_w = transitions["value"].to_numpy() / (end_s - start_s)
    changes = pd.DataFrame(
        {"power_w": np.concatenate([power_w, -power_w]), "count": np.repeat([1, -1], len(power_w))}
    )
    totals = changes.groupby(np.concatenate([start_s, end_s])).sum().cumsum()
    transition_w = totals["power_w"].where(totals["count"] > 0, 0.0)  # exact zeros between transitions

    timeline = samples.drop_duplicates("time_s", keep="last").set_index("time_s")
    timeline = timeline.reindex(timeline.index.union(transition_w.index), method="ffill")
    timeline["transition_power_w"] = transition_w.reindex(timeline.index, method="ffill").fillna(0.0)
    timeline["power_w"] += timeline["transition_power_w"]
    return timeline.astype({"active_hosts": int, "queue_length": int}).rename_axis("time_s").reset_index()


def build_job_table(state: RecordingState, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row per application of `state`. `host` is the VM on which it finished."""
    starts, finishes = (events[events["kind"] == kind].sort_values("subject") for kind in ("start", "finish"))
    migrated_apps = events.loc[events["kind"] == "migration", "subject"]
    return pd.DataFrame(
        {
            "job": np.arange(len(state.arrival_s)),
            "arrival_s": state.arrival_s,
            "start_s": starts["time_s"].to_numpy(),
            "finish_s": state.finish_s,
            "host": finishes["destination"].to_numpy(),
            "duration_s": state.duration_s,
            "cpu": state.job_cpu,
            "memory": state.job_memory,
            "migrations": np.bincount(migrated_apps, minlength=len(state.arrival_s)),
        }
    )

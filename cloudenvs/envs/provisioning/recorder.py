"""The tables of `record_episode`."""

import numpy as np
import pandas as pd

from cloudenvs.engine.event_log import EventLog
from cloudenvs.envs.common.event_counts import accumulate_events
from cloudenvs.envs.provisioning.state import ProvisioningState

EVENT_KINDS = {
    "arrival": "Job `subject` arrives; `value` is its estimated run time at speed 1, in seconds",
    "placement": "The job is dispatched to VM `destination`",
    "start": "A run of the job starts on VM `destination`; `value` is the VM's true speed",
    "failure": "The run fails after `value` seconds, and the job restarts",
    "finish": "The run completes the job after `value` seconds",
}


class RecordingState(EventLog, ProvisioningState):
    """The state of an episode that is being recorded."""


def build_timeline(state: ProvisioningState, events: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return the waiting jobs and busy VMs of `state` over time, from `events`. There are no `samples`."""
    increments = {
        "queue_length": {"arrival": 1, "start": -1, "failure": 1},
        "active_hosts": {"start": 1, "failure": -1, "finish": -1},
    }
    timeline = accumulate_events(events, increments)
    return timeline.assign(utilization=timeline["active_hosts"] / state.action_count)


def build_job_table(state: ProvisioningState, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row per job of `state`, from its `events`."""
    starts = events[events["kind"] == "start"].groupby("subject")
    return pd.DataFrame(
        {
            "job": np.arange(len(state.arrival_s)),
            "arrival_s": state.arrival_s,
            "start_s": starts["time_s"].first().to_numpy(),
            "finish_s": state.finish_s,
            "host": starts["destination"].first().to_numpy(),
            "work_s": state.duration_s,
            "failed_runs": starts.size().to_numpy() - 1,
        }
    )

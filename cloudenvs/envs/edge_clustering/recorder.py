"""The tables of `record_episode`."""

import numpy as np
import pandas as pd

from cloudenvs.engine.event_log import EventLog
from cloudenvs.envs.common.event_counts import accumulate_events
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState

EVENT_KINDS = {
    "arrival": "Task `subject` arrives; `value` is its run time at speed 1, in seconds",
    "placement": "Device `destination` joins the task's cluster",
    "start": "The cluster starts with master `destination`; `value` is its number of devices",
    "finish": "The task completes",
    "interruption": "The task loses device `source` and returns to the queue; `value` is its remaining work",
    "release": "Device `source` leaves the task's cluster, after a finish or an interruption",
    "failure": "Device `destination` leaves the site",
    "repair": "Device `destination` returns",
}


class RecordingState(EventLog, EdgeClusteringState):
    """The state of an episode that is being recorded."""


def build_timeline(state: EdgeClusteringState, events: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return the task and device counts of `state` over time, from `events`. There are no `samples`."""
    increments = {
        "queue_length": {"arrival": 1, "start": -1, "interruption": 1},
        "running_tasks": {"start": 1, "interruption": -1, "finish": -1},
        "active_hosts": {"placement": 1, "release": -1},
        "absent_hosts": {"failure": 1, "repair": -1},
    }
    timeline = accumulate_events(events, increments)
    return timeline.assign(utilization=timeline["active_hosts"] / len(state.speed))


def build_job_table(state: EdgeClusteringState, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row per task of `state`, from its `events`. `host` is the master of its last cluster."""
    starts = events[events["kind"] == "start"].groupby("subject")
    return pd.DataFrame(
        {
            "job": np.arange(len(state.arrival_s)),
            "arrival_s": state.arrival_s,
            "start_s": starts["time_s"].first().to_numpy(),
            "finish_s": state.finish_s,
            "host": starts["destination"].last().to_numpy(),
            "work_s": state.duration_s,
            "cluster_size": starts["value"].last().to_numpy(np.int64),
            "interruptions": starts.size().to_numpy() - 1,
        }
    )

"""The tables of `record_episode`."""

from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from cloudenvs.engine.event_log import EventLog
from cloudenvs.envs.thermal_migration.state import ThermalMigrationState

EVENT_KINDS = {
    "placement": "VM `subject` starts on host `destination`",
    "migration": "VM `subject` starts to migrate from `source` to `destination`, which takes `value` seconds",
    "boot": "Host `destination` is switched on",
    "shutdown": "Host `destination` is switched off",
    "finish": "VM `subject` is deleted from host `source`, under `delete_idle_vms`",
}


class Sample(NamedTuple):
    """The totals since the reset, and the temperature, at one tick."""

    energy_j: Annotated[float, "Energy of the hosts, their startups and their cooling"]
    on_s: Annotated[float, "Time on, summed over the hosts"]
    capacity_mips_s: Annotated[float, "Integral of the capacity of the hosts that were on"]
    demand_mips_s: Annotated[float, "Integral of the demand"]
    unserved_mips_s: Annotated[float, "Integral of the unserved demand"]
    max_temperature_k: Annotated[float, "The temperature of the hottest host"]


class RecordingState(EventLog, ThermalMigrationState):
    """The state with an event log."""

    def get_sample(self) -> Sample:
        """Return the current totals."""
        capacity_mips_s = 0.0
        for host in range(len(self.capacity)):
            capacity_mips_s += self.on_s[host] * self.capacity[host]
        return Sample(
            self.energy_j,
            self.on_s.sum(),
            capacity_mips_s,
            self.demand_mips_s,
            self.unserved_mips_s,
            self.temperature_k[self.temperature_k.argmax()],
        )


def build_timeline(state: RecordingState, events: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return the means over each interval between `samples`. The last row, at the end, repeats them."""
    increments = samples.diff().shift(-1).ffill()
    rates = increments.div(increments["time_s"], axis=0)
    served_mips = rates["demand_mips_s"] - rates["unserved_mips_s"]
    return pd.DataFrame(
        {
            "time_s": samples["time_s"],
            "power_w": rates["energy_j"],
            "active_hosts": rates["on_s"],
            "utilization": (served_mips / rates["capacity_mips_s"]).where(rates["on_s"] > 0, 0).clip(0, 1),
            "demand_mips": rates["demand_mips_s"],
            "unserved_mips": rates["unserved_mips_s"],
            "max_temperature_k": samples["max_temperature_k"],
        }
    )


def build_job_table(state: RecordingState, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row per VM of `state`, with its last host and its count of migrations among `events`."""
    vm_count, deletions = len(state.host), events[events["kind"] == "finish"]
    finish_s, host = np.full(vm_count, state.now_s), state.host.copy()
    finish_s[deletions["subject"]], host[deletions["subject"]] = deletions["time_s"], deletions["source"]
    return pd.DataFrame(
        {
            "job": np.arange(vm_count),
            "arrival_s": 0.0,
            "start_s": 0.0,
            "finish_s": finish_s,
            "host": host,
            "migrations": np.bincount(events["subject"][events["kind"] == "migration"], minlength=vm_count),
            "cores": state.vm_cores,
            "speed_mips": state.vm_speed,
            "memory_mb": state.vm_memory_mb,
            "trace_index": state.series_order[state.usage_series] if len(state.trace_usage) else -1,
        }
    )

"""Settings and scenarios. Each CloudSim quirk is a flag, and `default` disables them all."""

from collections.abc import Mapping
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from cloudenvs.envs.common.cpu_usage import UsageConfig
from cloudenvs.envs.common.machines import MAX_MACHINES, MachinesConfig
lazy from cloudenvs.traces import load_vm_sizes


class ThermalMigrationConfig(MachinesConfig, UsageConfig):
    """The settings of thermal migration. Each field is a keyword argument of `gymnasium.make`."""

    machine_columns = ("cores", "core_mips", "memory_mb", "idle_w", "full_w")
    replaced_by_machines = ("hosts", "host_memory_mb", "power_model", "idle_share")
    optional_machine_columns = ("resistance_k_per_w", "heat_capacity_j_per_k")

    vm_sizes: dict[str, tuple[str, ...] | tuple[float, ...]] | None = Field(
        None,
        description="Table of the trace's VMs, with `name`, `cores`, `memory` and optionally `core_mips`: a "
        "DataFrame, a dict of columns or a file. It makes `vms` default to None",
    )
    as_recorded: bool = Field(
        False, description="Require a trace, and give its VMs their recorded sizes, or else equal sizes"
    )
    load: float | None = Field(
        None, ge=0.001, le=100, description="Scale VM speeds to this mean utilization; None leaves them"
    )
    hosts: int | None = Field(
        50,
        ge=1,
        le=MAX_MACHINES,
        description="Number of hosts, alternating HP ProLiant ML110 G4 and G5; None is enough for all VMs at "
        "full speed, enlarged to hold the largest VM",
    )
    host_memory_mb: float = Field(32_768, gt=0, le=1e9, description="Memory of a host")
    vm_cores: int = Field(
        2, ge=1, le=64, description="Cores of a VM without a recorded size; multiplies its speed and memory"
    )
    migration_mb_per_s: float = Field(
        62.5, ge=1e-3, le=1e9, description="Memory copied per second of a migration: half of a 1 Gbit/s link"
    )
    power_model: Literal["measured", "linear"] = Field(
        "measured", description="`measured`: SPECpower tables. `linear`: the paper's model, see `idle_share`"
    )
    idle_share: float = Field(
        0.7, ge=0.01, le=0.99, description="Idle power divided by full power in the linear model"
    )
    power_management: bool = Field(
        True, description="If False, every host always draws its full power, as under `npa`"
    )
    wake_energy_j: float = Field(20_000, ge=0, le=1e9, description="Energy to start a host")
    cooling_share: float = Field(0.33, ge=0, le=10, description="Cooling energy per unit of host energy")
    energy_price: tuple[Annotated[float, Field(ge=0, le=1e6)], ...] = Field(
        (1.0,),
        min_length=1,
        description="Price or carbon intensity in any unit, spread evenly over the episode",
    )

    resistance_k_per_w: float | None = Field(
        None,
        ge=1e-3,
        le=10,
        description="Thermal resistance of every host; None is 0.34, scaled to the host's power",
    )
    heat_capacity_j_per_k: float | None = Field(
        None, ge=1, le=1e7, description="Heat capacity of every host; None is 340, scaled to the host's power"
    )
    ambient_k: float = Field(308, ge=200, le=500, description="Inlet temperature at the bottom of a rack")
    initial_k: float = Field(318, ge=200, le=500, description="Initial temperature of every host")
    optimal_k: float = Field(343, ge=200, le=500, description="The host temperature that TA-VMM targets")
    limit_k: float = Field(
        349, ge=200, le=1000, description="Temperature above which `degree_hours` accumulate"
    )
    rack_size: int = Field(10, ge=1, le=1_000, description="Number of hosts per rack")
    rack_rise_k: float = Field(
        5, ge=0, le=100, description="Inlet temperature rise from a rack's bottom to its top"
    )
    rack_spread_k: float = Field(
        1.5, ge=0, le=50, description="Maximum magnitude of a rack's inlet offset, sampled per episode"
    )
    recirculation_k_per_w: float = Field(
        0.01,
        ge=0,
        le=1,
        description="Inlet rise per watt of the hosts just above and below, scaled to their power",
    )

    unserved_weight: float = Field(3, ge=0, le=1e9, description="kWh charged per unserved core-hour")
    migration_weight: float = Field(0.005, ge=0, le=1e9, description="kWh charged per migration")
    heat_weight: float = Field(0.02, ge=0, le=1e9, description="kWh charged per degree-hour")

    delete_idle_vms: bool = Field(
        False, description="Quirk: a VM is deleted after two consecutive zero samples"
    )
    memory_only_at_start: bool = Field(
        False,
        description="Quirk: the initial placement reserves full speed and memory; migrations check neither",
    )
    incoming_counts_in_full: bool = Field(
        False, description="Quirk: SLATAH compares an incoming VM's 10% CPU allocation with all of its demand"
    )
    repeat_moves: bool = Field(False, description="Quirk: a VM may migrate twice at once")
    off_at_zero_demand: bool = Field(False, description="Quirk: a host with only idle VMs draws no power")
    cloudsim_clock: bool = Field(
        False, description="Quirk: ticks occur 0.1 s late, and the first and last intervals are not charged"
    )

    @classmethod
    def merge_overrides(cls, scenario: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Apply `overrides` to `scenario`. With `vm_sizes`, every VM runs unless `overrides` sets `vms`."""
        if overrides.get("vm_sizes") is not None:
            scenario = {**scenario, "vms": None}
        return super().merge_overrides(scenario, overrides)

    @field_validator("vm_sizes", mode="before")
    @classmethod
    def _read_vm_sizes(cls, source: Any) -> dict[str, tuple[Any, ...]] | None:
        if source is None:
            return None
        columns = load_vm_sizes(source)._asdict()
        names = columns.pop("names")
        return {"name": names} | {
            key: tuple(values.tolist()) for key, values in columns.items() if values is not None
        }

    def compute_price_scale(self) -> float:
        """Return the divisor that makes `energy_price` unitless: its mean, or 1 if energy is free."""
        return fmean(self.energy_price) or 1.0


_CLOUDSIM: dict[str, Any] = {
    "hosts": 800,
    "vms": None,
    "samples": None,
    "host_memory_mb": 4096,
    "vm_cores": 1,
    "wake_energy_j": 0,
    "cooling_share": 0,
    "rack_rise_k": 0,
    "rack_spread_k": 0,
    "recirculation_k_per_w": 0,
    "heat_weight": 0,
    "delete_idle_vms": True,
    "memory_only_at_start": True,
    "incoming_counts_in_full": True,
    "repeat_moves": True,
    "off_at_zero_demand": True,
    "cloudsim_clock": True,
}

SCENARIOS: dict[str, dict[str, Any]] = {
    "cloudsim": _CLOUDSIM,
    "paper": _CLOUDSIM | {"power_model": "linear"},
    "default": {},
    "daily": {"daily_amplitude": 0.6, "shift_interval_h": 8, "host_memory_mb": 65_536},
    "large": {"hosts": 8_000, "vms": 12_800},
    "replay": {
        "as_recorded": True,
        "vms": None,
        "samples": None,
        "hosts": None,
        "migration_mb_per_s": 625,
        "cooling_share": 0,
        "rack_rise_k": 0,
        "rack_spread_k": 0,
        "recirculation_k_per_w": 0,
    },
}

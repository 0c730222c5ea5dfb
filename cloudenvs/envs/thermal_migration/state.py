"""The state of one data center. Demand, speed and capacity are in MIPS; utilization is a fraction."""

from cloudenvs.engine.definition import ObservableState
from cloudenvs.envs.common.cpu_usage import UsageState
from cloudenvs.envs.thermal_migration.config import ThermalMigrationConfig
from cloudenvs.jit import BoolArray, Float64Array, Int64Array, array_field, inline_kernel, shared_field

MAX_HISTORY = 30  # ticks
INITIAL_PLACEMENT, SELECT_VM, SELECT_HOST = range(3)  # the values of `phase`
NO_OP = 0  # action i + 1 selects VM or host i
CORES, SPEED, MEMORY_MB = range(3)  # the columns of `size_table`
PLACEMENT, MIGRATION, BOOT, SHUTDOWN, FINISH = range(5)  # the kinds of recorded events


class ThermalMigrationObservable(ObservableState):
    """The fields that policies may read."""

    config: ThermalMigrationConfig
    samples: int = shared_field()
    interval_s: float = shared_field()
    energy_price: Float64Array = shared_field(1)  # per interval, divided by the episode's mean

    host_type: Int64Array = shared_field(1)  # hosts of one type have identical hardware
    capacity: Float64Array = shared_field(1)
    inverse_capacity: Float64Array = shared_field(1)
    core_mips: Float64Array = shared_field(1)
    memory_mb: Float64Array = shared_field(1)
    power_table_w: Float64Array = shared_field(2)  # at 0%, 10%, ... 100% load
    efficiency: Float64Array = shared_field(1)  # capacity per watt at full load, relative to the best host
    resistance_k_per_w: Float64Array = shared_field(1)

    vm_cores: Float64Array = array_field("vms")
    vm_speed: Float64Array = array_field("vms")
    vm_memory_mb: Float64Array = array_field("vms")

    tick: int
    price: float  # `energy_price` in the current interval
    phase: int
    moving_vm: int  # the VM for which a host is being selected
    must_reserve: bool  # in the initial placement: only hosts that pass `can_reserve` are valid

    # One linked list per host. Nodes: the VMs, then one incoming node per planned move, then the sentinels.
    links: Int64Array = array_field("nodes", 2)
    utilization: Float64Array = array_field("hosts")  # at the last measurement
    temperature_k: Float64Array = array_field("hosts")
    inlet_k: Float64Array = array_field("hosts")
    cool_load: Float64Array = array_field("hosts")  # the highest load with a steady state within `limit_k`
    used_memory_mb: Float64Array = array_field("hosts")  # a migrating VM counts on source and destination

    host: Int64Array = array_field("vms")  # -1 before placement and after deletion
    demand: Float64Array = array_field("vms")
    mean_demand: Float64Array = array_field("vms")  # exponential moving average
    demand_std: Float64Array = array_field("vms")  # exponential moving standard deviation
    history: Float64Array = array_field("vms", MAX_HISTORY)  # utilization at the last ticks, oldest first
    history_length: int  # the number of valid entries, at the end of each row of `history`

    # The moves planned at this tick, and the state after they complete.
    move_count: int
    move_vm: Int64Array = array_field("moves")
    move_host: Int64Array = array_field("moves")
    remaining_move_count: Int64Array = array_field("vms")  # how often each VM can still be selected
    planned_host: Int64Array = array_field("vms")
    planned_vm_count: Int64Array = array_field("hosts")
    planned_demand: Float64Array = array_field("hosts")
    planned_mean: Float64Array = array_field("hosts")
    planned_variance: Float64Array = array_field("hosts")
    is_migration_source: BoolArray = array_field("hosts")
    planned_capacity: float  # the sum of `capacity * cool_load` over the hosts with VMs
    total_demand: float


class ThermalMigrationState(UsageState, ThermalMigrationObservable):
    """All fields, including future demand and the accumulators of the metrics."""

    price_scale: float = shared_field()  # converts `energy_price` and `price` to the config's unit
    time_constant_s: Float64Array = shared_field(1)  # of each host's temperature
    recirculation_weight: Float64Array = shared_field(1)  # multiplies each host's effect on its neighbors
    has_series_sizes: bool = shared_field()  # if set, `size_table` has a row per series, and else one per VM
    size_table: Float64Array = shared_field(2)
    size_rank: Float64Array = shared_field(1)  # 0, 1, 2, ...: the key that sorts series by their rows
    size_migration_s: Float64Array = shared_field(1)  # the duration of a migration, per row of `size_table`
    distinct_migration_s: Float64Array = shared_field(1)  # ascending

    migration_s: Float64Array = array_field("vms")
    tick_s: float  # the time of the current tick
    sample: Float64Array = array_field("vms")  # utilization at the start of the current interval
    next_sample: Float64Array = array_field("vms")  # utilization at its end
    previous_demand: Float64Array = array_field("vms")  # at the previous event
    is_outgoing: BoolArray = array_field("vms")

    # Each host's last measurement, which is valid until the next event.
    is_on: BoolArray = array_field("hosts")
    is_stale: BoolArray = array_field("hosts")  # the VM list has changed since the measurement
    capped_demand: Float64Array = array_field("hosts")  # with each VM capped at `get_max_vm_mips`
    in_violation: BoolArray = array_field("hosts")
    resident_demand: Float64Array = array_field("hosts")
    outgoing_demand: Float64Array = array_field("hosts")
    outgoing_shortfall: Float64Array = array_field("hosts")

    base_inlet_k: Float64Array = array_field("hosts")  # without recirculation
    interval_energy_j: Float64Array = array_field("hosts")
    startup_energy_j: float  # in this interval; used before a host runs, so it adds no heat
    interval_start_s: float

    energy_j: float
    priced_energy_j: float
    migration_count: int
    shutdown_count: int
    deleted_vm_count: int
    on_s: Float64Array = array_field("hosts")
    violation_s: Float64Array = array_field("hosts")
    overload_s: float  # summed over the hosts
    demand_mips_s: float  # the integral of demand, linear between events
    unserved_mips_s: float
    stepwise_demand_mips_s: float  # the integral of demand, constant between events as in CloudSim
    migration_shortfall_mips_s: float
    degree_s: float  # kelvin-seconds above `limit_k`
    peak_k: float
    distance_k_s: float  # the integral of |temperature - `optimal_k`| over the hosts that drew power
    powered_s: float  # the host-seconds that `distance_k_s` covers


@inline_kernel
def get_list_head(state: ThermalMigrationObservable, host: int) -> int:
    """Return the index in `state.links` of the sentinel node of `host`'s VM list."""
    return len(state.links) - len(state.capacity) + host

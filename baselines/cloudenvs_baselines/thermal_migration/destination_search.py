"""Finds the destination of lowest placement score among many hosts, without scoring most of them.

A float32 table gives a lower bound on each candidate's score, for a SIMD tile of candidates at a time. Only
candidates whose bound can beat the best score are scored exactly, so the result equals that of a full scan.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from cloudenvs.envs.thermal_migration.hardware import compute_power_w, get_max_vm_mips
from cloudenvs.envs.thermal_migration.state import ThermalMigrationObservable
from cloudenvs.jit import BoolArray, Float32Array, Float64Array, Int64Array, array_field, inline_kernel
from cloudenvs.jit.extensions.simd import make_vector_load, maximum, reduce_sum, store_vector
from cloudenvs.kernels.sorting import sort_by_key
from cloudenvs_baselines.thermal_migration.components import ConsolidationComponents

TILE = 16
SEGMENT_COUNT, KNOT_COUNT = 10, 9  # of a power table; the knots lie between its segments
MIN_TABLE_CANDIDATES = 128  # a full scan of fewer is faster
_FLOAT32_TOLERANCE = 4e-6  # exceeds the table's relative rounding error, which is about 1e-6
_PENALTY, _MAX_FEASIBLE_BOUND = 1e32, 1e25  # per unit by which a VM exceeds a limit; the largest without it
_TIE_STEP = 1e-35  # far below any nonzero score
load_tile = make_vector_load(TILE)

# The rows of a tile. A VM adds x segments of the power table, x being its demand times SCALE. Power is then
# POWER_W + SLOPE * x, plus max(x - KNOT_DISTANCE - k, 0) times the row SLOPE_CHANGE + k for each k < x.
# For a VM without demand most hosts score exactly 0, so IDLE_KEY replaces the bound: it is the exact score,
# or the host's index times _TIE_STEP if that is 0.
SCALE, POWER_W, SLOPE, KNOT_DISTANCE, OFFSET, MAX_DEMAND, MAX_MEMORY, MAX_FORECAST = range(8)
GAP_K, RESISTANCE, RATIO_SCALE, IDLE_KEY, SLOPE_CHANGE = range(8, 13)


class DestinationSearch(ConsolidationComponents):
    """Holds the candidate destinations. Candidate i is in lane i % TILE of tile i // TILE of `table`."""

    allows_negative_indices: ClassVar[bool] = False

    is_excluded: BoolArray = array_field("hosts")  # as a destination
    candidates: Int64Array = array_field("hosts")  # may include excluded hosts
    candidate_count: int

    has_table: bool  # whether `table` is kept up to date
    table: Float32Array = array_field("tiles", SLOPE_CHANGE + KNOT_COUNT, TILE)
    negated_bounds: Float32Array = array_field("tiles", TILE)  # for the VM of the current search
    lane_maxima: Float32Array = array_field(TILE)
    candidate_index: Int64Array = array_field("table_hosts")
    shortlist: Int64Array = array_field("table_hosts")
    candidate_keys: Float64Array = array_field("table_hosts")
    score_offset: Float64Array = array_field("table_hosts")  # `compute_score_offset`, not rounded
    excluded_count: int  # since the table was built
    max_tolerance: float
    max_scale: float

    @classmethod
    def compute_sizes(cls, env_sizes: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, int]:
        """Add the sizes of the table to those for `env_sizes` and `parameters`. A small cluster has none."""
        host_count = env_sizes["hosts"] * (env_sizes["hosts"] >= MIN_TABLE_CANDIDATES)
        sizes = {"table_hosts": host_count, "tiles": math.ceil(host_count / TILE)}
        return super().compute_sizes(env_sizes, parameters) | sizes

    def can_bound_scores(self) -> bool:
        """Return whether the detector and the placement score are the ones that `table` models."""
        return True

    def add_candidate(self, state: ThermalMigrationObservable, host: int) -> None:
        """Append `host` to `candidates`, and cache its measured power."""
        self.measured_power_w[host] = compute_power_w(state, host, state.utilization[host])
        self.candidates[self.candidate_count] = host
        self.candidate_count += 1
        if self.has_table:
            self.write_candidate(state, self.candidate_count - 1)

    def exclude_candidate(self, state: ThermalMigrationObservable, host: int) -> None:
        """Exclude `host` as a destination. The table is rebuilt once a quarter of it is excluded."""
        self.is_excluded[host] = True
        if self.has_table:
            self.update_host(state, host)
            self.excluded_count += 1
            if 4 * self.excluded_count > self.candidate_count:
                self.index_candidates(state)

    def index_candidates(self, state: ThermalMigrationObservable) -> None:
        """Remove the excluded hosts from `candidates`, and build the table if enough remain."""
        kept_count = 0
        for host in self.candidates[: self.candidate_count]:
            self.candidates[kept_count] = host
            kept_count += not self.is_excluded[host]
        self.candidate_count, self.excluded_count, self.max_tolerance = kept_count, 0, 0.0
        self.has_table = kept_count >= MIN_TABLE_CANDIDATES and self.can_bound_scores()
        if self.has_table:
            # Hosts of one type and similar load tie up to rounding, so the sort puts them in the same tiles.
            for host in self.candidates[:kept_count]:
                self.candidate_keys[host] = 2 * state.host_type[host] + state.utilization[host]
            sort_by_key(self.candidates[:kept_count], self.candidate_keys)
            for index in range(kept_count):
                self.write_candidate(state, index)

    def write_candidate(self, state: ThermalMigrationObservable, index: int) -> None:
        """Fill the lane of the candidate at `index`, which must be the last one in its tile so far."""
        host, tile, lane = self.candidates[index], self.table[index // TILE], index % TILE
        self.candidate_index[host] = index
        if lane == 0:  # no VM fits in the unused lanes
            for other_lane in range(TILE):
                tile[MAX_DEMAND, other_lane], tile[POWER_W, other_lane] = -1.0, 1.0
        tile[SCALE, lane] = SEGMENT_COUNT / state.capacity[host]
        self.max_scale = max(self.max_scale, SEGMENT_COUNT / state.capacity[host])
        tile[GAP_K, lane] = state.config.optimal_k - state.inlet_k[host]
        tile[RESISTANCE, lane] = state.resistance_k_per_w[host]
        divisor = state.capacity[host] if self.ratio == "watts_per_mips" else 1.0
        tile[RATIO_SCALE, lane] = 1.0 / (divisor * state.config.optimal_k)
        self.update_host(state, host)

    def is_in_table(self, host: int) -> bool:
        """Return whether `host` has a lane in the table."""
        index = self.candidate_index[host]
        return index < self.candidate_count and self.candidates[index] == host

    def update_host(self, state: ThermalMigrationObservable, host: int) -> None:
        """Write the entries of `host` that depend on its VMs, if it is in the table."""
        if not (self.has_table and self.is_in_table(host)):
            return
        tile, lane = self.table[self.candidate_index[host] // TILE], self.candidate_index[host] % TILE
        tolerance = self.compute_score_tolerance(state, host)
        self.max_tolerance = max(self.max_tolerance, tolerance)
        self.write_power_curve(state, host)
        self.score_offset[host] = self.compute_score_offset(state, host)
        tile[OFFSET, lane] = self.score_offset[host] + tolerance
        tile[IDLE_KEY, lane] = self.compute_score_at_demand(state, host, 0.0) or host * _TIE_STEP
        margin = _FLOAT32_TOLERANCE * state.capacity[host]
        tile[MAX_DEMAND, lane] = -1.0 if self.is_excluded[host] else self.max_new_demand[host] + margin
        tile[MAX_FORECAST, lane] = self.compute_max_new_forecast(state, host) + margin
        free_mb = state.memory_mb[host] * (1 + _FLOAT32_TOLERANCE) - self.used_memory_mb[host]
        tile[MAX_MEMORY, lane] = math.inf if state.config.memory_only_at_start else free_mb

    def write_power_curve(self, state: ThermalMigrationObservable, host: int) -> None:
        """Write the part of the power table of `host` that lies above its planned load."""
        tile, lane = self.table[self.candidate_index[host] // TILE], self.candidate_index[host] % TILE
        power_w = state.power_table_w[host]
        position = min(self.capped_demand[host] / state.capacity[host], 1.0) * SEGMENT_COUNT
        segment = min(int(position), SEGMENT_COUNT - 1)
        slope = power_w[segment + 1] - power_w[segment]
        tile[POWER_W, lane], tile[SLOPE, lane] = power_w[segment] + slope * (position - segment), slope
        tile[KNOT_DISTANCE, lane] = segment + 1 - position
        for knot in range(KNOT_COUNT):
            next_segment = min(segment + 1 + knot, SEGMENT_COUNT - 1)
            next_slope = power_w[next_segment + 1] - power_w[next_segment]
            tile[SLOPE_CHANGE + knot, lane], slope = next_slope - slope, next_slope

    def compute_score_tolerance(self, state: ThermalMigrationObservable, host: int) -> float:
        """Return a bound on the rounding error of the table's score of `host`."""
        idle_w, full_w = state.power_table_w[host, 0], state.power_table_w[host, SEGMENT_COUNT]
        if not self.placement == "tdr":  # noqa: SIM201 - kernels compare choices only for equality
            return _FLOAT32_TOLERANCE * full_w
        span_k = abs(state.config.optimal_k - state.inlet_k[host]) + state.resistance_k_per_w[host] * full_w
        if self.ratio == "per_watt":
            return _FLOAT32_TOLERANCE * span_k * full_w / idle_w**2
        scale = full_w / state.capacity[host] if self.ratio == "watts_per_mips" else 1.0
        return _FLOAT32_TOLERANCE * scale * span_k / state.config.optimal_k

    def find_destination(self, state: ThermalMigrationObservable, vm: int) -> int:
        """Return the candidate of lowest placement score that `vm` does not overload, or -1."""
        if self.has_table:
            return self.search_table(state, vm)
        best_host, best_score, kept_count = -1, math.inf, 0
        for host in self.candidates[: self.candidate_count]:
            if not self.is_excluded[host]:
                self.candidates[kept_count] = host
                kept_count += 1
                best_host, best_score = _compare_destination(self, state, vm, host, best_host, best_score)
        self.candidate_count = kept_count
        return best_host

    def search_table(self, state: ThermalMigrationObservable, vm: int) -> int:
        """Score the candidates near the lowest bound, and the others if the best of those rejects `vm`."""
        best_host, best_score, own_host = -1, math.inf, state.host[vm]
        if self.is_in_table(own_host) and not self.is_excluded[own_host]:  # which needs no free memory
            best_host, best_score = _compare_destination(self, state, vm, own_host, best_host, best_score)
        bound = self.compute_bounds(state, vm)
        slack = 2 * self.max_tolerance if state.demand[vm] else _FLOAT32_TOLERANCE * abs(bound) + _TIE_STEP
        limit = min(bound + slack, _MAX_FEASIBLE_BOUND)
        host = self.find_lowest_score(state, vm, self.fill_shortlist(limit))
        if host >= 0:
            best_host, best_score = _compare_destination(self, state, vm, host, best_host, best_score)
        if not (best_host == host and best_score <= limit):
            for host in self.shortlist[: self.fill_shortlist(_MAX_FEASIBLE_BOUND)]:
                best_host, best_score = _compare_destination(self, state, vm, host, best_host, best_score)
        return best_host

    def fill_shortlist(self, limit: float) -> int:
        """Write the candidates whose bound is below `limit` to `shortlist`, and return their count."""
        shortlist, candidates, host_count = self.shortlist, self.candidates, 0
        negated_bounds, candidate_count = self.negated_bounds, self.candidate_count
        for tile in range((candidate_count + TILE - 1) // TILE):
            if reduce_sum(maximum(load_tile(negated_bounds[tile]) + limit, 0.0)) > 0.0:
                for lane in range(min(TILE, candidate_count - tile * TILE)):
                    shortlist[host_count] = candidates[tile * TILE + lane]
                    host_count += negated_bounds[tile, lane] + limit >= 0.0
        return host_count

    def find_lowest_score(self, state: ThermalMigrationObservable, vm: int, host_count: int) -> int:
        """Return the best of the first `host_count` hosts of `shortlist` for `vm`, feasible or not, or -1."""
        best_host, best_score, demand = -1, math.inf, state.demand[vm]
        for host in self.shortlist[:host_count]:
            # This is `compute_score_at_demand`, inlined and with its offset cached.
            after_w = compute_power_w(state, host, (self.capped_demand[host] + demand) / state.capacity[host])
            value = self.compute_distance_ratio(state, host, after_w) if self.placement == "tdr" else after_w
            score = value - self.score_offset[host]
            if (score < best_score) | (score == best_score) & (host < best_host):
                best_host, best_score = host, score
        return best_host

    def compute_bounds(self, state: ThermalMigrationObservable, vm: int) -> float:
        """Fill `negated_bounds` for `vm`, and return the lowest bound."""
        demand, memory_mb, forecast = state.demand[vm], state.vm_memory_mb[vm], self.forecast_vm(state, vm)
        is_tdr, is_per_watt, is_plain = (
            self.placement == "tdr",
            self.ratio == "per_watt",
            self.ratio == "plain",
        )
        knot_count = math.ceil(min(demand * self.max_scale, KNOT_COUNT))
        table, negated_bounds = self.table, self.negated_bounds
        maxima = load_tile(table[0, SCALE]) * 0.0 - _MAX_FEASIBLE_BOUND
        for index in range((self.candidate_count + TILE - 1) // TILE):
            tile = table[index]
            added = load_tile(tile[SCALE]) * demand
            value = load_tile(tile[POWER_W]) + added * load_tile(tile[SLOPE])
            overshoot = added - load_tile(tile[KNOT_DISTANCE])
            for knot in range(knot_count):
                value = value + maximum(overshoot, 0.0) * load_tile(tile[SLOPE_CHANGE + knot])
                overshoot = overshoot - 1.0
            if is_tdr:
                rise_k, gap_k = value * load_tile(tile[RESISTANCE]), load_tile(tile[GAP_K])
                distance_k = maximum(rise_k - gap_k, gap_k - rise_k)
                if is_per_watt:
                    value = distance_k / value
                else:
                    value = (distance_k if is_plain else distance_k * value) * load_tile(tile[RATIO_SCALE])
            excess = maximum(load_tile(tile[MAX_DEMAND]) * -1.0 + demand, 0.0)
            excess = maximum(load_tile(tile[MAX_MEMORY]) * -1.0 + memory_mb, excess)
            excess = maximum(load_tile(tile[MAX_FORECAST]) * -1.0 + forecast, excess)
            negated = load_tile(tile[OFFSET]) - value if demand else load_tile(tile[IDLE_KEY]) * -1.0
            negated = negated - excess * _PENALTY
            store_vector(negated_bounds[index], negated)
            maxima = maximum(negated, maxima)
        store_vector(self.lane_maxima, maxima)
        return -float(self.lane_maxima[self.lane_maxima.argmax()])


@inline_kernel
def _compare_destination(
    search: DestinationSearch,
    state: ThermalMigrationObservable,
    vm: int,
    host: int,
    best_host: int,
    best_score: float,
) -> tuple[int, float]:
    """Return `host` and its score if it can take `vm` and beats `best_host`, or else the best so far."""
    demand = state.demand[vm]
    if demand <= search.max_new_demand[host] and search.has_memory(state, host, vm):
        score = search.compute_placement_score(state, host, vm)
        is_better = score < best_score or (score == best_score and host < best_host)
        if (
            is_better
            and demand <= get_max_vm_mips(state, host, vm)
            and (search.capped_demand[host] == 0.0 or not search.is_overloaded(state, host, vm))
        ):
            return host, score
    return best_host, best_score

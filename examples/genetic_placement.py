"""A genetic algorithm over the whole VM placement, run again at each tick.

cloudenvs bench thermal-migration --episodes 3 --policy examples/genetic_placement.py:genetic
"""

import numpy as np

import cloudenvs
from cloudenvs_baselines.thermal_migration import planner

POPULATION_SIZE, PARENT_COUNT = 48, 12
INITIAL_GENERATIONS, GENERATIONS = 100, 10
HORIZON_H, MARGIN_STD = 2, 1.5  # how long a placement should last, and the CPU reserved for bursts
MIGRATION_KWH, OVERLOAD_KWH_PER_MIPS = 0.02, 1e-3


def sum_by_host(population, vm_values, host_count):
    """Return the sum of `vm_values` on each host, for each placement in `population`."""
    bins = population + host_count * np.arange(len(population))[:, None]
    weights = np.broadcast_to(vm_values, population.shape)
    return np.bincount(bins.ravel(), weights.ravel(), host_count * len(population)).reshape(-1, host_count)


def estimate_costs(state, population):
    """Return the cost in kWh of each placement in `population`, or infinity if it is infeasible."""
    capacity, exists = state.host_capacity_mips, (state.vm_host >= 0) | (state.phase == "initial_placement")
    forecast = 0.7 * state.vm_mean_demand_mips + 0.3 * state.vm_demand_mips
    variance = state.vm_demand_std_mips**2 + (0.15 * state.vm_speed_mips) ** 2 / (
        1 + state.vm_history.shape[1]
    )
    is_moved = exists & (population != state.vm_host)
    vm_count, demand, demand_variance, incoming_mb = (
        sum_by_host(population, values * exists, len(capacity))
        for values in (1, forecast, variance, is_moved * state.vm_memory_mb)
    )
    idle_w, full_w = state.host_power_table_w[:, [0, -1]].T
    power_w = (vm_count > 0) * idle_w + (full_w - idle_w) * demand / capacity
    overload = np.maximum(demand + MARGIN_STD * np.sqrt(demand_variance) - capacity, 0)
    host_costs = power_w * HORIZON_H / 1000 + OVERLOAD_KWH_PER_MIPS * overload
    # A migrating VM holds memory on both hosts, so the VMs that leave free none at this tick.
    host_costs[incoming_mb > np.maximum(state.host_memory_mb - state.host_used_memory_mb, 0)] = np.inf
    return host_costs.sum(axis=1) + MIGRATION_KWH * is_moved.sum(axis=1)


def create_children(parents, host_count, random):
    """Cross random pairs of `parents`. Then move one VM of each child, or all VMs of one of its hosts."""
    shape, rows = (POPULATION_SIZE, parents.shape[1]), np.arange(POPULATION_SIZE)
    first, second = parents[random.integers(len(parents), size=(2, POPULATION_SIZE))]
    children = np.where(np.arange(shape[1]) < random.integers(shape[1], size=(shape[0], 1)), first, second)
    vms = random.integers(shape[1], size=POPULATION_SIZE)
    is_evacuated = (children == children[rows, vms][:, None]) & (random.random((shape[0], 1)) < 0.3)
    children = np.where(is_evacuated, random.permuted(children, axis=1), children)
    used_hosts, any_hosts = (
        children[rows, random.permutation(vms)],
        random.integers(host_count, size=len(vms)),
    )
    children[rows, vms] = np.where(random.random(len(vms)) < 0.8, used_hosts, any_hosts)
    return children


def evolve_placement(state):
    """Return the best placement that evolves from the current one, or at first from a round-robin one."""
    random, host_count = np.random.default_rng(int(state.time_s)), len(state.host_capacity_mips)
    is_initial = state.phase == "initial_placement"
    parents = np.where(state.vm_host < 0, np.arange(len(state.vm_host)) % host_count, state.vm_host)[None]
    for _ in range(INITIAL_GENERATIONS if is_initial else GENERATIONS):
        population = np.vstack([parents, create_children(parents, host_count, random)])
        parents = population[np.argsort(estimate_costs(state, population), stable=True)[:PARENT_COUNT]]
    return parents[0]


genetic = planner(whole_placement=evolve_placement)

if __name__ == "__main__":
    policies = {"genetic": genetic, "lr-mmt": "lr-mmt", "headroom": "headroom"}
    table = cloudenvs.evaluate("thermal-migration", policies, episodes=2, samples=48)
    print(table.groupby("policy")[["cost", "energy_kwh", "migrations"]].mean())

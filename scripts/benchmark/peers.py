"""Other libraries, timed alternately with cloudenvs. Jumanji needs the [peers] extra."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
lazy import jax
lazy import jumanji
lazy from jumanji.wrappers import VmapAutoResetWrapper
lazy from skfuzzy import control

from benchmark.adapters import Case
from benchmark.policies import make_evaluation_workload
from benchmark.timing import (
    BATCH_SIZE,
    Rows,
    Workload,
    format_number,
    make_reference_workload,
    measure_throughput,
)
from cloudenvs.registry import load_definition
lazy from cloudenvs_baselines.provisioning.fuzzy_system import build_availability_rules, build_vm_state_rules

JOB_SHOP_STEPS = 200


def make_job_shop_workload() -> Workload:
    """Take valid actions inside one compiled `scan`, which is Jumanji's fastest form."""
    # Jumanji imports dm-tree for its test helpers without declaring it. It has no wheel for this Python.
    sys.modules.setdefault("tree", ModuleType("tree"))
    env = VmapAutoResetWrapper(jumanji.make("JobShop-v0"))
    start, _ = env.reset(jax.random.split(jax.random.PRNGKey(0), BATCH_SIZE))

    def step_batch(state: Any, _: None) -> tuple[Any, Any]:
        state, timestep = env.step(state, state.action_mask.argmax(axis=-1))
        return state, timestep.reward

    run_scan = jax.jit(lambda state: jax.lax.scan(step_batch, state, length=JOB_SHOP_STEPS))
    return lambda: jax.block_until_ready(run_scan(start)) and JOB_SHOP_STEPS * BATCH_SIZE


def make_scikit_fuzzy_workload() -> Workload:
    """Rate a VM as FVPRE does, through both stages, with scikit-fuzzy's scalar `compute`."""
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="skfuzzy")
    systems = [control.ControlSystem(rules) for rules in (build_vm_state_rules(), build_availability_rules())]
    stages = [control.ControlSystemSimulation(system) for system in systems]
    random = np.random.default_rng(0)

    def rate_vm() -> int:
        for stage in stages:
            stage.inputs({antecedent.label: random.random() for antecedent in stage.ctrl.antecedents})
            stage.compute()
        return 1

    return rate_vm


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield "Peer", "Its steps/s", *names
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # JAX has no setting that keeps it to one thread
    peers = {"Gymnasium's NumPy CartPole, 256": make_reference_workload()}
    if find_spec("jumanji"):
        peers["Jumanji's JobShop, 256"] = make_job_shop_workload()
    measured = measure_throughput(
        *peers.values(), *(Case(name).make_vector_workload(BATCH_SIZE) for name in names), rounds=7
    )
    os.sched_setaffinity(0, cores)
    yield "cloudenvs, steps/s", "", *map(format_number, measured[len(peers) :])
    for label, rate in zip(peers, measured, strict=False):
        yield (
            label,
            format_number(rate),
            *(format_number(own_rate / rate) for own_rate in measured[len(peers) :]),
        )
    if "provisioning" in names:
        decisions, rate = measure_throughput(
            make_evaluation_workload("provisioning", "fvpre"), make_scikit_fuzzy_workload()
        )
        vms = dict(load_definition("provisioning").create_config("default", {}))["vms"]
        cells = (format_number(decisions * vms / rate) * (name == "provisioning") for name in names)
        yield "scikit-fuzzy, against `fvpre` with its simulation: VMs rated", format_number(rate), *cells

"""Fast Gymnasium environments for cloud scheduling. Importing registers the ids and loads nothing heavy."""

from cloudenvs.errors import InputError
from cloudenvs.registry import register_env, register_installed_envs
lazy from cloudenvs.adapters.sb3_vec_env import make_sb3_vec
lazy from cloudenvs.engine.definition import AllocationSpec, EnvDefinition, ObservableState, SimulatorState
lazy from cloudenvs.engine.rule import LowestScore, Rule
lazy from cloudenvs.experiments.datasets import collect_dataset
lazy from cloudenvs.experiments.evaluation import evaluate
lazy from cloudenvs.experiments.lower_bounds import lower_bounds
lazy from cloudenvs.experiments.records import record_episode
lazy from cloudenvs.experiments.replay import record_replay
lazy from cloudenvs.experiments.suite.cases import list_suite_cases
lazy from cloudenvs.experiments.suite.distribution import get_training_variants
lazy from cloudenvs.policies.batch_policies import batch_policy
lazy from cloudenvs.policies.lookahead import lookahead
lazy from cloudenvs.policies.registry import PolicySpec, list_policies, make_policy
lazy from cloudenvs.policies.scorer import scorer
lazy from cloudenvs.policies.state_policy import state_policy
lazy from cloudenvs.reports.benchmark import run_benchmark
lazy from cloudenvs.reports.reproduction import reproduce_paper
lazy from cloudenvs.reports.suite import run_suite
lazy from cloudenvs.traces import (
    Jobs,
    Usage,
    VmSizes,
    fetch_trace,
    load_machines,
    load_trace,
    load_vm_sizes,
    split_trace,
)
lazy from cloudenvs.validation import Config

__all__ = [
    "AllocationSpec",
    "Config",
    "EnvDefinition",
    "InputError",
    "Jobs",
    "LowestScore",
    "ObservableState",
    "PolicySpec",
    "Rule",
    "SimulatorState",
    "Usage",
    "VmSizes",
    "batch_policy",
    "collect_dataset",
    "evaluate",
    "fetch_trace",
    "get_training_variants",
    "list_policies",
    "list_suite_cases",
    "load_machines",
    "load_trace",
    "load_vm_sizes",
    "lookahead",
    "lower_bounds",
    "make_policy",
    "make_sb3_vec",
    "record_episode",
    "record_replay",
    "register_env",
    "reproduce_paper",
    "run_benchmark",
    "run_suite",
    "scorer",
    "split_trace",
    "state_policy",
]

register_installed_envs()

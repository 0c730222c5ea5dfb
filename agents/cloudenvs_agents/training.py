"""Runs a training algorithm: validates it, saves its best agent and learning curve, and resumes it."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.filesystem import DEFAULT_RUNS_DIRECTORY, validate_output_directory, write_atomically
from cloudenvs.policies.registry import find_policy
from cloudenvs.registry import get_environment_name
from cloudenvs.traces.provenance import SeenTrace
from cloudenvs_agents.agent import AGENT_FILE, Agent
from cloudenvs_agents.algorithms.evolution_strategy import EsLearner
from cloudenvs_agents.algorithms.policy_gradient import PgLearner
from cloudenvs_agents.budget import Budget, create_budget
from cloudenvs_agents.checkpoint import (
    Checkpoint,
    ValidationRecord,
    load_checkpoint,
    lock_directory,
    read_algorithm,
)
from cloudenvs_agents.network.compiled import DEFAULT_LAYER_WIDTHS, get_tensor_shapes
from cloudenvs_agents.storage import Arrays
from cloudenvs_agents.training_setup import TrainingSetup, TrainingTraces, create_setup
lazy from cloudenvs.experiments.suite.distribution import get_training_variants
lazy from cloudenvs_agents.algorithms.dagger import imitate_policy
lazy from cloudenvs_agents.algorithms.ppo import PpoLearner
lazy from cloudenvs_agents.curves import render_curve
lazy from cloudenvs_agents.variants_file import load_variants

ALGORITHMS = ("pg", "es", "ppo")  # the first is the default
FIGURE_FILE, SUITE_VARIANTS = "curve.png", "suite"

type ValidationCallback = Callable[[ValidationRecord, Mapping[str, float]], None]


class Learner(Protocol):
    """A training algorithm. The agent file records the attributes of its `settings`."""

    settings: Any

    def run_iteration(self, progress: float) -> int:
        """Update the weights once, at the fraction `progress` of the run. Return the steps taken."""

    def update_tail_penalty(self, excess: float) -> None:
        """Take the latest validation's `excess`: see `ValidationRecord.tail_excess`."""

    def get_agent(self) -> Agent:
        """Return the current weights."""

    def get_state(self) -> Arrays:
        """Return what a checkpoint needs."""

    def restore_state(self, state: Arrays) -> None:
        """Continue from a `state` that `get_state` returned."""


def train(
    env_id: str,
    *,
    algorithm: str | None = None,
    minutes: float | None = None,
    steps: float | None = None,
    out: str | os.PathLike[str] | None = None,
    warm_start: str | os.PathLike[str] | None = None,
    layer_widths: Sequence[int] | None = None,
    hyperparameters: Mapping[str, Any] | None = None,
    scenario: str | None = None,
    trace: TrainingTraces = None,
    split: str | None = None,
    variants: Sequence[Mapping[str, Any]] | str | os.PathLike[str] | None = None,
    validation_episodes: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    on_message: Callable[[str], None] = lambda message: None,
    on_validation: ValidationCallback = lambda record, costs: None,
    **config: Any,
) -> Agent:
    """Train an agent, and return the one that was best on the validation episodes.

    The same call resumes an interrupted run, and a larger budget extends a finished one.

    Args:
        env_id: The environment's short name or Gymnasium id.
        algorithm: "pg" (policy gradient), "es" (evolution strategies) or "ppo" (MaskablePPO, which needs
            PyTorch). The default is that of the run to resume, or else "pg".
        minutes: The run's total training time, without compilation and imitation. The default is 2.
        steps: The run's total environment steps, in place of `minutes`. The same seed then gives the same
            agent, on any threads or executor, and across resumes.
        out: The output directory, for the agent, the checkpoint and the learning curve. The default is
            `results/ENV-ALGORITHM`.
        warm_start: An agent to start from, or a baseline to imitate first, which needs PyTorch.
        layer_widths: The widths of the two hidden layers. The default is (32, 16), or the warm start's.
        hyperparameters: Values that replace the defaults of `PgSettings` or `EsSettings`.
        scenario: A named set of config values. The default is as in `gymnasium.make`.
        trace: A trace from `load_trace`, whose train part is trained on and whose validation part selects
            the best agent. A part from `split_trace` serves for both. A list or dict of traces makes each
            one a variant. None generates the workload.
        split: The part of each trace to use for both: "train", "validation", "test" or "all".
        variants: What episodes draw from: a list of dicts of config keys, `scenario` and `trace`; a file
            for `load_variants`; or "suite" for the benchmark suite's training distribution. Validation
            costs are then relative to each variant's best baseline.
        validation_episodes: The episodes of each validation, over all variants. The default is the episode
            count of `bench`. More make the selection of the best agent less noisy.
        seed: Seeds the initial weights and the training episodes.
        threads: The number of threads. The default is one per core.
        executor: Runs the training episodes of "pg" and "es", with the same results.
        on_message: Called with each status message.
        on_validation: Called with each validation, and the validation costs of the baselines by name.
        **config: Config keys that override the scenario's.

    Returns:
        The best agent. Its `training` has its "validation_cost", and the "baseline_costs" by name.

    Raises:
        InputError: If an argument is invalid, `out` is in use, or it holds a run with other arguments.
    """
    (algorithm, directory), budget = resolve_run(env_id, algorithm, out), create_budget(minutes, steps)
    if algorithm == "ppo" and (executor or hyperparameters):
        raise InputError("Algorithm 'ppo' takes no executor, --scheduler or hyperparameters.")
    if isinstance(variants, str | os.PathLike):
        variants = get_training_variants(env_id) if variants == SUITE_VARIANTS else load_variants(variants)
    setup = create_setup(
        env_id, scenario, trace, split, seed, threads, variants, validation_episodes, **config
    )
    warm_start = None if warm_start is None else str(warm_start)
    if layer_widths is not None:
        layer_widths = get_tensor_shapes(setup.definition, layer_widths)["second_weights"]
    identity = _describe_setup(setup) | {"algorithm": algorithm, "warm_start": warm_start}
    identity |= {"layer_widths": layer_widths, "hyperparameters": hyperparameters or None}
    with lock_directory(directory):
        if checkpoint := load_checkpoint(directory, identity):
            on_message(f"Resuming {algorithm} from {directory}.")
        else:
            checkpoint = Checkpoint(
                identity, _create_initial_agent(setup, warm_start, layer_widths, on_message)
            )
        checkpoint.initial = initial = _record_seen_traces(setup, checkpoint.initial, warm_start)
        learner: Learner
        if algorithm == "ppo":
            learner = PpoLearner(setup, initial, directory)
        else:
            learner = (PgLearner if algorithm == "pg" else EsLearner)(
                setup, initial, executor, hyperparameters
            )
        if checkpoint.state:
            learner.restore_state(checkpoint.state)
        costs = setup.baseline_costs
        title = "Baseline costs" + " (relative to each variant's best)" * bool(setup.distribution)
        on_message(f"{title}: {', '.join(f'{name} {cost:.5g}' for name, cost in costs.items())}.")
        try:
            _run_learner(setup, learner, budget, checkpoint, directory, on_validation)
        except KeyboardInterrupt:
            _save_figure(setup, checkpoint.curve, algorithm, directory)
            raise
        _save_figure(setup, checkpoint.curve, algorithm, directory)
        agent = Agent.load(directory / AGENT_FILE)
        return replace(agent, training={**agent.training, "baseline_costs": costs})


def resolve_run(env_id: str, algorithm: str | None, out: str | os.PathLike[str] | None) -> tuple[str, Path]:
    """Return the algorithm and the output directory of `train`, given its `env_id`, `algorithm` and `out`."""
    if algorithm not in (None, *ALGORITHMS):
        raise make_unknown_choice_error("algorithm", algorithm, ALGORITHMS)
    names, environment = [algorithm] if algorithm else ALGORITHMS, get_environment_name(env_id)
    directories = [Path(out or DEFAULT_RUNS_DIRECTORY / f"{environment}-{name}") for name in names]
    validate_output_directory(directories[0])
    for directory in [] if algorithm else directories:
        if saved_algorithm := read_algorithm(directory):
            return resolve_run(env_id, saved_algorithm, directory)
    return names[0], directories[0]


def _describe_setup(setup: TrainingSetup) -> dict[str, Any]:
    """Return the values of `setup` that a resumed run must repeat. A variant lists only its differences."""

    def get_checksums(source: Any) -> dict[str, str | None]:
        return {key: getattr(getattr(source, key), "checksum", None) for key in ("trace", "validation_trace")}

    config, variants = setup.config.model_dump(mode="json"), []
    for variant in setup.distribution:
        values = variant.config.model_dump(mode="json") | get_checksums(variant)
        variants.append({key: value for key, value in values.items() if value != config.get(key)})
    description = {"environment": setup.environment, "scenario": setup.scenario, "config": config}
    sampling = {"seed": setup.seed, "validation_episodes": setup.validation_episodes}
    return description | get_checksums(setup) | {"variants": variants or None} | sampling


def _create_initial_agent(
    setup: TrainingSetup,
    warm_start: str | None,
    layer_widths: Sequence[int] | None,
    on_message: Callable[[str], None],
) -> Agent:
    if warm_start is not None and (spec := find_policy(setup.environment, warm_start)).kind == "learned":
        agent = Agent.from_policy(setup.environment, spec)
        if layer_widths not in (None, agent.layer_widths):
            raise InputError(f"layer_widths={layer_widths}, but {warm_start} has {agent.layer_widths}.")
        return agent
    agent = setup.initialize_agent(layer_widths or DEFAULT_LAYER_WIDTHS)
    if warm_start is None:
        return agent
    on_message(f"Imitating {warm_start} first, which the budget does not count.")
    return imitate_policy(setup, warm_start, agent)


def _record_seen_traces(setup: TrainingSetup, initial: Agent, warm_start: str | None) -> Agent:
    """Return `initial` with the rows of `setup`, and those that it or else `warm_start` records."""
    inherited = initial.seen_traces
    if warm_start and "traces" not in initial.training:
        inherited = find_policy(setup.environment, warm_start).seen_traces
    traces = [
        trace for variant in setup.variants for trace in (variant.trace, variant.validation_trace) if trace
    ]
    seen_traces = dict.fromkeys([*inherited, *map(SeenTrace.from_trace, traces)])
    return replace(initial, training={"traces": [seen.to_json() for seen in seen_traces]})


def _run_learner(
    setup: TrainingSetup,
    learner: Learner,
    budget: Budget,
    checkpoint: Checkpoint,
    directory: Path,
    on_validation: ValidationCallback,
) -> None:
    """Alternate training and validation from `checkpoint` until `budget` is spent."""
    setup.validate_policy(checkpoint.initial.to_policy())  # compiles before the timer starts
    validation_steps = (
        setup.baseline_metrics["steps"].iloc[0] * setup.validation_episode_count * len(setup.variants)
    )
    curve, validation_s = checkpoint.curve, 0.0
    seconds, steps = curve[-1][:2] if curve else (0.0, 0)
    start_time = time.monotonic() - seconds
    while not curve or budget.get_position(seconds, steps) < budget.limit:
        due = budget.get_position(seconds, steps) + budget.compute_interval(validation_s, validation_steps)
        while curve and (position := budget.get_position(seconds, steps)) < min(due, budget.limit):
            steps += learner.run_iteration(position / budget.limit)
            seconds = time.monotonic() - start_time
        agent = learner.get_agent()
        metrics = setup.validate_policy(agent.to_policy())
        cost, excess = float(metrics["cost"]), setup.compute_tail_excess(metrics)
        learner.update_tail_penalty(excess)
        is_best = all(
            _penalize_tail(cost, excess) < _penalize_tail(row.cost, row.tail_excess) for row in curve
        )
        if is_best:
            training = {"settings": vars(learner.settings), "seconds": seconds, "steps": steps}
            training |= {**checkpoint.identity, **checkpoint.initial.training, "validation_cost": cost}
            replace(agent, training=training).save(directory / AGENT_FILE)
        curve.append(ValidationRecord(seconds, steps, cost, excess, is_best))
        checkpoint.state = learner.get_state()
        checkpoint.save(directory)
        on_validation(curve[-1], setup.baseline_costs)
        validation_s = time.monotonic() - start_time - seconds


def _penalize_tail(cost: float, excess: float) -> float:
    return cost + 2 * excess * abs(cost)


def _save_figure(setup: TrainingSetup, curve: list[ValidationRecord], label: str, directory: Path) -> None:
    if curve:
        image = render_curve(pd.DataFrame(curve), setup.baseline_costs, setup.environment, label)
        write_atomically({directory / FIGURE_FILE: image})

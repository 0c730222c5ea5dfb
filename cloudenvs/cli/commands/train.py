"""`cloudenvs train`: trains an agent, and prints its progress."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cloudenvs.cli import options
from cloudenvs.cli.console import get_console, show_progress_bar, show_warnings
from cloudenvs.errors import InputError
from cloudenvs.registry import ENVIRONMENTS, get_environment_name, load_definition
lazy from cloudenvs.experiments.executors import open_executor
lazy from cloudenvs.experiments.recorded_command import format_cli_args, format_config_args
lazy from cloudenvs.experiments.trace_selection import TraceSelection
lazy from cloudenvs.traces.provenance import DEFAULT_SPLITS, find_unseen_split
lazy from cloudenvs_agents import training
lazy from cloudenvs_agents.agent import AGENT_FILE
lazy from cloudenvs_agents.budget import create_budget
lazy from cloudenvs_agents.checkpoint import ValidationRecord

INTERRUPTED_STATUS = 130  # the shell's exit status for Ctrl-C

Environment = Annotated[str, Argument(metavar="ENV", help=f"One of: {', '.join(ENVIRONMENTS)}.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the search and its episodes.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use.", show_default="all cores")]


def train(
    environment: Environment,
    algo: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="pg (policy gradient), es (evolution strategies) or ppo.",
            show_default="that of the run to resume, or pg",
        ),
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="Total training time, across resumes.", show_default="2")
    ] = None,
    steps: Annotated[
        float | None,
        Option(
            metavar="N", help="Total steps, such as 2e7, in place of --minutes. A seed then fixes the agent."
        ),
    ] = None,
    warm_start: Annotated[
        str | None,
        Option(metavar="NAME_OR_PATH", help="A baseline to imitate first, or an agent to continue."),
    ] = None,
    layer_widths: Annotated[
        str | None, Option(metavar="N,N", help="Units in the two hidden layers.", show_default="32,16")
    ] = None,
    hyperparameter: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Change a setting of pg or es, such as horizon=0.5."),
    ] = None,
    variants: Annotated[
        str | None,
        Option(
            metavar="FILE", help="A JSON or TOML list of configs to train on, or 'suite' for the suite's."
        ),
    ] = None,
    validation_episodes: Annotated[
        int | None,
        Option(metavar="N", help="Episodes that select the best agent.", show_default="as many as in bench"),
    ] = None,
    scenario: options.Scenario = None,
    settings: options.Settings = None,
    machines: options.Machines = None,
    machine_columns: options.MachineColumns = None,
    vm_sizes: options.VmSizes = None,
    trace: options.Traces = None,
    trace_format: options.TraceFormat = None,
    columns: options.Columns = None,
    interval: options.Interval = None,
    time_unit: options.TimeUnit = None,
    usage_unit: options.UsageUnit = None,
    long_gaps: options.LongGaps = None,
    split: options.Split = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: options.Scheduler = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output directory.", show_default="results/ENV-ALGO")
    ] = None,
) -> None:
    """Train an agent, and keep the best on validation episodes. The same command resumes a stopped run."""
    name = get_environment_name(environment)
    config = options.parse_overrides(settings, machines, machine_columns, vm_sizes)
    traces = options.parse_trace_options(
        trace,
        trace_format,
        columns,
        interval,
        split,
        time_unit=time_unit,
        usage_unit=usage_unit,
        long_gaps=long_gaps,
    )
    (algorithm, directory), budget = training.resolve_run(name, algo, out), create_budget(minutes, steps)
    arguments = load_training_arguments(name, scenario, config, traces)
    print_status = partial(get_console(stderr=True).print, soft_wrap=True)

    def print_validation(record: ValidationRecord, costs: Mapping[str, float]) -> None:
        print_status(_format_validation(record, costs), style="green" if record.kept else None)
        position = min(budget.get_position(record.seconds, record.steps), budget.limit)
        update_progress(f"percent of {algorithm}", round(100 * position / budget.limit), 100)

    try:
        with show_progress_bar(name) as update_progress, open_executor(scheduler) as executor:
            agent = training.train(
                name,
                algorithm=algorithm,
                minutes=minutes,
                steps=steps,
                out=directory,
                warm_start=warm_start,
                layer_widths=None if layer_widths is None else _parse_layer_widths(layer_widths),
                hyperparameters=dict(map(_parse_hyperparameter, hyperparameter or ())),
                variants=variants,
                validation_episodes=validation_episodes,
                seed=seed,
                threads=threads,
                executor=executor,
                on_message=print_status,
                on_validation=print_validation,
                **arguments,
            )
    except KeyboardInterrupt:
        print_status("Stopped. Run the same command to resume.")
        raise Exit(INTERRUPTED_STATUS) from None
    cost, costs = agent.training["validation_cost"], agent.training["baseline_costs"]
    lines = [
        f"The best agent costs {cost:.5g} on the validation episodes: {_format_changes(cost, costs)}.",
        f"It is in {directory / AGENT_FILE}, beside its learning curve.",
    ]
    whole_traces = [each for _, each in traces.load_traces().values()]
    unseen = find_unseen_split(whole_traces, agent.seen_traces) if trace else None
    if trace and unseen is None:
        lines.append("It has seen rows of every part of this trace, so test it on another trace.")
    else:
        traces = replace(traces, split=unseen.part if unseen and unseen in DEFAULT_SPLITS else None)
        policies = format_cli_args({"--policy": [directory / AGENT_FILE, *costs]})
        command = [
            "cloudenvs",
            "bench",
            name,
            *policies,
            *format_config_args(agent.training["scenario"], config),
            *traces.to_cli_args(),
        ]
        lines.append(f"Test it on fresh episodes:\n  {shlex.join(command)}")
    get_console().print("\n".join(lines), soft_wrap=True)


def load_training_arguments(
    environment: str, scenario: str | None, overrides: dict[str, Any], traces: TraceSelection
) -> dict[str, Any]:
    """Load `traces`, and return them, `scenario` and `overrides` as keywords of `train` and `tune`."""
    load_definition(environment).create_config(scenario or "default", overrides)  # before a slow load
    with show_warnings():
        loaded = [trace for _, trace in traces.load_traces().values()]
    for trace in loaded:
        get_console(stderr=True).print(f"Trace {trace.name}: {trace.summary()}", soft_wrap=True)
    return {
        "scenario": scenario,
        "trace": loaded if len(loaded) > 1 else next(iter(loaded), None),
        "split": traces.split,
        **overrides,
    }


def _parse_layer_widths(text: str) -> list[int]:
    try:
        return [int(width) for width in text.split(",")]
    except ValueError:
        raise InputError(f"--layer-widths needs two integers, such as 64,32, not {text!r}.") from None


def _parse_hyperparameter(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        raise InputError(f"--hyperparameter needs key=number, such as horizon=0.5, not {text!r}.") from None


def _format_changes(cost: float, baseline_costs: Mapping[str, float]) -> str:
    return ", ".join(
        f"{(cost - base) / abs(base):+.1%} vs {name}" for name, base in baseline_costs.items() if base
    )


def _format_validation(record: ValidationRecord, baseline_costs: Mapping[str, float]) -> str:
    minutes, seconds = divmod(round(record.seconds), 60)
    flags = "  long tail" * (record.tail_excess > 0) + "  saved" * record.kept
    progress = f"{minutes:3}:{seconds:02} {record.steps / 1e6:8.1f}M steps"
    return f"{progress}  cost {record.cost:<#7.5g}  {_format_changes(record.cost, baseline_costs)}{flags}"

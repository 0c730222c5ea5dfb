"""`cloudenvs tune`: tunes a heuristic's parameters."""

from typing import Annotated

from typer import Argument, Option

from cloudenvs.cli import options
from cloudenvs.cli.commands.train import Environment, Seed, Threads, load_training_arguments
from cloudenvs.cli.console import get_console, show_progress_bar
lazy from cloudenvs_agents import tuning


def tune(
    environment: Environment,
    policy: Annotated[str, Argument(metavar="POLICY", help="A heuristic, optionally with initial values.")],
    minutes: Annotated[
        float | None, Option(metavar="N", help="How long to search.", show_default="1, without --trials")
    ] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Points to evaluate after the grid; a reproducible budget.")
    ] = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Episodes per trial.", show_default="an eighth of bench's")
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
) -> None:
    """Tune a heuristic's parameters, and print it in the form that --policy takes."""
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
    arguments = load_training_arguments(
        environment, scenario, options.parse_overrides(settings, machines, machine_columns, vm_sizes), traces
    )
    arguments |= {
        "minutes": minutes,
        "trials": trials,
        "episodes": episodes,
        "seed": seed,
        "threads": threads,
    }
    with show_progress_bar(environment) as progress:
        result = tuning.tune(environment, policy, progress=progress, **arguments)
    get_console(stderr=True).print(
        f"Validation cost: {result.initial_cost:.5g} before, {result.cost:.5g} after."
    )
    get_console().print(result.policy, soft_wrap=True)

"""`cloudenvs render`: the command line of `record_replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cloudenvs.cli import options
from cloudenvs.cli.console import get_console, show_progress_bar
from cloudenvs.registry import ENVIRONMENTS, get_environment_name
lazy from cloudenvs.experiments.replay import record_replay


def render(
    environment: Annotated[str, Argument(metavar="ENV", help=f"One of: {', '.join(ENVIRONMENTS)}.")],
    policy: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A baseline, my_file.py:my_rule or a saved agent's path.",
            show_default="the paper's",
        ),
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
    seed: Annotated[int, Option(metavar="N", help="The episode's seed, as in bench.")] = 0,
    frames: Annotated[int, Option(metavar="N", help="The maximum frame count, from 2 to 1,000.")] = 120,
    fps: Annotated[int, Option(metavar="N", help="Frames per second, from 1 to 50.")] = 8,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The GIF to write.", show_default="ENV.gif")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --out if it exists.")] = False,
) -> None:
    """Replay one episode of a policy as an animated GIF."""
    name = get_environment_name(environment)
    with show_progress_bar(name) as progress:
        replay = record_replay(
            name,
            policy,
            out,
            seed=seed,
            scenario=scenario,
            config=options.parse_overrides(settings, machines, machine_columns, vm_sizes),
            trace=options.parse_trace_options(
                trace,
                trace_format,
                columns,
                interval,
                split,
                time_unit=time_unit,
                usage_unit=usage_unit,
                long_gaps=long_gaps,
            ),
            frames=frames,
            fps=fps,
            overwrite=overwrite,
            progress=progress,
        )
    get_console().print(
        f"Wrote {replay.path}: {replay.frame_count} frames of {replay.policy} on {name}.", soft_wrap=True
    )

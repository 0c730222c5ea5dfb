"""`cloudenvs list`: prints the environments, policies, config keys, metrics and trace formats."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated

from rich.table import Column
from rich.text import Text
from typer import Argument

from cloudenvs.cli.console import create_table, get_console
from cloudenvs.registry import ENVIRONMENTS, load_definition
lazy from cloudenvs.policies.registry import describe_policies
lazy from cloudenvs.traces import FORMATS
lazy from cloudenvs.traces.download import SOURCES


def list_contents(
    environments: Annotated[
        list[str] | None,
        Argument(metavar="ENV", help="Show these in full, with their config keys and metrics."),
    ] = None,
) -> None:
    """Show the environments, their scenarios and policies, and the trace formats."""
    console = get_console()
    for definition in [load_definition(name) for name in environments or ENVIRONMENTS]:
        console.print(Text.assemble((definition.name, "bold"), (f"  {definition.id}", "dim")))
        console.print(definition.summary, f"Scenarios: {', '.join(definition.scenarios)}\n", sep="\n")
        _show_table(("policy", "kind", "description"), describe_policies(definition.name))
        if environments:
            defaults = definition.create_config("default", {}).model_dump(mode="json")
            fields = definition.config_class.model_fields
            keys = [
                (key, json.dumps(value), fields[key].description or "") for key, value in defaults.items()
            ]
            _show_table(("config key", "default", "description"), keys)
            _show_table(("metric", "description"), definition.metric_descriptions.items())
    console.print(f"Trace formats: {', '.join(FORMATS)}")
    console.print(f"Traces for 'cloudenvs fetch': {', '.join(SOURCES)}")
    if not environments:
        console.print("'cloudenvs list ENV' adds an environment's config keys and metrics.", style="dim")


def _show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    name, *middle, last = headers
    middle_columns = (Column(header, max_width=20, overflow="fold") for header in middle)
    table = create_table(
        Column(name, no_wrap=True, style="bold"), *middle_columns, Column(last, overflow="fold")
    )
    for row in rows:
        table.add_row(*row)
    get_console().print(table, "")

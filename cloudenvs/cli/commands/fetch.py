"""`cloudenvs fetch`: download a published trace."""

from typing import Annotated

from typer import Argument, Option
lazy import pooch  # type: ignore[import-untyped]

from cloudenvs.cli.console import get_console
lazy from cloudenvs.traces.download import fetch_trace, find_source


def fetch(
    names: Annotated[list[str], Argument(metavar="NAME", help="google2011 or planetlab.")],
    mirror: Annotated[
        str | None,
        Option(metavar="URL", help="A directory with the same files.", show_default="the publisher"),
    ] = None,
) -> None:
    """Download a published trace into the cache, verify it, and show its terms and citation."""
    pooch.get_logger().setLevel("WARNING")
    console = get_console()
    for name, source in {name: find_source(name) for name in names}.items():
        lines = [f"{name}: {source.contents}.", f"From: {mirror or source.url}", f"Terms: {source.terms}"]
        console.print(
            *lines, *(f"Cite: {citation}" for citation in source.citations), sep="\n", soft_wrap=True
        )
        directory = fetch_trace(name, mirror=mirror, progress=True)
        console.print(
            f"Verified and stored in {directory}. Try: cloudenvs bench --trace {name}\n", soft_wrap=True
        )

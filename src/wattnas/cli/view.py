"""`wattnas view`."""

from pathlib import Path
from typing import Annotated

import typer

import wattnas


def view(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run, an experiment, or a folder of them.")
    ],
    port: Annotated[int, typer.Option(help="0 takes any that is free.")] = 8050,
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to the network.")] = "127.0.0.1",
) -> None:
    """Serve the dashboard: fronts, curves and networks, live during a search."""
    wattnas.view(
        folder,
        host=host,
        port=port,
        on_ready=lambda address: typer.echo(f"The dashboard is at {address} (Ctrl-C stops it)."),
    )

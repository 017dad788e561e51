"""`wattnas report` and `view`, which present experiments."""

from pathlib import Path
from typing import Annotated

import typer

import wattnas
from wattnas.cli import display
from wattnas.cli.options import AsJson


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR", help="Runs, experiments, or folders of them.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The page to write; report.html unless --json is given.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="The experiment to compare with; by default the first.")
    ] = None,
    samples: Annotated[
        str,
        typer.Option(
            metavar="runs|generations",
            help="What counts as one observation. Generations overstate significance.",
        ),
    ] = "runs",
    as_json: AsJson = False,
) -> None:
    """Write a statistical report on one or several experiments, as one HTML file."""
    if out is None and not as_json:
        out = Path("report.html")
    findings = wattnas.report(*folders, out=out, baseline=baseline, samples=samples)
    if as_json:
        display.print_json(findings)
    else:
        typer.echo("\n".join([*findings["summary"], *findings["messages"], f"Wrote {out}."]))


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

"""`wattnas score`."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import wattnas
from wattnas.api.plugins import load_plugins
from wattnas.cli import display
from wattnas.cli.options import Plugins

if TYPE_CHECKING:
    from wattnas.spaces.table import Table


def score(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Images, as for a search.")],
    source: Annotated[
        str, typer.Argument(metavar="TABLE", help="A Parquet or CSV file of phenotypes, or a run.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV (or .parquet) file to write.")],
    by: Annotated[
        str, typer.Option(help="Rank by naswot, synflow, zico, macs or parameters.")
    ] = "synflow",
    size: Annotated[int | None, typer.Option(help="The images' longer side, in pixels.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    plugins: Plugins = None,
) -> None:
    """Rank networks without training them, by NASWOT, SynFlow and ZiCo."""
    from rich.console import Console
    from rich.progress import Progress

    from wattnas.api.scoring import COLUMNS
    from wattnas.spaces.table import Table, is_accuracy, write_table

    load_plugins(plugins or ())
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Scoring", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        frame = wattnas.score(data, source, by=by, size=size, seed=seed, on_progress=show)
    write_table(frame, out)
    scored = Table(frame, Path(source))
    typer.echo(f"Wrote {len(scored):,} architectures to {out}, highest {by} first")
    if accuracies := [*filter(is_accuracy, scored.frame.select_dtypes("number").columns)]:
        header = [f"{name} ({scored.column(name).count():,} rows)" for name in accuracies]
        lines = [[name, *(_tau(scored, name, each) for each in accuracies)] for name in COLUMNS]
        typer.echo("\n" + display.table(["Kendall's tau", *header], lines))
        typer.echo("\nA score is of use where it beats macs and parameters, which cost nothing.")


def _tau(table: "Table", name: str, accuracy: str) -> str:
    from wattnas.predictors.metrics import Scores

    truth = table.column(accuracy).dropna()
    if truth.empty:
        return "-"
    tau = Scores.of(table.column(name).loc[truth.index], truth).kendall_tau
    return "-" if math.isnan(tau) else f"{tau:+.2f}"

"""`wattnas import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import wattnas


def import_(
    source: Annotated[
        Path,
        typer.Argument(
            help="A Fast-DENSER experiment or run folder; or a NAS-Bench-101 TFRecord or HDF5 file."
        ),
    ],
    dest: Annotated[
        Path,
        typer.Argument(
            help="A folder for the runs; or for the table, a .parquet or .csv file, or nasbench101."
        ),
    ],
) -> None:
    """Turn another tool's results into runs or a table."""
    imported = wattnas.import_results(source, dest)
    if isinstance(imported, list):
        for run in imported:
            typer.echo(f"Wrote {len(run.candidates):,} networks to {run.folder}")
        typer.echo(f"Next: wattnas show {shlex.quote(str(imported[0].folder))}")
    else:
        rows, columns = imported.frame.shape
        typer.echo(f"Wrote {rows:,} architectures and {columns} columns to {imported.path}")

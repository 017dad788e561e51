"""`wattnas import`."""

from pathlib import Path
from typing import Annotated

import typer

from wattnas.errors import UserError


def import_(
    source: Annotated[Path, typer.Argument(help="A NAS-Bench-101 file: TFRecord or HDF5.")],
    dest: Annotated[
        Path,
        typer.Argument(help="A .parquet or .csv file, or nasbench101 to use that name as a table."),
    ],
) -> None:
    """Turn another tool's results into a table."""
    from wattnas.importers import nasbench
    from wattnas.spaces.table import write_table

    if str(dest) == nasbench.NAME:
        dest = nasbench.cached_table_path()
    elif dest.suffix.lower() not in (".parquet", ".csv"):
        raise UserError(f"Cannot tell the format of {dest}. End its name in .parquet or .csv.")
    frame = nasbench.read_nasbench(source)
    write_table(frame, dest)
    typer.echo(f"Wrote {len(frame):,} architectures and {frame.shape[1]} columns to {dest}")

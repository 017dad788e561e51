"""Whatever can stand for a table: a file, the name `nasbench101`, or a run."""

from os import PathLike
from pathlib import Path

from wattnas.errors import UserError
from wattnas.importers import nasbench
from wattnas.spaces.table import Table


def open_table(source: str | PathLike[str]) -> Table:
    """Open a Parquet or CSV file, a run's folder, or `nasbench101`, which is downloaded once."""
    path = Path(source)
    if path.is_dir():
        return _run_table(path)
    if not path.exists() and str(source) == nasbench.NAME:
        path = nasbench.fetch_nasbench101()
    elif path.suffix.lower() in (".tfrecord", ".hdf5", ".h5"):
        raise UserError(f"{path} is not a table yet. Run: wattnas import {path} table.parquet")
    return Table.read(path)


def _run_table(folder: Path) -> Table:
    from wattnas.runs.run import Run

    frame = Run.open(folder).table()
    if frame.empty:
        raise UserError(f"{folder} has no successful candidates yet.")
    return Table(frame.set_axis(range(1, len(frame) + 1)), folder)

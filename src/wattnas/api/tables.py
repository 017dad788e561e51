"""Whatever can stand for a table: a file, the name `nasbench101`, or a run."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from wattnas.data.readers.table_folders import TABLE_SUFFIXES
from wattnas.errors import UserError
from wattnas.importers import nasbench
from wattnas.runs.folder import is_run
from wattnas.runs.run import RunRecord
from wattnas.spaces.table import Table
from wattnas.tabular import NoHeaderError

Source = Table | str | PathLike[str]


def open_table(source: Source) -> Table:
    """Open a Parquet or CSV file, a run's folder, or `nasbench101`, which is downloaded once."""
    if isinstance(source, Table):
        return source
    path = Path(source).expanduser()
    if path.is_dir():
        frame = RunRecord.open(path).table()
        if frame.empty:
            raise UserError(f"{path} has no successful candidates yet.")
        return Table(frame.set_axis(range(1, len(frame) + 1)), path)
    if not path.exists() and str(source) == nasbench.NAME:
        path = nasbench.fetch_nasbench101()
    elif path.suffix.lower() in (".tfrecord", ".hdf5", ".h5"):
        raise UserError(f"{path} is not a table yet. Run: wattnas import {path} table.parquet")
    return Table.read(path)


def as_table(data: object) -> Table | None:
    """The table of architectures that a search's DATA stands for; None if it stands for images."""
    if not isinstance(data, str | PathLike):
        return data if isinstance(data, Table) else None
    path = Path(data).expanduser()
    if is_run(path) or (str(data) == nasbench.NAME and not path.exists()):
        return open_table(path)
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        with suppress(NoHeaderError):
            return open_table(path)
    return None

"""Other tools' results as runs and tables."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wattnas.api.results import Run
from wattnas.errors import UserError
from wattnas.importers import fast_denser
from wattnas.runs.folder import is_run
from wattnas.runs.journal import Journal, exclusive
from wattnas.runs.run import RunRecord
from wattnas.settings.denser_config import BASE_SETTINGS
from wattnas.settings.files import read_config
from wattnas.settings.model import Settings

if TYPE_CHECKING:
    from wattnas.spaces.table import Table

logger = logging.getLogger(__name__)


def import_results(
    source: str | os.PathLike[str], dest: str | os.PathLike[str]
) -> "list[Run] | Table":
    """Import a folder of Fast-DENSER's results as runs, or a NAS-Bench-101 file as a table.

    The runs go to `dest/run_0` and so on, where they replace nothing but an earlier import.
    The table goes to a .parquet or .csv file, or under the name `nasbench101`.
    """
    source, dest = Path(source).expanduser(), Path(dest).expanduser()
    if not source.exists():
        raise UserError(f"{source} does not exist. Give a result folder or a NAS-Bench-101 file.")
    if fast_denser.GENERATION_FILE.fullmatch(source.name):
        raise UserError(f"{source} is one generation of a run. Give its folder, {source.parent}.")
    return _import_runs(source, dest) if source.is_dir() else _import_table(source, dest)


def _import_table(source: Path, dest: Path) -> "Table":
    from wattnas.importers import nasbench
    from wattnas.spaces.table import Table, write_table

    if str(dest) == nasbench.NAME:
        dest = nasbench.cached_table_path()
    elif dest.suffix.lower() not in (".parquet", ".csv"):
        raise UserError(f"Cannot tell the format of {dest}. End its name in .parquet or .csv.")
    frame = nasbench.read_nasbench(source)
    write_table(frame, dest)
    return Table(frame, dest)


def _import_runs(source: Path, dest: Path) -> list[Run]:
    """Everything is read and checked before anything is written."""
    if dest.is_file():
        raise UserError(f"{dest} is a file. Give a folder for the imported runs.")
    folders = fast_denser.find_runs(source)
    settings = _settings_near(source, is_one_run=source in folders.values())
    imported: dict[Path, RunRecord] = {}
    for number, folder in folders.items():
        _check_replaceable(target := dest / f"run_{number}")
        seed = {"seed": settings.seeds[number]} if number < len(settings.seeds) else {}
        if run := fast_denser.read_run(folder, settings.model_dump(mode="json") | seed):
            imported[target] = run
        else:
            logger.warning("%s has no complete generation, and is left out.", folder)
    if not imported:
        raise UserError(
            f"{source} holds no results of Fast-DENSER. "
            "Give the folder that has run_0/gen_0.csv, or one run's folder."
        )
    return [_write(run, target) for target, run in imported.items()]


def _settings_near(source: Path, *, is_one_run: bool) -> Settings:
    """Return the settings of a config.json beside the runs. One that is unreadable is skipped."""
    places = [source, source.resolve().parent] if is_one_run else [source]
    layers: tuple[dict[str, Any], ...] = BASE_SETTINGS, {"cost": "parameters"}
    if path := next(filter(Path.is_file, (place / "config.json" for place in places)), None):
        try:
            return Settings.merged(read_config(path), *layers)
        except UserError as error:
            logger.warning("%s\nThe runs are imported without the settings of %s.", error, path)
    return Settings.merged(*layers)


def _check_replaceable(target: Path) -> None:
    if is_run(target):
        is_free = RunRecord.open(target).header.environment == fast_denser.ORIGIN
    else:
        is_free = not target.is_file() and not any(target.glob("*"))
    if not is_free:
        raise UserError(f"{target} exists, and is not an earlier import. Choose a new folder.")


def _write(run: RunRecord, target: Path) -> Run:
    with exclusive(target):
        journal = Journal.create(target, run.header)
        journal.ledger = run.ledger
        journal.commit(*run.candidates)
    return Run(journal.snapshot())

"""The files of a run folder."""

import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from wattnas.errors import UserError
from wattnas.inference.part import PartName
from wattnas.runs.ledger import Header, Ledger, Round, Trainee
from wattnas.runs.records import Candidate

if TYPE_CHECKING:
    from wattnas.data.splitting.split_record import SplitRecord

DATABASE = "run.sqlite"
SCHEMA_VERSION = 2

HEADER = TypeAdapter(Header)
LEDGER = TypeAdapter(Ledger)
CANDIDATE = TypeAdapter(Candidate)


def is_run(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def has_models(folder: Path) -> bool:
    return any(path.name in ("weights", "finalists") for path in folder.glob("*"))


def has_results(folder: Path) -> bool:
    """Return whether the run has trained anything. If it has not, it may be overwritten."""
    if not is_run(folder):
        return False
    _, ledger, candidates = read_run(folder)
    trained = any(each.training_seconds for each in ledger.rounds)
    return trained or any(candidate.stages for candidate in candidates)


def stage_weights(candidate: Candidate) -> str:
    """Name the latest stage's weights. No name is reused, so a live run can be copied safely."""
    return f"weights/{candidate.id}-stage{len(candidate.stages)}.safetensors"


def piece_weights(round_: Round, trainee: Trainee) -> str:
    return f"weights/{trainee.candidate}-round{round_.number}-piece{trainee.pieces}.safetensors"


def is_weights_file(name: str) -> bool:
    """Return whether `name` is one that `stage_weights` or `piece_weights` gives."""
    return bool(re.fullmatch(r"weights/\d+-(stage\d+|round\d+-piece\d+)\.safetensors", name))


def finalist_file(candidate: int, round_: int, suffix: str, part: PartName = "full") -> str:
    return f"finalists/{candidate}-round{round_}{f'-{part}' * (part != 'full')}.{suffix}"


def latest_weights(candidate: Candidate) -> str:
    if candidate.final:
        return finalist_file(candidate.id, candidate.final.round, "safetensors")
    return stage_weights(candidate)


def read_file(folder: Path, name: str, ledger: Ledger) -> bytes | None:
    """Return a file's content, or None if it is gone. Raise `UserError` if it is damaged."""
    try:
        content = (folder / name).read_bytes()
    except FileNotFoundError:
        return None
    if ledger.checksums.get(name) not in (None, zlib.crc32(content)):
        or_else = ", or delete that file" * name.startswith("weights/")
        raise UserError(
            f"{folder / name} is cut short or damaged. Copy the whole run again{or_else}."
        )
    return content


@contextmanager
def transaction(path: Path, mode: Literal["ro", "rw"]) -> Iterator[sqlite3.Connection]:
    """Open an existing database for one transaction."""
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, uri=True, timeout=30)) as database, database:
        database.execute("BEGIN")
        yield database


def read_run(folder: Path) -> tuple[Header, Ledger, list[Candidate]]:
    """Read all records in one transaction, without changing the folder."""
    if not is_run(folder):
        raise _not_a_run(folder)
    path = folder / DATABASE
    run, records = _query(
        path, "SELECT header, ledger FROM run", "SELECT record FROM candidates ORDER BY id"
    )
    with suppress(ValueError):  # Pydantic's errors are of this kind too.
        [(header, ledger)] = run
        candidates = [CANDIDATE.validate_json(record) for (record,) in records]
        count = len(candidates)
        if all(c.id == at and 0 <= (c.parent or 0) < count for at, c in enumerate(candidates)):
            return HEADER.validate_json(header), LEDGER.validate_json(ledger), candidates
    raise _damaged(path)


def read_split_record(folder: Path) -> "SplitRecord":
    """Read which split each image is in. The run's `DataFacts` must have `splits`."""
    from wattnas.data.splitting.split_record import SplitRecord

    [rows] = _query(folder / DATABASE, "SELECT record, checksum FROM splits")
    for content, checksum in rows:
        if isinstance(content, bytes) and zlib.crc32(content) == checksum:
            with suppress(ValueError):
                return SplitRecord.from_bytes(content)
    raise _damaged(folder / DATABASE)


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} holds damaged records. Copy the whole run again.")


def _not_a_run(folder: Path) -> UserError:
    if inside := sorted(path.parent for path in folder.glob(f"*/{DATABASE}")):
        return UserError(f"{folder} is not a run. Choose one inside it, such as {inside[0]}.")
    if has_models(folder):
        return UserError(f"{folder} is not a run: it lacks {DATABASE}. Copy the whole run again.")
    return UserError(f"{folder} is not a run. Give a search's --out.")


def _query(path: Path, *statements: str) -> list[list[Any]]:
    """Return the rows of each statement, all read in one transaction."""
    try:
        try:
            return _rows(path, "ro", statements)
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
        # The writer was killed during a commit. Rolling back needs a write, so a copy is used.
        with TemporaryDirectory() as scratch:
            for name in (f"{path.name}-journal", path.name):
                with suppress(FileNotFoundError):  # The next writer has just undone it.
                    copyfile(path.with_name(name), Path(scratch, name))
            return _rows(Path(scratch, path.name), "rw", statements)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise UserError(
            f"Cannot read {path} ({error}). Check its permissions, or copy the whole run again."
        ) from None


def _rows(path: Path, mode: Literal["ro", "rw"], statements: tuple[str, ...]) -> list[list[Any]]:
    with transaction(path, mode) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise UserError(f"{path.parent} was written by a newer wattnas. Upgrade wattnas.")
        return [database.execute(statement).fetchall() for statement in statements]

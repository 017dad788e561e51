"""The files of a run folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from wattnas.errors import UserError
from wattnas.inference.part import PartName
from wattnas.runs.ledger import Header, Ledger, Round, Trainee
from wattnas.runs.records import Candidate

DATABASE = "run.sqlite"
SCHEMA_VERSION = 1

HEADER = TypeAdapter(Header)
LEDGER = TypeAdapter(Ledger)
CANDIDATE = TypeAdapter(Candidate)


def is_run(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def has_results(folder: Path) -> bool:
    """A run that has none holds nothing to protect."""
    if not is_run(folder):
        return False
    _, ledger, candidates = read_run(folder)
    trained = any(each.training_seconds for each in ledger.rounds)
    return trained or any(candidate.stages for candidate in candidates)


def stage_weights(candidate: Candidate) -> str:
    """Names never get new content, so a copy of a live run cannot pair the wrong ones."""
    return f"weights/{candidate.id}-stage{len(candidate.stages)}.safetensors"


def piece_weights(round_: Round, trainee: Trainee) -> str:
    return f"weights/{trainee.candidate}-round{round_.number}-piece{trainee.pieces}.safetensors"


def finalist_file(candidate: int, round_: int, suffix: str, part: PartName = "full") -> str:
    return f"finalists/{candidate}-round{round_}{f'-{part}' * (part != 'full')}.{suffix}"


def latest_weights(candidate: Candidate) -> str:
    if candidate.final:
        return finalist_file(candidate.id, candidate.final.round, "safetensors")
    return stage_weights(candidate)


def read_file(folder: Path, name: str) -> bytes | None:
    """None where the file is gone: only the weights of promising candidates are kept."""
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on an existing database. A read-only one can still be read."""
    uri = f"{path.resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=30)) as database, database:
            database.execute("BEGIN")
            yield database
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path}: {error}. Check the disk, or copy the run again.") from None


def read_run(folder: Path) -> tuple[Header, Ledger, list[Candidate]]:
    """Everything on record, as of one moment."""
    if not is_run(folder):
        inside = sorted(path.parent for path in folder.glob(f"*/{DATABASE}"))
        advice = (
            f"Choose one inside it, such as {inside[0]}." if inside else "Give a search's --out."
        )
        raise UserError(f"{folder} is not a run. {advice}")
    with transaction(folder / DATABASE) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise UserError(f"{folder} was written by a newer wattnas. Upgrade wattnas.")
        header, ledger = database.execute("SELECT header, ledger FROM run").fetchone() or ("", "")
        rows = database.execute("SELECT record FROM candidates ORDER BY id").fetchall()
    with suppress(ValidationError):
        candidates = [CANDIDATE.validate_json(record) for (record,) in rows]
        if all(c.id == at and 0 <= (c.parent or 0) < len(rows) for at, c in enumerate(candidates)):
            return HEADER.validate_json(header), LEDGER.validate_json(ledger), candidates
    raise UserError(f"{folder / DATABASE} holds damaged records. Copy the run again.")

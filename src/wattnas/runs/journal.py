"""The one writer of a run folder."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from wattnas.data.cache import write_atomically
from wattnas.data.splitting.split_record import SplitRecord
from wattnas.errors import UserError
from wattnas.runs import folder as files
from wattnas.runs.ledger import Header, Ledger, Round
from wattnas.runs.records import Candidate
from wattnas.runs.run import RunRecord

logger = logging.getLogger(__name__)

_LOCK = "run.lock"
_SCHEMA = (
    "CREATE TABLE run (header TEXT NOT NULL, ledger TEXT NOT NULL)",
    "CREATE TABLE candidates (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE splits (record BLOB NOT NULL, checksum INTEGER NOT NULL)",
    f"PRAGMA user_version = {files.SCHEMA_VERSION}",
)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Lock `folder` against other writers. The system drops the lock if the process dies."""
    if files.has_models(folder) and not files.is_run(folder):
        raise UserError(
            f"{folder} has weights or finalists, but no {files.DATABASE}. "
            "Copy the whole run again, or choose a new --out."
        )
    lock = FileLock(folder / _LOCK, timeout=0)
    with _writing(folder):
        try:
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another command is working on {folder}. Wait for it, or choose a new --out."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise UserError(
            f"Cannot write to {folder}: {getattr(error, 'strerror', None) or error}.\n"
            "Check its free space and permissions; the same command then resumes."
        ) from None


class Journal:
    """A journal holds a run in memory and saves it to its folder. Use it within `exclusive`.

    Each file is written whole before the record that names it, and each commit is one transaction.
    So a run that is killed at any moment is complete up to some point.
    """

    def __init__(self, run: RunRecord) -> None:
        self.folder, self.header, self.ledger = run.folder, run.header, run.ledger
        self.candidates = list(run.candidates)
        self._unsaved: dict[int, Candidate] = {}

    @classmethod
    def create(cls, folder: Path, header: Header, splits: SplitRecord | None = None) -> "Journal":
        """Start a new run, replacing any run that `folder` holds."""
        path, draft = folder / files.DATABASE, folder / f".{files.DATABASE}.new"
        row = files.HEADER.dump_json(header).decode(), files.LEDGER.dump_json(Ledger()).decode()
        with _writing(folder):
            draft.write_bytes(b"")
            with files.transaction(draft, "rw") as database:
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO run VALUES (?, ?)", row)
                if splits:
                    content = splits.to_bytes()
                    database.execute(
                        "INSERT INTO splits VALUES (?, ?)", (content, zlib.crc32(content))
                    )
            if files.is_run(folder):  # SQLite must roll back a killed commit in the old file.
                with files.transaction(path, "rw") as database:
                    database.execute("PRAGMA user_version")
            draft.replace(path)
        return cls(RunRecord(folder, header, Ledger(), []))

    @classmethod
    def resume(cls, run: RunRecord) -> "Journal":
        """Continue `run`. Raise `UserError` if a file is damaged or a finalist is missing."""
        journal, folder = cls(run), run.folder
        missing = [name for name in run.ledger.checksums if journal.read(name) is None]
        if lost := [name for name in missing if name.startswith("finalists/")]:
            raise UserError(f"{folder / lost[0]} is missing. Copy the whole run again.")
        if lost := sorted(journal._weights_needed(()).intersection(missing)):
            logger.warning(f"{folder} lacks weights such as {lost[0]}. Those models train afresh.")
        half_written = [
            f"{home}/{path.name}"
            for home in ("weights", "finalists")
            for path in folder.glob(f"{home}/.{'[0-9a-f]' * 32}.partial")
        ]
        journal.delete([*missing, *half_written])
        return journal

    def snapshot(self) -> RunRecord:
        return RunRecord(self.folder, self.header, self.ledger, tuple(self.candidates))

    def update(self, round_: Round) -> None:
        """Add or replace a round. Like any change to `ledger`, it is saved by the next `commit`."""
        rounds, at = self.ledger.rounds, round_.number
        self.ledger = replace(self.ledger, rounds=(*rounds[:at], round_, *rounds[at + 1 :]))

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write files by their names in the folder. The next `commit` saves their checksums."""
        for name, content in contents.items():
            with _writing(self.folder), write_atomically(self.folder / name) as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())  # A power cut must not lose a file that a record names.
        written = {name: zlib.crc32(content) for name, content in contents.items()}
        self.ledger = replace(self.ledger, checksums=self.ledger.checksums | written)

    def delete(self, names: Collection[str]) -> None:
        with _writing(self.folder):
            for name in names:
                (self.folder / name).unlink(missing_ok=True)
        kept = {name: crc for name, crc in self.ledger.checksums.items() if name not in names}
        self.ledger = replace(self.ledger, checksums=kept)

    def put(self, *candidates: Candidate) -> None:
        """Add or replace `candidates`, to be saved by the next `commit`."""
        for candidate in candidates:
            self.candidates[candidate.id : candidate.id + 1] = [candidate]
            self._unsaved[candidate.id] = candidate

    def commit(self, *candidates: Candidate) -> None:
        """Add or replace `candidates`, and save all changes."""
        self.put(*candidates)
        path = self.folder / files.DATABASE
        with _writing(self.folder), files.transaction(path, "rw") as database:
            ledger = files.LEDGER.dump_json(self.ledger).decode()
            database.execute("UPDATE run SET ledger = ?", (ledger,))
            rows = [
                (each.id, files.CANDIDATE.dump_json(each).decode())
                for each in self._unsaved.values()
            ]
            database.executemany("INSERT OR REPLACE INTO candidates VALUES (?, ?)", rows)
        self._unsaved.clear()

    def read(self, name: str) -> bytes | None:
        return files.read_file(self.folder, name, self.ledger)

    def keep_weights_of(self, candidates: Collection[Candidate]) -> None:
        """Delete the weights that `candidates`, the front and unfinished finalists do not need.

        Only files that this run wrote are deleted, and never the files of a finalist.
        """
        written = set(filter(files.is_weights_file, self.ledger.checksums))
        self.delete(written - self._weights_needed(candidates))

    def _weights_needed(self, candidates: Collection[Candidate]) -> set[str]:
        kept = {files.stage_weights(each) for each in (*candidates, *self.snapshot().front)}
        for round_ in self.ledger.rounds:
            for trainee in () if round_.finished else round_.trainees or ():
                kept.add(files.piece_weights(round_, trainee))
                kept.add(files.stage_weights(self.candidates[trainee.candidate]))
        return kept

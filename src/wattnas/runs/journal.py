"""The one writer of a run folder."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from wattnas.data.cache import write_atomically
from wattnas.errors import UserError
from wattnas.runs import folder as files
from wattnas.runs.ledger import Header, Ledger, Round
from wattnas.runs.records import Candidate
from wattnas.runs.run import Run

_LOCK = "run.lock"
_SCHEMA = (
    "CREATE TABLE run (header TEXT NOT NULL, ledger TEXT NOT NULL)",
    "CREATE TABLE candidates (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    f"PRAGMA user_version = {files.SCHEMA_VERSION}",
)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be the only writer of `folder`. The system drops the lock if the process dies."""
    if not files.is_run(folder) and any(
        path.name in ("weights", "finalists") for path in folder.glob("*")
    ):
        raise UserError(f"{folder} has weights or finalists, but is not a run. Choose a new --out.")
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another command is working on {folder}. Wait for it, or choose a new --out."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Choose a new --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


class Journal:
    """A run in memory, and its folder kept in step. Use it within `exclusive`.

    Files are written whole before the record that names them, and a record is one transaction,
    so a kill at any moment leaves a run that is complete up to some point.
    """

    def __init__(self, run: Run) -> None:
        self.folder, self.header, self.ledger = run.folder, run.header, run.ledger
        self.candidates = list(run.candidates)
        self._unsaved: dict[int, Candidate] = {}

    @classmethod
    def create(cls, folder: Path, header: Header) -> "Journal":
        """A new run, in place of any that `folder` holds."""
        draft = folder / f".{files.DATABASE}.new"
        draft.write_bytes(b"")
        with files.transaction(draft) as database:
            for statement in _SCHEMA:
                database.execute(statement)
            row = files.HEADER.dump_json(header).decode(), files.LEDGER.dump_json(Ledger()).decode()
            database.execute("INSERT INTO run VALUES (?, ?)", row)
        draft.replace(folder / files.DATABASE)
        return cls(Run(folder, header, Ledger(), []))

    def snapshot(self) -> Run:
        return Run(self.folder, self.header, self.ledger, tuple(self.candidates))

    def update(self, round_: Round) -> None:
        """Add or replace a round. Like any change to `ledger`, it is saved by the next `commit`."""
        rounds, at = self.ledger.rounds, round_.number
        self.ledger = replace(self.ledger, rounds=(*rounds[:at], round_, *rounds[at + 1 :]))

    def write(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            with write_atomically(self.folder / name) as stream:
                stream.write(content)

    def put(self, *candidates: Candidate) -> None:
        """Add or replace `candidates`, to be saved by the next `commit`."""
        for candidate in candidates:
            self.candidates[candidate.id : candidate.id + 1] = [candidate]
            self._unsaved[candidate.id] = candidate

    def commit(self, *candidates: Candidate) -> None:
        """Put `candidates`, and save everything."""
        self.put(*candidates)
        with files.transaction(self.folder / files.DATABASE) as database:
            ledger = files.LEDGER.dump_json(self.ledger).decode()
            database.execute("UPDATE run SET ledger = ?", (ledger,))
            rows = [
                (each.id, files.CANDIDATE.dump_json(each).decode())
                for each in self._unsaved.values()
            ]
            database.executemany("INSERT OR REPLACE INTO candidates VALUES (?, ?)", rows)
        self._unsaved.clear()

    def read(self, name: str) -> bytes | None:
        return files.read_file(self.folder, name)

    def keep_weights_of(self, candidates: Collection[Candidate]) -> None:
        """Delete the weights that neither these, the front nor a trainee need. Finalists stay."""
        kept = {files.stage_weights(each) for each in (*candidates, *self.snapshot().front)}
        for round_ in self.ledger.rounds:
            for trainee in () if round_.finished else round_.trainees or ():
                kept.add(files.piece_weights(round_, trainee))
                kept.add(files.stage_weights(self.candidates[trainee.candidate]))
        for path in self.folder.glob("weights/*"):
            if f"weights/{path.name}" not in kept:
                path.unlink()

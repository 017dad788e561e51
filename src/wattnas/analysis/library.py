"""The experiments under a folder."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from threading import Lock

from wattnas.analysis.experiments import Experiment
from wattnas.analysis.history import RunHistory
from wattnas.errors import UserError
from wattnas.runs.folder import DATABASE
from wattnas.runs.run import RunRecord

_DEPTH = 4
_NUMBERED = re.compile(r"run_(0|[1-9][0-9]{0,8})")


class Library:
    """Folders named `run_K` are the runs of their parent; any other run is an experiment of one.

    A run is read when first needed, and again once it has changed. If `confined`, nothing is read
    through a link that leads out of `root`.
    """

    def __init__(self, root: Path, *, confined: bool = False) -> None:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Give a search's --out, or a folder above it.")
        self.root, self._confined = root.resolve(), confined
        self._folders: dict[str, dict[int, Path]] = {}
        self._read: dict[tuple[str, int], tuple[object, RunHistory | str]] = {}
        self._reading = Lock()
        self.scan()
        if not self.titles and (raw := _fast_denser_results(root)):
            raise UserError(
                f"{raw} holds Fast-DENSER's own results. Import them first: "
                f"wattnas import {shlex.quote(str(raw))} runs/imported"
            )

    @property
    def titles(self) -> list[str]:
        return list(self._folders)

    def scan(self) -> None:
        """Look for runs that have come or gone."""
        homes: dict[Path, dict[int, Path]] = defaultdict(dict)
        for folder in self._runs_under(self.root, _DEPTH):
            if folder != self.root and (match := _NUMBERED.fullmatch(folder.name)):
                homes[folder.parent][int(match[1])] = folder
            else:
                homes[folder][0] = folder
        folders: dict[str, dict[int, Path]] = {}
        for home, runs in sorted(homes.items()):
            name = home.name if home == self.root else home.relative_to(self.root).as_posix()
            title = os.fsencode(name or "runs").decode(errors="replace")
            while title in folders:
                title += "'"
            folders[title] = dict(sorted(runs.items()))
        self._folders = dict(sorted(folders.items()))

    def experiment(self, title: str) -> Experiment:
        """Return the experiment as it stands now. An unknown title has no runs."""
        with self._reading:
            read = {
                number: self._history(title, number, folder)
                for number, folder in self._folders.get(title, {}).items()
            }
        return Experiment(
            title,
            runs=[each for each in read.values() if isinstance(each, RunHistory)],
            damaged={number: each for number, each in read.items() if isinstance(each, str)},
        )

    def home(self, title: str) -> Path:
        """The experiment's own folder."""
        return self.root / title if (self.root / title).is_dir() else self.root

    def run_folders(self, title: str) -> frozenset[Path]:
        """Return the folders that identify an experiment, by whichever link it was found."""
        return frozenset(folder.resolve() for folder in self._folders[title].values())

    def stamp(self, title: str) -> str:
        """Return a text that changes whenever the experiment does."""
        return str([_stamp(folder) for folder in self._folders.get(title, {}).values()])

    def newest(self) -> str | None:
        """Return the title of the experiment whose records were written last."""
        folders = self._folders
        return max(
            folders, key=lambda title: max(map(_stamp, folders[title].values())), default=None
        )

    def admits(self, path: Path) -> bool:
        return not self._confined or Path(os.path.realpath(path)).is_relative_to(self.root)

    def _history(self, title: str, number: int, folder: Path) -> RunHistory | str:
        if not self.admits(folder / DATABASE):  # It may have become a link since the scan.
            return "It leads out of the folder that is shown."
        if not os.access(folder / DATABASE, os.R_OK):
            return f"Its {DATABASE} is missing or private. Copy the whole run again."
        stamp, known = _stamp(folder), self._read.get((title, number))
        if not known or known[0] != stamp:
            try:
                known = stamp, RunHistory(RunRecord.open(folder), title, number)
            except (UserError, OSError) as error:
                known = stamp, str(error).replace(f"{self.root}{os.sep}", "")
            self._read[title, number] = known
        return known[1]

    def _runs_under(self, folder: Path, depth: int) -> Iterator[Path]:
        try:
            if (folder / DATABASE).is_file():
                yield from [folder] if self.admits(folder / DATABASE) else []
                return
            with os.scandir(folder) as entries:
                inside = [Path(each) for each in entries if each.name[0] != "." and each.is_dir()]
        except OSError:  # It is private, or has just been deleted.
            return
        below = {
            each: [*self._runs_under(each, depth - 1)]
            for each in (filter(self.admits, inside) if depth else ())
        }
        numbered = [each for each in below if _NUMBERED.fullmatch(each.name)]
        # An empty run_K counts too, or a half-copied experiment would seem to have fewer runs.
        if any(below[each] == [each] for each in numbered):
            yield from (each for each in numbered if not below[each])
        yield from chain.from_iterable(below.values())


def _stamp(folder: Path) -> tuple[int, int]:
    """Return when the run was last written, and its size."""
    try:
        status = (folder / DATABASE).stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


def _fast_denser_results(root: Path) -> Path | None:
    """The experiment folder of the first that are found."""
    for pattern in ("gen_*.csv", "run_*/gen_*.csv", "*/run_*/gen_*.csv"):
        for path in root.glob(pattern):
            return root if path.parent == root else path.parents[1]
    return None

"""What a query asks to see. Any query gives a view: a senseless value counts as absent."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from wattnas.analysis.experiments import Experiment, Selection, common_axis
from wattnas.analysis.history import RunHistory
from wattnas.analysis.library import Library
from wattnas.analysis.wording import file_stem, runs_named
from wattnas.runs.records import Candidate

_NUMBER = "[0-9]{1,9}"


@dataclass(frozen=True)
class View:
    """`query` always names an experiment, unless the library has none. It may be missing."""

    library: Library
    query: Mapping[str, str]

    @classmethod
    def of(cls, library: Library, query: Mapping[str, str]) -> Self:
        """Return the view of `query`, which shows the newest experiment unless it names one."""
        title = query.get("experiment") or library.newest()
        return cls(library, {**query, "experiment": title} if title else query)

    @cached_property
    def titles(self) -> list[str]:
        """The experiment and the one that it is compared with, or none if the first is missing."""
        wanted = dict.fromkeys(self.query.get(key, "") for key in ("experiment", "compare"))
        found = [title for title in wanted if title in self.library.titles]
        return found if self.query.get("experiment") in found else []

    def missing(self) -> Iterator[str]:
        """Yield a message for each experiment or run that the query names and the folder lacks."""
        for title in dict.fromkeys(map(self.query.get, ("experiment", "compare"))):
            if title and title not in self.library.titles:
                yield f"There is no experiment named {title} here. Choose one in the side panel."
        for each in self.experiments:
            known = {*each.damaged, *(run.number for run in each.runs)}
            if gone := sorted({*(self.numbers(f"runs.{each.title}") or ())} - known):
                yield f"The experiment {each.title} has no {runs_named(gone)}."

    @cached_property
    def experiments(self) -> list[Experiment]:
        return [self.library.experiment(title) for title in self.titles]

    @cached_property
    def selections(self) -> list[Selection]:
        axis = common_axis(self.experiments)
        return [
            Selection(
                each,
                axis,
                best_only=self.query.get(f"members.{each.title}") != "all",
                numbers=self.numbers(f"runs.{each.title}"),
                span=self._span(f"{axis}s.{each.title}"),
            )
            for each in self.experiments
        ]

    @property
    def runs(self) -> list[RunHistory]:
        """The chosen runs of all experiments."""
        return [run for each in self.selections for run in each.runs]

    @property
    def csv_name(self) -> str:
        return f"{file_stem(*self.titles, 'candidates')}.csv"

    @property
    def candidate(self) -> tuple[RunHistory, Candidate] | None:
        """The one whose `address` is in the query."""
        if match := re.fullmatch(f"(.*):({_NUMBER}):({_NUMBER})", self.query.get("candidate", "")):
            title, run, number = match[1], int(match[2]), int(match[3])
            for each in self.library.experiment(title).runs:
                if each.number == run and number < len(each.run.candidates):
                    return each, each.run.candidates[number]
        return None

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        return self.query[key] if self.query.get(key) in choices else default

    def numbers(self, key: str) -> list[int] | None:
        if key not in self.query:
            return None
        return [int(each) for each in self.query[key].split(",") if re.fullmatch(_NUMBER, each)]

    def _span(self, key: str) -> tuple[int, int] | None:
        """Read `3,7`, or `3,` for all steps from the third on."""
        if not (ends := self.numbers(key)):
            return None
        return min(ends), sys.maxsize if self.query[key].endswith(",") else max(ends)


def address(experiment: str, run: int, candidate: int) -> str:
    return f"{experiment}:{run}:{candidate}"

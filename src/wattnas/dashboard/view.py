"""What a query asks to see. Any query gives a view: what makes no sense counts as absent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from wattnas.analysis.experiments import Experiment, Selection, common_axis
from wattnas.analysis.history import RunHistory
from wattnas.analysis.library import Library
from wattnas.runs.records import Candidate

_NUMBER = "[0-9]{1,9}"


@dataclass(frozen=True)
class View:
    """`query` always names the experiment, unless the library has none."""

    library: Library
    query: Mapping[str, str]

    @classmethod
    def of(cls, library: Library, query: Mapping[str, str]) -> Self:
        titles, query = library.titles, dict(query)
        if query.get("experiment") not in titles:
            telling = (t for t in titles if any(r.run.front for r in library.experiment(t).runs))
            query["experiment"] = next(telling, titles[0] if titles else "")
        return cls(library, query)

    @cached_property
    def titles(self) -> list[str]:
        """The experiment, and then the one that it is compared with."""
        wanted = dict.fromkeys(self.query.get(key, "") for key in ("experiment", "compare"))
        return [title for title in wanted if title in self.library.titles]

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
        ends = self.numbers(key)
        return (min(ends), max(ends)) if ends else None


def address(experiment: str, run: int, candidate: int) -> str:
    return f"{experiment}:{run}:{candidate}"

"""The time and energy of a run, summed over every command that worked on it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from wattnas.energy.tracker import Tracker
from wattnas.errors import UserError
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import Round
from wattnas.runs.run import RunRecord
from wattnas.settings.model import Settings

Phase = Literal["preparing", "searching", "finishing", "measuring"]

_SECONDS_BETWEEN_TICKS = 0.9


@dataclass(frozen=True)
class Progress:
    """The state of a run, for display. Its goal is `seconds_left` or a total of `evaluations`."""

    phase: Phase
    run: RunRecord
    seconds_left: float | None
    evaluations: int | None


class Clock:
    """Charges the time since `started`, a `time.monotonic()`, and its energy to the open round."""

    def __init__(
        self,
        journal: Journal,
        tracker: Tracker,
        started: float,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._journal, self._tracker, self._on_progress = journal, tracker, on_progress
        self._charged_until, self._charged_joules = started, 0.0
        self._number = 0
        self.phase: Phase = "preparing"

    def rounds(self, settings: Settings, candidate: int | None = None) -> Iterator[Round]:
        """Open and yield each round that is due. The caller does its work within `charging`."""
        goal = settings.budget, settings.evaluations
        while round_ := self._due(candidate, *goal):
            self._number = round_.number
            self._journal.update(round_)
            yield round_

    @contextmanager
    def charging(self) -> Iterator[None]:
        """Mark the open round as finished when the block ends. Save its spending in any case."""
        try:
            yield
            self.change(finished=True)
        finally:
            self.tick(now=True)

    @property
    def round(self) -> Round:
        return self._journal.ledger.rounds[self._number]

    def change(self, **changes: Any) -> None:
        self._journal.update(replace(self.round, **changes))

    def add_training(self, seconds: float) -> None:
        self.change(training_seconds=self.round.training_seconds + seconds)

    @property
    def length(self) -> float:
        """The total seconds of the open round. They are infinite if evaluations are counted."""
        earlier = self._history(self.round.candidate)[:-1]
        return (self.round.budget or math.inf) - sum(each.seconds for each in earlier)

    @property
    def left(self) -> float:
        return self.length - self.round.seconds - (time.monotonic() - self._charged_until)

    def enter(self, phase: Phase) -> None:
        self.phase = phase
        self.tick(now=True)

    def tick(self, *, now: bool = False) -> None:
        """Save the time and energy spent, so that they count after a kill, and report progress."""
        moment = time.monotonic()
        if not now and moment - self._charged_until < _SECONDS_BETWEEN_TICKS:
            return
        spending = self._tracker.read()
        self.change(
            seconds=self.round.seconds + moment - self._charged_until,
            joules=self.round.joules + spending.joules - self._charged_joules,
            energy_source=spending.source,
        )
        self._charged_until, self._charged_joules = moment, spending.joules
        self._journal.commit()
        left = max(self.left, 0) if self.round.budget else None
        run = self._journal.snapshot()
        self._on_progress(Progress(self.phase, run, left, self.round.evaluations))

    def _history(self, candidate: int | None) -> list[Round]:
        return [each for each in self._journal.ledger.rounds if each.candidate == candidate]

    def _due(self, candidate: int | None, budget: float | None, count: int | None) -> Round | None:
        history = self._history(candidate)
        new = Round(len(self._journal.ledger.rounds), candidate, budget, count)
        if not history:
            return new
        last = history[-1]
        spent = sum(each.seconds for each in history)
        if not last.finished:
            if budget and budget <= spent and budget != last.budget:
                raise UserError(
                    f"{self._journal.folder} is unfinished, and has spent {spent:.0f} s already. "
                    "Give a --budget that leaves time to finish."
                )
            # Once finalists are chosen, they are trained first. A larger goal then opens a round.
            sooner = budget and last.budget and budget < last.budget
            adapts = last.trainees is None or sooner
            return replace(last, budget=budget, evaluations=count) if adapts else last
        if budget is not None:
            return new if budget > max(last.budget or 0, spent) else None
        done = max(last.evaluations or 0, evaluations_in(self._journal))
        return new if (count or 0) > done else None


def evaluations_in(run: RunRecord | Journal) -> int:
    """Return how many candidates the search evaluated, without those added by `wattnas train`."""
    return sum(bool(c.stages or (c.failure and c.design.genotype)) for c in run.candidates)

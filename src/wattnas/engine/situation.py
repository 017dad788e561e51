"""All that a strategy may know and ask for when it proposes."""

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from wattnas.engine.evaluator import Evaluator
from wattnas.runs.records import Candidate, Cost, Limits
from wattnas.spaces.space import Design, Space

_DRAWS = 60
_STEPS_DOWNHILL = 1500


@dataclass(frozen=True)
class Situation:
    """`rng` follows from the seed and the number of proposals so far.

    `seen` has the identities of `candidates` and of those `running`.

    A strategy that draws only on it and on `candidates` resumes to the same history.
    """

    candidates: Sequence[Candidate]
    running: Sequence[Candidate]
    seen: Container[Hashable]
    rng: Random
    cost: Cost
    limits: Limits
    space: Space
    evaluator: Evaluator

    @cached_property
    def scored(self) -> list[Candidate]:
        """The candidates that have a result and have not failed since: if any of them are within
        the limits, only those.
        """
        scored = [each for each in self.candidates if each.stages and not each.failure]
        if self.limits == Limits():
            return scored
        return [
            each for each in scored if self.limits.usage(each.design, each.energy) <= 1
        ] or scored

    def is_new(self, design: Design) -> bool:
        return self.space.identity(design) not in self.seen

    def admits(self, design: Design, *, timed: bool = True) -> bool:
        """Whether `design` is new, within the limits, and small enough for the budget.

        A limit on time or energy takes a timing of 50 ms to check, which `timed=False` leaves out.
        """
        return self.is_new(design) and self.evaluator.usage(design, timed=timed) <= 1

    def can_continue(self, candidate: Candidate) -> bool:
        return (
            not candidate.failure
            and len(candidate.stages) < self.evaluator.levels
            and all(other.id != candidate.id for other in self.running)
            and self.evaluator.has_time_for(candidate)
        )

    def sample(self) -> Design | None:
        """An admitted design at random; None when none is left to be found."""
        if design := self.first_admitted(lambda: self.space.sample(self.rng)):
            return design
        size = self.space.size
        remaining = self.space.sample_many(size, self.rng) if size else [self.closest_to_admitted()]
        return next(filter(self.admits, remaining), None)

    def mutant(self, parent: Candidate) -> Design | None:
        """An admitted design near `parent`; None if a few tries find none."""
        return self.first_admitted(lambda: self.space.mutate(parent.design, self.rng))

    def first_admitted(self, draw: Callable[[], Design]) -> Design | None:
        """None if a few draws give none."""
        return next(filter(self.admits, (draw() for _ in range(_DRAWS))), None)

    def closest_to_admitted(self) -> Design:
        """Under a tight limit, random designs are all too large: then mutate toward smaller."""
        usage = self.evaluator.usage
        smallest = self.space.sample(self.rng)
        for step in range(_STEPS_DOWNHILL):
            design = (
                self.space.mutate(smallest, self.rng) if step % 4 else self.space.sample(self.rng)
            )
            if self.admits(design):
                return design
            if usage(design) <= max(usage(smallest), 1):
                smallest = design
        return smallest

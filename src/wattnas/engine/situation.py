"""All that a strategy may know and ask for when it proposes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from wattnas.engine.evaluator import Evaluator
from wattnas.runs.records import Candidate, Cost
from wattnas.spaces.space import Design, Space

_DRAWS = 60
_STEPS_DOWNHILL = 1500


@dataclass(frozen=True)
class Situation:
    """`rng` follows from the seed and the number of proposals so far.

    A strategy that draws only on it and on `candidates` resumes to the same history.
    """

    candidates: Sequence[Candidate]
    running: Sequence[Candidate]
    rng: Random
    cost: Cost
    space: Space
    evaluator: Evaluator

    @cached_property
    def scored(self) -> list[Candidate]:
        """The candidates that have a result, and have not failed since."""
        return [each for each in self.candidates if each.stages and not each.failure]

    def is_new(self, design: Design) -> bool:
        return design.architecture not in self._seen

    def admits(self, design: Design) -> bool:
        """Whether `design` is new, within the limits, and small enough for the budget."""
        return self.is_new(design) and self.evaluator.usage(design) <= 1

    def can_continue(self, candidate: Candidate) -> bool:
        return (
            not candidate.failure
            and len(candidate.stages) < self.evaluator.levels
            and all(other.id != candidate.id for other in self.running)
            and self.evaluator.has_time_for(candidate)
        )

    def sample(self) -> Design | None:
        """An admitted design at random; None when none is left to be found."""
        design = self.closest_to_admitted()
        return design if self.admits(design) else None

    def mutant(self, parent: Candidate) -> Design | None:
        """An admitted design near `parent`; None if a few tries find none."""
        mutants = (self.space.mutate(parent.design, self.rng) for _ in range(_DRAWS))
        return next(filter(self.admits, mutants), None)

    def closest_to_admitted(self) -> Design:
        """Under a tight limit, random designs are all too large: then mutate toward smaller."""
        usage = self.evaluator.usage
        smallest = None
        for step in range(_DRAWS + _STEPS_DOWNHILL):
            walk = smallest and step >= _DRAWS and step % 4
            design = (
                self.space.mutate(smallest, self.rng)
                if smallest and walk
                else self.space.sample(self.rng)
            )
            if self.admits(design):
                return design
            if not smallest or usage(design) <= max(usage(smallest), 1):
                smallest = design
        assert smallest
        return smallest

    @cached_property
    def _seen(self) -> set[str]:
        return {each.design.architecture for each in (*self.candidates, *self.running)}

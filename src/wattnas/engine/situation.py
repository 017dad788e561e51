"""Everything that a strategy may know and ask for when it proposes."""

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from wattnas.engine.evaluator import Evaluator
from wattnas.runs.records import Candidate, Cost, Limits, cost_of
from wattnas.spaces.joint_space import JointSpace
from wattnas.spaces.space import Design, Space

_DRAWS = 60
_STEPS_DOWNHILL = 1500


@dataclass(frozen=True)
class Situation:
    """The state of a search. `seen` holds the identities of all `candidates` and `running` ones.

    `rng` follows from the seed and the number of proposals so far, so a strategy that uses only
    `rng` and `candidates` resumes to the same history.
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
        """The candidates with a result and no failure; only those within the limits, if any are."""
        scored = [
            each
            for each in self.candidates
            if each.stages and not each.failure
            if cost_of(self.cost, each.design, each.energy) is not None
        ]
        if self.limits == Limits():
            return scored
        within = [each for each in scored if self.limits.usage(each.design, each.energy) <= 1]
        return within or scored

    @property
    def from_scratch(self) -> "Situation":
        """This situation with a space that has no backbones. Every candidate stays in it."""
        return (
            replace(self, space=self.space.from_scratch)
            if isinstance(self.space, JointSpace)
            else self
        )

    def is_new(self, design: Design) -> bool:
        return self.space.identity(design) not in self.seen

    def admits(self, design: Design, *, timed: bool = True) -> bool:
        """Return whether `design` is new, within the limits, and small enough for the budget.

        Checking a limit on time or energy takes a timing of 50 ms, which `timed=False` skips.
        """
        return self.is_new(design) and self.evaluator.usage(design, timed=timed) <= 1

    def can_continue(self, candidate: Candidate) -> bool:
        return (
            not candidate.failure
            and len(candidate.stages) < self.evaluator.rungs
            and all(other.id != candidate.id for other in self.running)
            and self.evaluator.has_time_for(candidate)
        )

    def sample(self) -> Design | None:
        """Return a random admitted design, or None if no more can be found."""
        if design := self.first_admitted(lambda: self.space.sample(self.rng)):
            return design
        size = self.space.size
        remaining = self.space.sample_many(size, self.rng) if size else [self.closest_to_admitted()]
        return next(filter(self.admits, remaining), None)

    def mutant(self, parent: Candidate) -> Design | None:
        """Return an admitted mutation of `parent`, or None if a few tries find none."""
        return self.first_admitted(lambda: self.space.mutate(parent.design, self.rng))

    def first_admitted(self, draw: Callable[[], Design]) -> Design | None:
        """Return the first admitted design that `draw` gives, or None if a few tries find none."""
        return next(filter(self.admits, (draw() for _ in range(_DRAWS))), None)

    def closest_to_admitted(self) -> Design:
        """Mutate toward smaller designs, and return the first admitted one or else the smallest."""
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

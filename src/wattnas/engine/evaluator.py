"""What the search needs of whoever scores candidates: by training, or by looking them up."""

from collections.abc import Callable
from typing import Protocol

from wattnas.runs.records import Candidate
from wattnas.spaces.space import Design

SEED = 0
"""The id of the model that a search starts from, if it is given one."""

Evaluation = tuple[Candidate, bytes | None]
"""A candidate with one more stage or with a failure, and its weights if it has any."""


class Evaluator(Protocol):
    @property
    def slots(self) -> int:
        """How many evaluations can run at once. It changes as workers join and leave."""

    @property
    def levels(self) -> int:
        """How many stages a candidate can go through."""

    def seconds_left(self) -> float:
        """Until exploring has to end."""

    def usage(self, design: Design, *, timed: bool = True) -> float:
        """Above 1, `design` is too large: for the user's limits, or to train within the budget.

        Unless `timed`, limits on time and energy are left out, and any thread may ask.
        """

    def has_time_for(self, candidate: Candidate) -> bool:
        """Whether its next stage would end in time."""

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        """The evaluation of its next stage, to be called on any thread."""

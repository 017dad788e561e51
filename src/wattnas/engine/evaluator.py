"""The interface through which the search scores candidates, by training or by a look-up."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from wattnas.runs.records import Candidate
from wattnas.spaces.space import Design

START_MODEL_ID = 0
"""The id of the model that a search starts from, if it is given one."""

Evaluation = tuple[Candidate, bytes | None]
"""A candidate with one more stage or with a failure, and its weights if it has any."""


class Forecast(NamedTuple):
    """The log error that a cut of a backbone is expected to have after its first stage."""

    design: Design
    log_error: float


class Evaluator(Protocol):
    @property
    def capacity(self) -> int:
        """The number of evaluations that can run at once. It changes as workers come and go."""

    @property
    def rungs(self) -> int:
        """The number of stages that a candidate can go through."""

    @property
    def forecasts(self) -> Sequence[Forecast]:
        """The promising cuts of the space's backbones, for a strategy that `needs_probes`."""

    @property
    def exploring_seconds(self) -> float:
        """The whole budget's time for exploring, summed over the workers."""

    def has_time_to_spare(self, finalists: Sequence[Candidate]) -> bool:
        """Return whether `finalists` could be trained out in less than the time that is left."""

    def seconds_left(self) -> float:
        """Return the time until exploring has to end."""

    def usage(self, design: Design, *, timed: bool = True) -> float:
        """Return the largest share that `design` takes of the user's limits or of the budget's.

        Without `timed`, limits on time and energy are ignored, and any thread may call this.
        """

    def has_time_for(self, candidate: Candidate) -> bool:
        """Return whether the candidate's next stage would end before exploring does."""

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        """Return a function that evaluates the candidate's next stage on any thread."""

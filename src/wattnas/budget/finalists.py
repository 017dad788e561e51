"""Which finalist trains next, and for how long, so that all workers end together on time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from wattnas.budget.plan import BudgetPlan
from wattnas.runs.folder import latest_weights
from wattnas.runs.ledger import Trainee
from wattnas.spaces.space import Design
from wattnas.training.trainer import TrainBudget

_PIECES_IN_A_ROUND = 20
_SHORTEST_PIECE_SECONDS, _LONGEST_PIECE_SECONDS = 2.0, 600.0
_PIECE_IMAGES = 250_000
_LEAST_SECONDS = 0.1
_TRAINING_FOR_THE_FULL_RATE = 1 / 3  # of a full one


@dataclass(frozen=True)
class _Booking:
    until_progress: float
    until_seconds_left: float


class FinalistScheduler:
    """Hands out the open round's training in pieces, and keeps its last `closing_seconds` free."""

    def __init__(self, plan: BudgetPlan, closing_seconds: float) -> None:
        self._plan, self._journal, self._clock = plan, plan.journal, plan.clock
        self._closing_seconds = closing_seconds
        self._booked: dict[int, _Booking] = {}

    @property
    def unfinished(self) -> dict[int, Trainee]:
        trainees = self._clock.round.trainees or ()
        return {t.candidate: t for t in trainees if t.progress < 1 and not t.failure}

    def book(self) -> tuple[Trainee, TrainBudget] | None:
        """Return the next piece of a trainee that has none under way. Its last one ends at 1."""
        waiting = [each for each in self.unfinished.values() if each.candidate not in self._booked]
        if not waiting:
            return None
        if trainee := next(filter(self._needs_no_training, waiting), None):
            budget = TrainBudget(images=0, seconds=_LEAST_SECONDS)
        elif evaluations := self._clock.round.evaluations:
            trainee, budget = waiting[0], self._counted_piece(waiting[0], evaluations)
        else:
            trainee, budget = self._timed_piece(waiting)
        end, candidate = budget.span[1], self._journal.candidates[trainee.candidate]
        if candidate.design.backbone and budget.images:
            budget = replace(budget, peak=self._peak(candidate.design, budget))
        seconds = budget.seconds + (end == 1) * self._plan.seconds_to_test(candidate)
        self._booked[candidate.id] = _Booking(end, self._seconds_left - seconds)
        return trainee, budget

    def release(self, trainee: Trainee) -> None:
        del self._booked[trainee.candidate]

    def _needs_no_training(self, trainee: Trainee) -> bool:
        """A search leaves the model that it started from as it is, unless its weights are gone."""
        candidate = self._journal.candidates[trainee.candidate]
        is_kept = self._clock.round.candidate is None and candidate.came_trained
        return is_kept and bool(self._journal.read(latest_weights(candidate)))

    @property
    def _seconds_left(self) -> float:
        return self._clock.left - self._closing_seconds

    def _peak(self, design: Design, piece: TrainBudget) -> float:
        """Return the share of a cut's rate. At the full rate, a short fine-tuning does harm."""
        images = min(piece.images, piece.seconds * self._plan.speed / (design.training_cost or 1))
        trainings = images / (piece.span[1] - piece.span[0]) / self._plan.full_training_of(design)
        return math.sqrt(min(trainings / _TRAINING_FOR_THE_FULL_RATE, 1))

    def _counted_piece(self, trainee: Trainee, evaluations: int) -> TrainBudget:
        images = self._plan.finishing_images(
            self._journal.candidates[trainee.candidate].design, evaluations
        )
        pieces = math.ceil(images / _PIECE_IMAGES)
        return TrainBudget(images / pieces, span=(trainee.progress, (trainee.pieces + 1) / pieces))

    def _timed_piece(self, waiting: list[Trainee]) -> tuple[Trainee, TrainBudget]:
        """Choose the longest training if it cannot wait, or else the one that ends first."""
        seconds, piece = self._seconds_for_each(), self._clock.length / _PIECES_IN_A_ROUND
        piece = min(max(piece, _SHORTEST_PIECE_SECONDS), _LONGEST_PIECE_SECONDS)
        waiting = sorted(waiting, key=lambda each: seconds[each.candidate])
        urgent = seconds[waiting[-1].candidate] + 2 * piece >= self._seconds_left
        trainee = waiting[-1 if urgent else 0]
        due, done = max(seconds[trainee.candidate], _LEAST_SECONDS), trainee.progress
        if due < 1.5 * piece:
            return trainee, TrainBudget(seconds=due, span=(done, 1.0))
        return trainee, TrainBudget(seconds=piece, span=(done, done + (1 - done) * piece / due))

    def _seconds_for_each(self) -> dict[int, float]:
        """Return the training time still due to each trainee, for equal shares of a full one."""
        left = self._seconds_left
        total = left * self._plan.pool.capacity
        needs, caps = {}, {}
        for number, trainee in self.unfinished.items():
            candidate = self._journal.candidates[number]
            booking = self._booked.get(number, _Booking(trainee.progress, left))
            taken = max(left - booking.until_seconds_left, 0)
            if booking.until_progress < 1:
                taken += self._plan.seconds_to_test(candidate)
                images = self._plan.full_training_of(candidate.design) * (
                    1 - booking.until_progress
                )
                needs[number] = images * (candidate.design.training_cost or 1)
                caps[number] = left - taken
            total -= taken
        return share_out(total, needs, caps)


def share_out(
    total: float, needs: Mapping[int, float], caps: Mapping[int, float]
) -> dict[int, float]:
    """Divide `total` in proportion to `needs`. What a cap holds back goes to the others."""
    shares: dict[int, float] = {}
    waiting = sorted(needs, key=lambda key: caps[key] / needs[key])
    for position, key in enumerate(waiting):
        fair = total * needs[key] / sum(needs[other] for other in waiting[position:])
        shares[key] = max(min(fair, caps[key]), 0.0)
        total -= shares[key]
    return shares

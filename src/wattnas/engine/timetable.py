"""Which finalist trains next, and for how long, so that all workers end together on time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from wattnas.engine.lab import Lab
from wattnas.runs.folder import latest_weights
from wattnas.runs.ledger import Trainee
from wattnas.runs.records import Candidate, cost_of
from wattnas.training.trainer import Allowance

_PIECES_IN_A_ROUND = 20
_PIECE_SECONDS = 2.0, 600.0
_PIECE_IMAGES = 250_000
_LEAST_SECONDS = 0.1
_RUNTIME_MACS_A_SECOND = 5e10


@dataclass(frozen=True)
class _Booking:
    until_progress: float
    until_seconds_left: float


class Timetable:
    """Hands out the open round's training in pieces, and keeps its last `closing_seconds` free."""

    def __init__(self, lab: Lab, closing_seconds: float) -> None:
        self._lab, self._closing_seconds = lab, closing_seconds
        self._booked: dict[int, _Booking] = {}

    @property
    def unfinished(self) -> dict[int, Trainee]:
        trainees = self._lab.clock.round.trainees or ()
        return {t.candidate: t for t in trainees if t.progress < 1 and not t.failure}

    def book(self) -> tuple[Trainee, Allowance] | None:
        """The next piece, of a trainee that has none under way. One that ends at 1 is its last."""
        waiting = [each for each in self.unfinished.values() if each.candidate not in self._booked]
        if not waiting:
            return None
        candidates, is_search = self._lab.journal.candidates, self._lab.clock.round.subject is None
        seeds = [each for each in waiting if is_search and self._is_trained(each.candidate)]
        if seeds:
            trainee, allowance = seeds[0], Allowance(images=0, seconds=_LEAST_SECONDS)
        elif evaluations := self._lab.clock.round.evaluations:
            trainee, allowance = waiting[0], self._counted_piece(waiting[0], evaluations)
        else:
            trainee, allowance = self._timed_piece(waiting)
        end, candidate = allowance.span[1], candidates[trainee.candidate]
        seconds = allowance.seconds + (end == 1) * self._examining_seconds(candidate)
        self._booked[candidate.id] = _Booking(end, self._seconds_left - seconds)
        return trainee, allowance

    def release(self, trainee: Trainee) -> None:
        del self._booked[trainee.candidate]

    def _is_trained(self, number: int) -> bool:
        """A seed model is, unless its weights have gone missing."""
        candidate = self._lab.journal.candidates[number]
        return candidate.came_trained and bool(self._lab.journal.read(latest_weights(candidate)))

    @property
    def _seconds_left(self) -> float:
        return self._lab.clock.left - self._closing_seconds

    def _counted_piece(self, trainee: Trainee, evaluations: int) -> Allowance:
        images = self._lab.pacing.finishing_images(evaluations)
        pieces = math.ceil(images / _PIECE_IMAGES)
        return Allowance(images / pieces, span=(trainee.progress, (trainee.pieces + 1) / pieces))

    def _timed_piece(self, waiting: list[Trainee]) -> tuple[Trainee, Allowance]:
        """The longest job if it cannot wait; or else the shortest, to have one more model safe."""
        seconds = self._seconds_for_each()
        shortest, longest = _PIECE_SECONDS
        piece = min(max(self._lab.clock.length / _PIECES_IN_A_ROUND, shortest), longest)
        waiting = sorted(waiting, key=lambda each: seconds[each.candidate])
        urgent = seconds[waiting[-1].candidate] + 2 * piece >= self._seconds_left
        trainee = waiting[-1 if urgent else 0]
        due, done = max(seconds[trainee.candidate], _LEAST_SECONDS), trainee.progress
        if due < 1.5 * piece:
            return trainee, Allowance(seconds=due, span=(done, 1.0))
        return trainee, Allowance(seconds=piece, span=(done, done + (1 - done) * piece / due))

    def _seconds_for_each(self) -> dict[int, float]:
        """The training time still due to each, such that all see about as many images."""
        left = self._seconds_left
        total = left * self._lab.workers.slots
        needs, caps = {}, {}
        for number, trainee in self.unfinished.items():
            candidate = self._lab.journal.candidates[number]
            booking = self._booked.get(number, _Booking(trainee.progress, left))
            taken = max(left - booking.until_seconds_left, 0)
            if booking.until_progress < 1:
                taken += self._examining_seconds(candidate)
                needs[number] = (candidate.design.effort or 1) * (1 - booking.until_progress)
                caps[number] = left - taken
            total -= taken
        return share_out(total, needs, caps)

    def _examining_seconds(self, candidate: Candidate) -> float:
        data = self._lab.data
        per_image = max(
            cost_of("time", candidate.design, candidate.energy) or 0,
            (candidate.design.macs or 0) / _RUNTIME_MACS_A_SECOND,
        )
        return candidate.design.models * (0.1 + per_image * (len(data.valid) + len(data.test)))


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

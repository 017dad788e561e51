"""Candidates as points to minimise: (log error, log cost)."""

import math
from collections.abc import Sequence
from statistics import median

import moocore
import numpy as np
from numpy.typing import NDArray

from wattnas.fitted import (
    DEEPEST_THAT_GAINS,
    GAIN_LEFT_AFTER_A_RUNG,
    GAIN_LEFT_OF_FINE_TUNING,
    GAIN_OF_DEPTH,
    GAIN_OF_FINE_TUNING,
    GAIN_OF_FINISHING,
    USUAL_DEPTH,
)
from wattnas.runs.records import Candidate, Cost, cost_of
from wattnas.spaces.space import Design

Points = NDArray[np.float64]

_ERROR_FLOOR = 0.002  # This keeps the log error of a perfect score finite.
_MARGIN = 0.1
# A network is useful if its error is at most three times the lowest error, or at most 10%. On
# a long front, that factor is the cube root of the ratio of its costs, up to an error of 1/3.
_USEFUL_FACTOR, _ALWAYS_USEFUL, _USEFUL_AT_MOST = math.log(3), math.log(0.1), math.log(1 / 3)


def log_error(accuracy: float) -> float:
    return math.log(1 - accuracy + _ERROR_FLOOR)


def accuracy_of(error: float) -> float:
    """Return the accuracy whose `log_error` is `error`."""
    return min(max(1 + _ERROR_FLOOR - math.exp(min(error, 1)), 0.0), 1.0)


def log_cost(candidate: Candidate, cost: Cost) -> float:
    """Return the logarithm of a cost that must be known."""
    price = cost_of(cost, candidate.design, candidate.energy)
    assert price
    return math.log(price)


def late_gain(design: Design, rung: int) -> float:
    """Return how much more than usual the log error will fall from `rung` to a full training.

    Deep networks start slowly, so short trainings alone would favour shallow ones. For a backbone
    this is all that fine-tuning has still to give.
    """
    if design.backbone:
        return GAIN_OF_FINE_TUNING * GAIN_LEFT_OF_FINE_TUNING**rung
    if not design.depth:
        return 0.0
    depth = min(design.depth, DEEPEST_THAT_GAINS)
    return GAIN_OF_DEPTH * GAIN_LEFT_AFTER_A_RUNG**rung * math.log(depth / USUAL_DEPTH)


def adjusted_error(candidate: Candidate, rung: int) -> float:
    """Return the log error at `rung`, less its `late_gain`.

    A leave-one-out score has more images than a validation score, and so is the steadier one.
    """
    stage = candidate.stages[rung]
    return log_error(stage.leave_one_out or stage.valid_accuracy) - late_gain(
        candidate.design, rung
    )


def points_at(rung: int, candidates: Sequence[Candidate], cost: Cost) -> Points:
    """Return the points measured at `rung`, which all have reached. -1 means each one's last."""
    errors = [log_error(each.stages[rung].valid_accuracy) for each in candidates]
    return _points(errors, candidates, cost)


def gains_to_come(candidates: Sequence[Candidate]) -> list[float]:
    """Return, for each rung, the change in adjusted error from there to the highest rung so far.

    Each step between rungs is the median change among the candidates that took it.
    """
    steps, rung = [], 1
    while candidates := [each for each in candidates if len(each.stages) > rung]:
        steps.append(
            median(adjusted_error(c, rung) - adjusted_error(c, rung - 1) for c in candidates)
        )
        rung += 1
    return [sum(steps[start:]) for start in range(rung)]


class Projection:
    """Puts both families on one scale: that of the highest rung so far of a network from scratch.

    Each family has its own rungs, and so its own gains from one to the next.
    """

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._from_scratch = gains_to_come([c for c in candidates if not c.design.backbone])
        self._fine_tuned = gains_to_come([c for c in candidates if c.design.backbone])
        top_rung = len(self._from_scratch) - 1
        self._finished = GAIN_OF_FINISHING * GAIN_LEFT_AFTER_A_RUNG**top_rung

    def error(self, candidate: Candidate, rung: int | None = None) -> float:
        """Return the projected log error from the result at `rung`, or else at the last one."""
        rung = len(candidate.stages) - 1 if rung is None else rung
        if candidate.came_trained:
            return log_error(candidate.stages[-1].valid_accuracy) + self._finished
        shift = self.shift(rung, fine_tuned=bool(candidate.design.backbone))
        return adjusted_error(candidate, rung) + shift

    def shift(self, rung: int, *, fine_tuned: bool) -> float:
        """Return what projecting adds to a family's adjusted errors at `rung`."""
        return self._fine_tuned[rung] + self._finished if fine_tuned else self._from_scratch[rung]

    def error_of_a_cut(self, design: Design, first_error: float) -> float:
        """Return the projected log error of a backbone's cut, from that of its first stage."""
        return first_error - late_gain(design, 0) + self.shift(0, fine_tuned=True)


def projected_points(candidates: Sequence[Candidate], cost: Cost) -> Points:
    """Return the points that the candidates would have at the highest rung reached so far."""
    return _points([*map(Projection(candidates).error, candidates)], candidates, cost)


def _points(errors: list[float], candidates: Sequence[Candidate], cost: Cost) -> Points:
    return np.column_stack([errors, [log_cost(each, cost) for each in candidates]])


def reference_for(points: Points) -> Points:
    """Return the reference point of the hypervolume. A network beyond it is of no interest."""
    front = points[moocore.is_nondominated(points)]
    lowest = front[:, 0].min()
    on_a_long_front = min(lowest + np.ptp(front[:, 1]) / 3, _USEFUL_AT_MOST)
    useful = max(lowest + _USEFUL_FACTOR, _ALWAYS_USEFUL, on_a_long_front)
    worst_error = min(front[:, 0].max(), useful)
    corner: Points = np.array([worst_error, points[:, 1].max()]) + _MARGIN
    return corner


def best_first(points: Points, count: int) -> list[int]:
    """Return up to `count` indices, front by front, and spread along each front.

    Each front gives its most accurate point first, then whichever adds the most hypervolume.
    Points that are too inaccurate to be useful come last, however cheap they are.
    """
    if not len(points):
        return []
    ranks, reference = moocore.pareto_rank(points), reference_for(points)
    ranks = ranks + len(points) * (points[:, 0] > reference[0])
    order: list[int] = []
    for rank in np.unique(ranks):
        waiting = sorted(np.flatnonzero(ranks == rank).tolist(), key=lambda at: points[at, 0])
        taken = [waiting.pop(0)]
        while waiting and len(order) + len(taken) < count:
            gains = hypervolume_gains(points[waiting], points[taken], reference)
            taken.append(waiting.pop(int(gains.argmax())))
        order += taken
        if len(order) >= count:
            break
    return order[:count]


def hypervolume_gains(new: Points, known: Points, reference: Points) -> Points:
    """Return what each point of `new` [..., 2] alone would add to the hypervolume of `known`."""
    front = np.minimum(known[moocore.is_nondominated(known)], reference)
    front = front[front[:, 1].argsort()]
    # The undominated region is a staircase: one strip from each cost to the next.
    edges = np.concatenate([[-np.inf], front[:, 1], reference[1:]])
    heights = np.concatenate([reference[:1], front[:, 0]])
    widths = edges[1:] - np.maximum(edges[:-1], new[..., 1:])
    gains: Points = (widths.clip(min=0) * (heights - new[..., :1]).clip(min=0)).sum(-1)
    return gains

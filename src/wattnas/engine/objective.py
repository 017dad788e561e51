"""Candidates as points to minimise: (log error, log cost)."""

import math
from collections.abc import Sequence
from statistics import median

import moocore
import numpy as np
from numpy.typing import NDArray

from wattnas.runs.records import Candidate, Cost, cost_of
from wattnas.spaces.space import Design

Points = NDArray[np.float64]

_ERROR_FLOOR = 0.002  # keeps a perfect score on a small validation set finite
_MARGIN = 0.1
# A network is of use with up to three times the lowest error, and always with 10%.
_USEFUL_FACTOR, _ALWAYS_USEFUL = math.log(3), math.log(0.1)
# From the validation errors of 111 finalists; see "Depth" in docs/benchmarks.md.
_GAIN_OF_DEPTH, _LEFT_AFTER_A_LEVEL = 0.25, 0.7
_USUAL_DEPTH, _DEEPEST_THAT_GAINS = 4, 6


def log_error(accuracy: float) -> float:
    return math.log(1 - accuracy + _ERROR_FLOOR)


def accuracy_of(error: float) -> float:
    """The inverse of `log_error`."""
    return min(max(1 + _ERROR_FLOOR - math.exp(min(error, 1)), 0.0), 1.0)


def log_cost(candidate: Candidate, cost: Cost) -> float:
    return math.log(cost_of(cost, candidate.design, candidate.energy) or 1.0)


def late_gain(design: Design, level: int) -> float:
    """How much more log error than usual it will lose between `level` and a full training.

    Deep networks start slowly, so that short trainings alone would favour shallow ones.
    """
    if not design.depth:
        return 0.0
    depth = min(design.depth, _DEEPEST_THAT_GAINS)
    return _GAIN_OF_DEPTH * _LEFT_AFTER_A_LEVEL**level * math.log(depth / _USUAL_DEPTH)


def fair_error(candidate: Candidate, level: int) -> float:
    """The log error at `level`, less the gain that its depth still holds."""
    return log_error(candidate.stages[level].valid_accuracy) - late_gain(candidate.design, level)


def points_at(level: int, candidates: Sequence[Candidate], cost: Cost) -> Points:
    """As measured at `level`, which all `candidates` have reached; -1 is each one's last."""
    errors = [log_error(each.stages[level].valid_accuracy) for each in candidates]
    return _points(errors, candidates, cost)


def fair_points_at(level: int, candidates: Sequence[Candidate], cost: Cost) -> Points:
    return _points([fair_error(each, level) for each in candidates], candidates, cost)


def gains_to_come(candidates: Sequence[Candidate]) -> list[float]:
    """For each level: the change in fair error from there to the highest that any has reached.

    It sums the median change from each level to the next, among those that went on.
    """
    steps, level = [], 1
    while candidates := [each for each in candidates if len(each.stages) > level]:
        steps.append(median(fair_error(c, level) - fair_error(c, level - 1) for c in candidates))
        level += 1
    return [sum(steps[start:]) for start in range(level)]


def projected_points(candidates: Sequence[Candidate], cost: Cost) -> Points:
    """As if all had trained as long as any has."""
    gains = gains_to_come(candidates)
    errors = [fair_error(c, level := len(c.stages) - 1) + gains[level] for c in candidates]
    return _points(errors, candidates, cost)


def _points(errors: list[float], candidates: Sequence[Candidate], cost: Cost) -> Points:
    return np.column_stack([errors, [log_cost(each, cost) for each in candidates]])


def reference_for(points: Points) -> Points:
    """The corner from which hypervolume is taken: beyond it a network is of no interest."""
    front = points[moocore.is_nondominated(points)]
    useful = max(front[:, 0].min() + _USEFUL_FACTOR, _ALWAYS_USEFUL)
    worst_error = min(front[:, 0].max(), useful)
    corner: Points = np.array([worst_error, points[:, 1].max()]) + _MARGIN
    return corner


def best_first(points: Points, count: int) -> list[int]:
    """Up to `count` indices: front by front, and within a front spread along it.

    Each front gives its most accurate point first, then whichever adds the most hypervolume.
    Points that are too inaccurate to be of use come last, however cheap.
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
    """What each point of `new` [..., 2] alone would add to the hypervolume of `known`."""
    front = np.minimum(known[moocore.is_nondominated(known)], reference)
    front = front[front[:, 1].argsort()]
    # The undominated region is a staircase: one strip from each cost to the next.
    edges = np.concatenate([[-np.inf], front[:, 1], reference[1:]])
    heights = np.concatenate([reference[:1], front[:, 0]])
    widths = edges[1:] - np.maximum(edges[:-1], new[..., 1:])
    gains: Points = (widths.clip(min=0) * (heights - new[..., :1]).clip(min=0)).sum(-1)
    return gains

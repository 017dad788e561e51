"""Monotone maps between targets and the standardised scores that a model learns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from wattnas.predictors.batch import Array

_FAR = 1e3  # standard deviations: where the straight ends of a warp stop
_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class Warp:
    """A piecewise linear map from scores to targets, or to their logarithms if all are positive."""

    scores: Array
    """Of the training targets, in their order."""
    knot_scores: Array
    knot_values: Array
    logarithmic: bool

    @classmethod
    def of(cls, targets: Array, *, by_rank: bool) -> Self:
        """Ranks suit accuracies, with their few collapsed trainings; levels suit costs."""
        logarithmic = bool(targets.min() > 0)
        values = np.log(targets) if logarithmic else targets
        knots, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(knots) == 1:
            return cls(np.zeros(len(targets)), np.zeros(1), knots, logarithmic)

        scores = knots
        if by_rank:
            # Halfway between uniform and normal scores, which ranks better than either.
            shares = (np.cumsum(counts) - counts / 2) / len(targets)
            scores = special.ndtri(shares) + np.sqrt(12) * shares
        scores = (scores - scores[which].mean()) / scores[which].std()
        training_scores = scores[which]

        # One collapsed training is bad luck, not what to expect of every poor architecture.
        lone_lowest = by_rank and len(knots) > 10 and counts[0] == 1
        if lone_lowest and knots[1] - knots[0] > np.ptp(knots[1:]):
            knots, scores = knots[1:], scores[1:]

        # Each end goes on at the slope of the outer quarter, so a new best can be predicted.
        quarter = max(len(knots) // 4, 1)
        low = (knots[quarter] - knots[0]) / (scores[quarter] - scores[0])
        high = (knots[-1] - knots[-1 - quarter]) / (scores[-1] - scores[-1 - quarter])
        return cls(
            training_scores,
            np.r_[scores[0] - _FAR, scores, scores[-1] + _FAR],
            np.r_[knots[0] - _FAR * low, knots, knots[-1] + _FAR * high],
            logarithmic,
        )

    def targets(self, scores: Array) -> Array:
        values = np.interp(scores, self.knot_scores, self.knot_values)
        return np.exp(np.minimum(values, _LARGEST_LOG)) if self.logarithmic else values

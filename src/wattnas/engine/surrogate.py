"""Predicting the error and the cost of new designs from the records so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wattnas.engine.additive_cost import AdditiveCost
from wattnas.engine.objective import Points, adjusted_error, gains_to_come, late_gain, log_cost
from wattnas.predictors import GaussianProcess, Predictor
from wattnas.runs.records import Candidate, Cost, Limits, cost_of
from wattnas.spaces.space import Design

_DRAWS = 21
_SHARES = (np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS
# Steps of 8 through 21 form a Fibonacci lattice: few pairs that cover the square evenly.
_PAIRING = np.arange(_DRAWS) * 8 % _DRAWS


@dataclass(frozen=True)
class Prediction:
    """`draws` [draw, design, 2] are equally likely (log error, log cost) at the top rung so far.

    For each design, `medians` has their medians, and `feasibility` its chance to meet the limits.
    """

    draws: Points
    medians: Points
    feasibility: Points

    def joined(self, other: "Prediction") -> "Prediction":
        draws = np.concatenate([self.draws, other.draws], axis=1)
        medians = np.r_[self.medians, other.medians]
        return Prediction(draws, medians, np.r_[self.feasibility, other.feasibility])


class Surrogate:
    """Learns from every stage of every candidate. A failure counts as the worst result so far."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        cost: Cost,
        limits: Limits,
        new_predictor: Callable[[], Predictor],
    ) -> None:
        scored = [each for each in candidates if each.stages]
        gains = gains_to_come(scored)
        self.total_gain, self._top_rung = gains[0], len(gains) - 1
        # The effect of depth is known, so it is taken out of what the predictor has to learn.
        rows = [
            (c.design, rung, adjusted_error(c, rung) + gains[rung] + late_gain(c.design, 0))
            for c in scored
            for rung in range(len(c.stages))
        ]
        worst = max(error for *_, error in rows)
        rows += [(each.design, 0, worst) for each in candidates if each.failure and not each.stages]
        designs, rungs, errors = zip(*rows, strict=True)
        # The errors are negated, because predictors expect failed trainings at the low end.
        self._error_predictor = new_predictor().fit(
            _texts(designs), -np.array(errors), np.c_[_sizes(designs), rungs]
        )

        self._cost, self._costs, self._usage = cost, None, None
        # A candidate that could not be measured on this target says nothing about costs.
        scored = [c for c in scored if cost_of(cost, c.design, c.energy) is not None]
        scored = [c for c in scored if limits.usage(c.design, c.energy) < np.inf]
        measured = [each.design for each in scored]
        if cost in ("energy", "time") or (cost != "none" and not measured[0].training_cost):
            costs = np.exp([log_cost(each, cost) for each in scored])
            self._costs = _CostPredictor(measured, costs, new_predictor())
        if limits.given():
            usages = np.array([limits.usage(each.design, each.energy) for each in scored])
            self._usage = _CostPredictor(measured, usages, new_predictor())

    def prediction(self, designs: Sequence[Design]) -> Prediction:
        extras = np.c_[_sizes(designs), np.full(len(designs), self._top_rung)]
        late_gains = np.array([late_gain(design, 0) for design in designs])
        errors = -_quantiles(self._error_predictor, designs, extras) - late_gains
        if self._costs:
            costs = np.log(self._costs.quantiles(designs))
        else:
            counted = np.array([cost_of(self._cost, design, None) for design in designs], float)
            costs = np.broadcast_to(np.log(counted), errors.shape)
        feasibility = np.ones(len(designs))
        if self._usage:
            feasibility = (self._usage.quantiles(designs) <= 1).mean(0).clip(min=1e-9)
        medians = np.stack([errors[_DRAWS // 2], costs[_DRAWS // 2]], axis=-1)
        return Prediction(np.stack([errors, costs[_PAIRING]], axis=-1), medians, feasibility)


class _CostPredictor:
    """Predicts a cost as `AdditiveCost` times a learnt correction that ignores outliers."""

    def __init__(self, designs: Sequence[Design], costs: Points, predictor: Predictor) -> None:
        self._sum = AdditiveCost(designs, costs)
        misses = np.log(costs / self._sum(designs))
        usual = 4 * np.median(np.abs(misses))
        if isinstance(predictor, GaussianProcess):
            predictor.warp = "levels"
        corrections = np.exp(misses.clip(-usual, usual))
        self._correction = predictor.fit(_texts(designs), corrections, _sizes(designs))

    def quantiles(self, designs: Sequence[Design]) -> Points:
        corrections = _quantiles(self._correction, designs, _sizes(designs))
        costs: Points = self._sum(designs) * corrections.clip(min=1e-3)
        return costs


def _texts(designs: Sequence[Design]) -> list[str]:
    return [design.architecture for design in designs]


def _sizes(designs: Sequence[Design]) -> Points:
    """Return the log sizes. A table's designs have none before a query, so they get no columns."""
    sizes = [(each.macs, each.parameters, each.training_cost) for each in designs]
    return np.log(np.array(sizes, float)) if designs[0].training_cost else np.empty((len(sizes), 0))


def _quantiles(predictor: Predictor, designs: Sequence[Design], extras: Points) -> Points:
    """Return rising quantiles [draw, design]. They are all equal if there is no uncertainty."""
    if isinstance(predictor, GaussianProcess):
        return predictor.forecast(_texts(designs), extras).quantile(_SHARES).astype(float)
    return np.tile(predictor.predict(_texts(designs), extras).astype(float), (_DRAWS, 1))

"""What the records so far suggest about designs that have not been evaluated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wattnas.engine.additive_cost import AdditiveCost
from wattnas.engine.objective import Points, fair_error, gains_to_come, late_gain, log_cost
from wattnas.predictors import GaussianProcess, Predictor
from wattnas.runs.records import Candidate, Cost, Limits, cost_of
from wattnas.spaces.space import Design

_DRAWS = 21
_SHARES = (np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS
# Steps of 8 through 21 form a Fibonacci lattice: few pairs that cover the square evenly.
_PAIRING = np.arange(_DRAWS) * 8 % _DRAWS


@dataclass(frozen=True)
class Outlook:
    """For each design: equally likely (log error, log cost) at the highest level of training so
    far, [draw, design, 2]; the medians of those; and the chance that it is within the limits.
    """

    draws: Points
    medians: Points
    chances: Points

    def joined(self, other: "Outlook") -> "Outlook":
        draws = np.concatenate([self.draws, other.draws], axis=1)
        return Outlook(
            draws, np.r_[self.medians, other.medians], np.r_[self.chances, other.chances]
        )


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
        self.total_gain, self._top_level = gains[0], len(gains) - 1
        # What depth adds is known, so the predictor is spared learning it.
        rows = [
            (each.design, level, fair_error(each, level) + gains[level] + late_gain(each.design, 0))
            for each in scored
            for level in range(len(each.stages))
        ]
        worst = max(error for *_, error in rows)
        rows += [(each.design, 0, worst) for each in candidates if each.failure and not each.stages]
        designs, levels, errors = zip(*rows, strict=True)
        # Predictors expect the collapsed trainings at the low end, as they are among accuracies.
        self._merit = new_predictor().fit(
            _texts(designs), -np.array(errors), np.c_[_sizes(designs), levels]
        )

        self._cost, self._costs, self._usage = cost, None, None
        paid_for = [each.design for each in scored]
        if cost in ("energy", "time") or (cost != "none" and not paid_for[0].effort):
            costs = np.exp([log_cost(each, cost) for each in scored])
            self._costs = _CostModel(paid_for, costs, new_predictor())
        if limits.given():
            usages = np.array([limits.usage(each.design, each.energy) for each in scored])
            self._usage = _CostModel(paid_for, usages, new_predictor())

    def outlook(self, designs: Sequence[Design]) -> Outlook:
        extras = np.c_[_sizes(designs), np.full(len(designs), self._top_level)]
        late_gains = np.array([late_gain(design, 0) for design in designs])
        errors = -_quantiles(self._merit, designs, extras) - late_gains
        if self._costs:
            costs = np.log(self._costs.quantiles(designs))
        else:
            counted = np.array([cost_of(self._cost, design, None) for design in designs], float)
            costs = np.broadcast_to(np.log(counted), errors.shape)
        chances = np.ones(len(designs))
        if self._usage:
            chances = (self._usage.quantiles(designs) <= 1).mean(0).clip(min=1e-9)
        medians = np.stack([errors[_DRAWS // 2], costs[_DRAWS // 2]], axis=-1)
        return Outlook(np.stack([errors, costs[_PAIRING]], axis=-1), medians, chances)


class _CostModel:
    """The sum over the parts, times a predicted correction from which outliers are kept out."""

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
    """A grammar's designs come with them. A table tells them only after a query: no columns."""
    if not designs[0].effort:
        return np.empty((len(designs), 0))
    sizes: Points = np.log(np.array([(d.macs, d.parameters, d.effort) for d in designs], float))
    return sizes


def _quantiles(predictor: Predictor, designs: Sequence[Design], extras: Points) -> Points:
    """[draw, design], rising. A predictor without an uncertainty gives the same in each draw."""
    if isinstance(predictor, GaussianProcess):
        return predictor.forecast(_texts(designs), extras).quantile(_SHARES).astype(float)
    return np.tile(predictor.predict(_texts(designs), extras).astype(float), (_DRAWS, 1))

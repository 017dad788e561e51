"""What the records so far suggest about designs that have not been evaluated."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wattnas.engine.objective import Points, level_gains, log_cost, log_error
from wattnas.predictors import GaussianProcess, Predictor
from wattnas.runs.records import Candidate, Cost, Limits, cost_of
from wattnas.spaces.space import Design

_DRAWS = 21
_SHARES = (np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS
# Steps of 8 through 21 form a Fibonacci lattice: few pairs that cover the square evenly.
_PAIRING = np.arange(_DRAWS) * 8 % _DRAWS
_WORD = re.compile(r"[^\W\d][\w-]*")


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
        gains = level_gains(scored)
        self.total_gain, self._top_level = sum(gains), len(gains)
        rows = [
            (each.design, level, log_error(stage.valid_accuracy) + sum(gains[level:]))
            for each in scored
            for level, stage in enumerate(each.stages)
        ]
        worst = max(error for *_, error in rows)
        rows += [(each.design, 0, worst) for each in candidates if not each.stages]
        designs, levels, errors = zip(*rows, strict=True)
        # Predictors expect the collapsed trainings at the low end, as they are among accuracies.
        self._merit = new_predictor().fit(
            _texts(designs), -np.array(errors), np.c_[_sizes(designs), levels]
        )

        designs = tuple(each.design for each in scored)
        self._words = sorted({word for text in _texts(designs) for word in _WORD.findall(text)})
        self._cost, self._new_predictor, self._scored = cost, new_predictor, scored
        self._costs: Predictor | None = None
        self._usage = None
        if limits != Limits():
            self._usage = self._fit([limits.usage(each.design, each.energy) for each in scored])

    def outlook(self, designs: Sequence[Design]) -> Outlook:
        texts, hints = _texts(designs), self._cost_hints(designs)
        extras = np.c_[_sizes(designs), np.full(len(designs), self._top_level)]
        errors = -_quantiles(self._merit, texts, extras)
        counted = [cost_of(self._cost, design, None) for design in designs]
        if None in counted:
            if self._costs is None:
                self._costs = self._fit(np.exp([log_cost(c, self._cost) for c in self._scored]))
            costs = np.log(_quantiles(self._costs, texts, hints).clip(min=1e-30))
        else:
            costs = np.broadcast_to(np.log(np.array(counted, float)), errors.shape)
        chances = np.ones(len(designs))
        if self._usage:
            chances = (_quantiles(self._usage, texts, hints) <= 1).mean(0).clip(min=1e-3)
        medians = np.stack([errors[_DRAWS // 2], costs[_DRAWS // 2]], axis=-1)
        return Outlook(np.stack([errors, costs[_PAIRING]], axis=-1), medians, chances)

    def _fit(self, costs: Sequence[float] | Points) -> Predictor:
        designs = [each.design for each in self._scored]
        predictor = self._new_predictor()
        if isinstance(predictor, GaussianProcess):
            predictor.warp = "levels"
        return predictor.fit(_texts(designs), costs, self._cost_hints(designs))

    def _cost_hints(self, designs: Sequence[Design]) -> Points:
        """Sizes where they are known. Else the operations as spelled: a branch that leads nowhere
        is no part of the graph, yet a runtime may compute it.
        """
        if designs[0].effort:
            return _sizes(designs)
        spelled = map(_WORD.findall, _texts(designs))
        return np.array([[words.count(word) for word in self._words] for words in spelled], float)


def _texts(designs: Sequence[Design]) -> list[str]:
    return [design.architecture for design in designs]


def _sizes(designs: Sequence[Design]) -> Points:
    """A grammar's designs come with them. A table tells them only after a query: no columns."""
    if not designs[0].effort:
        return np.empty((len(designs), 0))
    sizes: Points = np.log(np.array([(d.macs, d.parameters, d.effort) for d in designs], float))
    return sizes


def _quantiles(predictor: Predictor, texts: list[str], extras: Points) -> Points:
    """[draw, design], rising. A predictor without an uncertainty gives the same in each draw."""
    if isinstance(predictor, GaussianProcess):
        return predictor.forecast(texts, extras).quantile(_SHARES).astype(float)
    return np.tile(predictor.predict(texts, extras).astype(float), (_DRAWS, 1))

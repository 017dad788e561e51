"""Choosing the cut of a backbone to try next, from forecasts of its error and its cost."""

import math
from statistics import median

import numpy as np

from wattnas.engine.objective import (
    Projection,
    accuracy_of,
    best_first,
    log_cost,
    projected_points,
)
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal
from wattnas.fitted import LATENCY_OF_A_LAYER, LATENCY_OF_AN_ACTIVATION
from wattnas.runs.records import cost_of
from wattnas.spaces.space import Design

_HANDICAP = 0.04  # in log error and log cost; a forecast has to beat a result by this much


def promising_cut(situation: Situation, places: int) -> Proposal | None:
    """Return an untried cut that is forecast to take one of the best `places` of the front."""
    evaluator, known = situation.evaluator, projected_points(situation.scored, situation.cost)
    projection, underway = Projection(situation.scored), {c.design for c in situation.running}
    price = _CostForecast(situation)
    while forecasts := [
        each
        for each in evaluator.forecasts
        if each.design in underway or situation.admits(each.design, timed=False)
    ]:
        points = np.array(
            [(projection.error_of_a_cut(*each), price(each.design)) for each in forecasts]
        )
        points += _HANDICAP * np.array([[each.design not in underway] for each in forecasts])
        ranked = best_first(np.r_[points, known], places)
        untried = (
            at for at in ranked if at < len(forecasts) and forecasts[at].design not in underway
        )
        if (best := next(untried, None)) is None:
            return None
        design, first_error = forecasts[best]
        if situation.admits(design):  # Otherwise its timing is now known, and rules it out.
            notes = {"predicted_accuracy": accuracy_of(first_error)}
            if situation.cost != "none":
                notes["predicted_cost"] = math.exp(price(design))
            return Proposal(design, notes=notes)
    return None


class _CostForecast:
    """Scales a count of a network's work by what the most similar candidates have cost."""

    def __init__(self, situation: Situation) -> None:
        self._cost, self._offsets = situation.cost, dict[str | None, float]()
        for name in {each.design.backbone for each in situation.scored}:
            own = [each for each in situation.scored if each.design.backbone == name]
            self._offsets[name] = median(log_cost(c, self._cost) - _log_work(c.design) for c in own)
        of_cuts = [offset for name, offset in self._offsets.items() if name]
        self._usual = median(of_cuts or self._offsets.values() or [0.0])

    def __call__(self, design: Design) -> float:
        """Return the log cost."""
        if counted := cost_of(self._cost, design, None):
            return math.log(counted)
        return _log_work(design) + self._offsets.get(design.backbone, self._usual)


def _log_work(design: Design) -> float:
    work = LATENCY_OF_AN_ACTIVATION * (design.activations or 0) + LATENCY_OF_A_LAYER * (
        design.depth or 1
    )
    return math.log((design.macs or 0) + work)

"""How `guided` searches a space with backbones: which family is next, and which cut."""

import math
from collections.abc import Callable
from statistics import median

import numpy as np

from wattnas.engine import families
from wattnas.engine.objective import Projection, accuracy_of, best_first, log_cost, projected_points
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, initial_design, promotion_within
from wattnas.fitted import LATENCY_OF_A_LAYER, LATENCY_OF_AN_ACTIVATION
from wattnas.runs.records import Candidate, cost_of
from wattnas.spaces.space import Design

_Choice = Proposal | Candidate | None

_FIRST_FROM_SCRATCH = 4  # These show what a backbone has to beat.
_MOST_FOR_CUTS, _LEAST_FROM_SCRATCH = 0.25, 0.1  # of the time for exploring
_WIDER = 4  # With time to spare, so many times the finalists' places are open to cuts.
_HANDICAP = 0.04  # in log error and log cost; a forecast has to beat a result by this much


def of_either_family(
    situation: Situation, strategy: Strategy, from_scratch: Callable[[], _Choice]
) -> _Choice:
    """Try the cuts that are forecast to be finalists, and explore each family as it yields.

    Once neither has a claim, exploring ends early, and the finalists get the time.
    """
    evaluator = situation.evaluator
    places = families.places_on_the_front(situation, strategy.settings.finalists)
    on_cuts, on_others = np.divide(families.seconds_spent(situation), evaluator.exploring_seconds)
    begun = sum(not each.design.backbone for each in (*situation.candidates, *situation.running))
    choice: _Choice = None
    if begun < _FIRST_FROM_SCRATCH and on_others < _LEAST_FROM_SCRATCH:
        choice = initial_design(situation)
    if not choice and on_cuts < _MOST_FOR_CUTS:
        choice = _promising_cut(situation, places)
    if choice:
        return choice

    share = families.share_of_backbones(situation)
    has_spare_time = evaluator.has_time_to_spare(strategy.finalists(situation, places))
    if has_spare_time and families.share_spent_on_backbones(situation) < share:
        choice = promotion_within(situation, fine_tuned=True)
        choice = choice or _promising_cut(situation, _WIDER * places)
    if not choice and (has_spare_time or on_others < max(1 - share, _LEAST_FROM_SCRATCH)):
        choice = (families.pilot(situation) if share else None) or from_scratch()
    return choice


def _promising_cut(situation: Situation, places: int) -> Proposal | None:
    """Return an untried cut that is forecast to take one of the best `places` of the front."""
    known = projected_points(situation.scored, situation.cost)
    error, price = Projection(situation.scored).error_of_a_cut, _CostForecast(situation)
    underway = {each.design for each in situation.running}
    while forecasts := [
        each
        for each in situation.evaluator.forecasts
        if each.design in underway or situation.admits(each.design, timed=False)
    ]:
        is_new = np.array([each.design not in underway for each in forecasts])
        points = np.array([(error(*each), price(each.design)) for each in forecasts])
        ranked = best_first(np.r_[points + _HANDICAP * is_new[:, None], known], places)
        if not (new := [forecasts[at] for at in ranked if at < len(forecasts) and is_new[at]]):
            return None
        design, first_error = new[0]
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
    work = (design.macs or 0) + LATENCY_OF_AN_ACTIVATION * (design.activations or 0)
    return math.log(work + LATENCY_OF_A_LAYER * (design.depth or 1))

"""Propose many, train few: predictors choose among mutants of the front."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from wattnas.engine.objective import (
    Points,
    accuracy_of,
    best_first,
    hypervolume_gains,
    late_gain,
    reference_for,
)
from wattnas.engine.settings import Settings
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import (
    STARTERS,
    Proposal,
    Strategy,
    at_random,
    check_predictor,
    starter,
)
from wattnas.engine.strategies.halving import promotion
from wattnas.runs.records import Candidate

if TYPE_CHECKING:
    from wattnas.engine.surrogate import Outlook, Surrogate

_PARENTS = 8
# How many designs are drawn, and how many mutants of each parent: a table's cost far less to make.
_DRAWS_FROM_A_GRAMMAR, _DRAWS_FROM_A_TABLE = (48, 24), (1500, 400)
_CLIMBERS = 5
_MOST_LESSONS = 400
_LONGEST_LAG = 8  # results; with more slots than that, predictions would only grow stale


@dataclass(frozen=True)
class _Shortlist:
    proposals: list[Proposal]
    outlook: "Outlook"
    total_gain: float


class Guided(Strategy):
    """Trains the proposal with the largest expected gain in hypervolume.

    Predicting takes a moment, so it is done for a shortlist that serves several proposals, and in
    the background. A shortlist follows from the first N candidates alone, so a resume repeats it.
    """

    name = "guided"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        check_predictor(settings)
        self._thinker = ThreadPoolExecutor(1)
        self._shortlists: dict[int, Future[_Shortlist | None]] = {}

    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        return (
            starter(situation)
            or promotion(situation)
            or self._best_bet(situation)
            or at_random(situation)
        )

    def _best_bet(self, situation: Situation) -> Proposal | None:
        if not situation.scored or not (shortlist := self._shortlist(situation)):
            return None
        outlook = shortlist.outlook
        underway = {each.design.architecture for each in situation.running}
        believed = [each.design.architecture in underway for each in shortlist.proposals]
        gains = _expected_gains(
            outlook, np.r_[self.prospects(situation), outlook.medians[believed]]
        )
        # A large network takes the time of several small ones, though it also teaches more.
        gains /= np.sqrt([each.design.effort or 1 for each in shortlist.proposals])
        for at in map(int, (-gains).argsort(kind="stable")):
            if situation.admits((proposal := shortlist.proposals[at]).design):
                return replace(proposal, notes=_notes(shortlist, at, situation))
        return None

    def _shortlist(self, situation: Situation) -> _Shortlist | None:
        """Start on the newest, and use the one that has had a round of trainings to get ready."""
        evaluator, count = situation.evaluator, len(situation.candidates)
        # A look-up leaves no time to think.
        lag = min(evaluator.slots, _LONGEST_LAG) if evaluator.levels > 1 else 0
        ready, newest = (_checkpoint(count - behind, 2 * lag) for behind in (lag, 0))
        self._shortlists = {
            size: self._shortlists.get(size)
            or self._thinker.submit(self._think, _as_of(size, situation, self.settings.seed))
            for size in dict.fromkeys((ready, newest))
        }
        return self._shortlists[ready].result()

    def _think(self, situation: Situation) -> _Shortlist | None:
        from wattnas.engine.surrogate import Surrogate
        from wattnas.predictors import make_predictor

        if sum(bool(each.stages) for each in situation.candidates) < 2:
            return None
        known = self.prospects(situation)
        ranked = [situation.scored[at] for at in best_first(known, _MOST_LESSONS // 2)]
        lessons = {
            each.id: each for each in (*ranked, *situation.candidates[-_MOST_LESSONS // 2 :])
        }
        new_predictor = partial(make_predictor, self.settings.predictor, seed=self.settings.seed)
        surrogate = Surrogate([*lessons.values()], situation.cost, situation.limits, new_predictor)

        fresh, brood = _DRAWS_FROM_A_TABLE if situation.space.size else _DRAWS_FROM_A_GRAMMAR
        drawn = [Proposal(each) for each in situation.space.sample_many(fresh, situation.rng)]
        parents = [Proposal(replace(c.design, mutations=()), c) for c in ranked[:_PARENTS]]
        first = _assess([*drawn, *_mutants(parents, brood, situation)], situation, surrogate)
        if not first:
            return None
        climbers = (-_expected_gains(first.outlook, known)).argsort(kind="stable")[:_CLIMBERS]
        further = _mutants([first.proposals[at] for at in climbers], brood, situation)
        second = _assess(further, situation, surrogate)
        if not second:
            return first
        return replace(
            first,
            proposals=first.proposals + second.proposals,
            outlook=first.outlook.joined(second.outlook),
        )


def _checkpoint(count: int, stride: int) -> int:
    """The last number of candidates, up to `count`, at which a shortlist is made."""
    size = STARTERS // 2
    while (following := size + max(stride, size // 25, 1)) <= count:
        size = following
    return min(size, max(count, 0))


def _as_of(size: int, situation: Situation, seed: int) -> Situation:
    """The situation just after candidate number `size` got its first result."""
    candidates = [
        replace(
            each,
            stages=each.stages[:1] + tuple(s for s in each.stages[1:] if s.after < size),
            failure=None if each.stages else each.failure,
        )
        for each in situation.candidates[:size]
    ]
    return replace(situation, candidates=candidates, running=(), rng=Random(f"{seed}/{size}"))


def _mutants(parents: Sequence[Proposal], brood: int, situation: Situation) -> list[Proposal]:
    """Each keeps the evaluated ancestor of its parent, and all the mutations since."""
    return [
        Proposal(replace(child, mutations=parent.design.mutations + child.mutations), parent.parent)
        for parent in parents
        for child in dict.fromkeys(
            situation.space.mutate(parent.design, situation.rng) for _ in range(brood)
        )
    ]


def _assess(
    proposals: Sequence[Proposal], situation: Situation, surrogate: "Surrogate"
) -> _Shortlist | None:
    """Repeats and oversized designs are dropped for free, and the rest predicted."""
    seen = {each.design.architecture for each in situation.candidates}
    distinct = {
        each.design.architecture: each
        for each in proposals
        if each.design.architecture not in seen
        and situation.evaluator.usage(each.design, timed=False) <= 1
    }
    if not distinct:
        return None
    outlook = surrogate.outlook([each.design for each in distinct.values()])
    return _Shortlist([*distinct.values()], outlook, surrogate.total_gain)


def _expected_gains(outlook: "Outlook", known: Points) -> Points:
    """Among designs that are expected to add nothing, the more accurate comes first."""
    reference = reference_for(known)
    reference[1] += math.log(2)  # room for a dearer network than any so far
    expected = hypervolume_gains(outlook.draws, known, reference).mean(0)
    tie_break = 1e-9 * np.exp(-outlook.draws[..., 0].min(0).clip(min=-10))
    gains: Points = (expected + tie_break) * outlook.chances
    return gains


def _notes(shortlist: _Shortlist, at: int, situation: Situation) -> dict[str, float]:
    """The prediction for the first stage, with an interval of about 90%."""
    still_to_come = shortlist.total_gain - late_gain(shortlist.proposals[at].design, 0)
    errors = shortlist.outlook.draws[:, at, 0] - still_to_come
    high, median, low = map(accuracy_of, np.quantile(errors, [0.025, 0.5, 0.975]))
    notes = {"predicted_accuracy": median, "predicted_low": low, "predicted_high": high}
    if situation.cost != "none":
        notes["predicted_cost"] = math.exp(shortlist.outlook.medians[at, 1])
    return notes

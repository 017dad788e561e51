"""The default strategy: predictors choose which of many mutants of the front are trained."""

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
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import (
    INITIAL_DESIGNS,
    Proposal,
    Strategy,
    at_random,
    check_predictor,
    initial_design,
    promotion_within,
)
from wattnas.engine.strategies.cuts import of_either_family
from wattnas.runs.records import Candidate
from wattnas.settings.model import Settings

if TYPE_CHECKING:
    from wattnas.engine.surrogate import Prediction, Surrogate

_PARENTS = 8
# The numbers of random designs and of mutants of each parent. A table's designs are cheap to make.
_DRAWS_FROM_A_GRAMMAR, _DRAWS_FROM_A_TABLE = (48, 24), (1500, 400)
_MUTATED_AGAIN = 5
_MOST_EXAMPLES = 400
_LONGEST_LAG = 8  # in results; a longer lag would make the predictions stale


@dataclass(frozen=True)
class _Shortlist:
    proposals: list[Proposal]
    prediction: "Prediction"
    total_gain: float


class Guided(Strategy):
    """Trains the proposal with the largest expected gain in hypervolume.

    Predicting takes a moment, so it is done for a shortlist that serves several proposals, and in
    the background. A shortlist follows from the first N candidates alone, so a resume repeats it.
    """

    name = "guided"
    needs_probes = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        check_predictor(settings)
        self._executor = ThreadPoolExecutor(1)
        self._shortlists: dict[int, Future[_Shortlist | None]] = {}

    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        if not situation.evaluator.forecasts:
            return self._from_scratch(situation)
        return of_either_family(situation, self, partial(self._from_scratch, situation))

    def _from_scratch(self, situation: Situation) -> Proposal | Candidate | None:
        situation = situation.from_scratch
        return (
            initial_design(situation)
            or promotion_within(situation, fine_tuned=False)
            or self._best_predicted(situation)
            or at_random(situation)
        )

    def _best_predicted(self, situation: Situation) -> Proposal | None:
        if not situation.scored or not (shortlist := self._shortlist(situation)):
            return None
        prediction = shortlist.prediction
        underway = {each.design.architecture for each in situation.running}
        is_running = [each.design.architecture in underway for each in shortlist.proposals]
        gains = _expected_gains(
            prediction, np.r_[self.projections(situation), prediction.medians[is_running]]
        )
        # A large network takes the time of several small ones, though the predictor learns more.
        gains /= np.sqrt([each.design.training_cost or 1 for each in shortlist.proposals])
        for at in map(int, (-gains).argsort(kind="stable")):
            if situation.admits((proposal := shortlist.proposals[at]).design):
                return replace(proposal, notes=_notes(shortlist, at, situation))
        return None

    def _shortlist(self, situation: Situation) -> _Shortlist | None:
        """Start the newest shortlist, and return an earlier one that has had time to finish."""
        evaluator, count = situation.evaluator, len(situation.candidates)
        # A look-up ends at once, so there is no training during which to predict.
        lag = min(evaluator.capacity, _LONGEST_LAG) if evaluator.rungs > 1 else 0
        ready, newest = (_checkpoint(count - behind, 2 * lag) for behind in (lag, 0))
        self._shortlists = {
            size: self._shortlists.get(size)
            or self._executor.submit(
                self._make_shortlist, _as_of(size, situation, self.settings.seed)
            )
            for size in dict.fromkeys((ready, newest))
        }
        return self._shortlists[ready].result()

    def _make_shortlist(self, situation: Situation) -> _Shortlist | None:
        from wattnas.engine.surrogate import Surrogate
        from wattnas.predictors import make_predictor

        own = [each for each in situation.candidates if _is_of_the_grammar(each)]
        if sum(bool(each.stages) for each in own) < 2:
            return None
        known = self.projections(situation)
        ranked = [situation.scored[at] for at in best_first(known, _MOST_EXAMPLES // 2)]
        ranked = [each for each in ranked if _is_of_the_grammar(each)]
        recent = own[-_MOST_EXAMPLES // 2 :]
        examples = list({each.id: each for each in (*ranked, *recent)}.values())
        new_predictor = partial(make_predictor, self.settings.predictor, seed=self.settings.seed)
        surrogate = Surrogate(examples, situation.cost, situation.limits, new_predictor)

        samples, children = _DRAWS_FROM_A_TABLE if situation.space.size else _DRAWS_FROM_A_GRAMMAR
        drawn = [Proposal(each) for each in situation.space.sample_many(samples, situation.rng)]
        parents = [Proposal(replace(c.design, mutations=()), c) for c in ranked[:_PARENTS]]
        first = _predicted([*drawn, *_mutants(parents, children, situation)], situation, surrogate)
        if not first:
            return None
        best = (-_expected_gains(first.prediction, known)).argsort(kind="stable")[:_MUTATED_AGAIN]
        further = _mutants([first.proposals[at] for at in best], children, situation)
        second = _predicted(further, situation, surrogate)
        if not second:
            return first
        prediction = first.prediction.joined(second.prediction)
        return _Shortlist(first.proposals + second.proposals, prediction, first.total_gain)


def _is_of_the_grammar(candidate: Candidate) -> bool:
    """Return whether a candidate can be mutated, and is an example for the surrogate."""
    return bool(candidate.design.genotype) and not candidate.design.backbone


def _checkpoint(count: int, stride: int) -> int:
    """Return the last number of candidates, up to `count`, at which a shortlist is made."""
    size = INITIAL_DESIGNS // 2
    while (following := size + max(stride, size // 25, 1)) <= count:
        size = following
    return min(size, max(count, 0))


def _as_of(size: int, situation: Situation, seed: int) -> Situation:
    """Return the situation as it was just after candidate number `size` got its first result."""
    candidates = [
        replace(
            each,
            stages=each.stages[:1] + tuple(s for s in each.stages[1:] if s.after < size),
            failure=None if each.stages else each.failure,
        )
        for each in situation.candidates[:size]
    ]
    return replace(situation, candidates=candidates, running=(), rng=Random(f"{seed}/{size}"))


def _mutants(parents: Sequence[Proposal], children: int, situation: Situation) -> list[Proposal]:
    """Return mutants that each record their evaluated ancestor, and all mutations since then."""
    return [
        Proposal(replace(child, mutations=parent.design.mutations + child.mutations), parent.parent)
        for parent in parents
        for child in dict.fromkeys(
            situation.space.mutate(parent.design, situation.rng) for _ in range(children)
        )
    ]


def _predicted(
    proposals: Sequence[Proposal], situation: Situation, surrogate: "Surrogate"
) -> _Shortlist | None:
    """Drop known and oversized designs, and return the others with their predictions."""
    seen = {each.design.architecture for each in situation.candidates}
    distinct = {
        each.design.architecture: each
        for each in proposals
        if each.design.architecture not in seen
        and situation.evaluator.usage(each.design, timed=False) <= 1
    }
    if not distinct:
        return None
    prediction = surrogate.prediction([each.design for each in distinct.values()])
    return _Shortlist([*distinct.values()], prediction, surrogate.total_gain)


def _expected_gains(prediction: "Prediction", known: Points) -> Points:
    """Return each design's expected gain in hypervolume. Accuracy breaks ties."""
    reference = reference_for(known)
    reference[1] += math.log(2)  # This leaves room for a costlier network than any so far.
    expected = hypervolume_gains(prediction.draws, known, reference).mean(0)
    tie_break = 1e-9 * np.exp(-prediction.draws[..., 0].min(0).clip(min=-10))
    gains: Points = (expected + tie_break) * prediction.feasibility
    return gains


def _notes(shortlist: _Shortlist, at: int, situation: Situation) -> dict[str, float]:
    """Return the prediction for the first stage, with an interval of about 90%."""
    still_to_come = shortlist.total_gain - late_gain(shortlist.proposals[at].design, 0)
    errors = shortlist.prediction.draws[:, at, 0] - still_to_come
    high, median, low = map(accuracy_of, np.quantile(errors, [0.025, 0.5, 0.975]))
    notes = {"predicted_accuracy": median, "predicted_low": low, "predicted_high": high}
    if situation.cost != "none":
        notes["predicted_cost"] = math.exp(shortlist.prediction.medians[at, 1])
    return notes

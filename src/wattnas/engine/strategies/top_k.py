"""The method of Smida's thesis, a baseline: train N at random, predict the rest, train the best."""

from collections import deque
from random import Random

from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, check_predictor
from wattnas.settings.model import Settings

_THESIS_N, _THESIS_K = 172, 100
_POOL_OF_A_GRAMMAR = 2000
_LEAST_ROWS = 2


class TopK(Strategy):
    name = "top-k"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        check_predictor(settings)
        in_proportion = (settings.evaluations or 10**6) * _THESIS_N // (_THESIS_N + _THESIS_K)
        self._first = settings.train_first or max(min(in_proportion, _THESIS_N), _LEAST_ROWS)
        self._ranking: deque[Proposal] | None = None

    def propose(self, situation: Situation) -> Proposal | None:
        if sum(bool(each.stages) for each in situation.candidates) < self._first:
            return at_random(situation)
        if self._ranking is None:
            self._ranking = self._rank(situation)
        while self._ranking and not situation.admits(self._ranking[0].design):
            self._ranking.popleft()
        return self._ranking[0] if self._ranking else at_random(situation)

    def _rank(self, situation: Situation) -> deque[Proposal]:
        from wattnas.predictors import make_predictor

        known = [each for each in situation.candidates if each.stages][: self._first]
        predictor = make_predictor(self.settings.predictor, seed=self.settings.seed).fit(
            [each.design.architecture for each in known],
            [each.stages[0].valid_accuracy for each in known],
        )
        space = situation.space
        pool = space.sample_many(space.size or _POOL_OF_A_GRAMMAR, Random(self.settings.seed))
        predicted = predictor.predict([design.architecture for design in pool])
        return deque(
            Proposal(pool[at], notes={"predicted_accuracy": float(predicted[at].clip(0, 1))})
            for at in (-predicted).argsort(kind="stable")
        )

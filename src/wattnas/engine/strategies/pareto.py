"""Evolution from the front."""

from wattnas.engine.objective import best_first
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, starter
from wattnas.engine.strategies.halving import promotion
from wattnas.runs.records import Candidate

_PARENTS = 8
_SHARE_OF_NEWCOMERS = 0.1


class Pareto(Strategy):
    """Mutates the networks that span the front, and trains the best on by successive halving."""

    name = "pareto"

    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        return (
            starter(situation)
            or promotion(situation)
            or self._child(situation)
            or at_random(situation)
        )

    def _child(self, situation: Situation) -> Proposal | None:
        if situation.rng.random() < _SHARE_OF_NEWCOMERS:
            return None
        parents = best_first(self.prospects(situation), _PARENTS)
        situation.rng.shuffle(parents)
        for parent in (situation.scored[index] for index in parents):
            if design := situation.mutant(parent):
                return Proposal(design, parent)
        return None

"""Evolution whose parents are the candidates on the Pareto front."""

from wattnas.engine.objective import best_first
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, initial_design, promotion
from wattnas.runs.records import Candidate

_PARENTS = 8
_SHARE_OF_RANDOM_DESIGNS = 0.1


class Pareto(Strategy):
    """Mutates the networks that span the front, and promotes the best by successive halving."""

    name = "pareto"

    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        return (
            initial_design(situation)
            or promotion(situation)
            or self._child(situation)
            or at_random(situation)
        )

    def _child(self, situation: Situation) -> Proposal | None:
        if situation.rng.random() < _SHARE_OF_RANDOM_DESIGNS:
            return None
        parents = best_first(self.projections(situation), _PARENTS)
        situation.rng.shuffle(parents)
        for parent in (situation.scored[index] for index in parents):
            if design := situation.mutant(parent):
                return Proposal(design, parent)
        return None

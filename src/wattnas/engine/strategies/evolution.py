"""Regularised evolution (Real et al. 2019), a baseline."""

import moocore

from wattnas.engine.objective import points_at
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, initial_design


class RegularisedEvolution(Strategy):
    """Mutates the winner of a tournament among the youngest: a random undominated candidate."""

    name = "evolution"

    def propose(self, situation: Situation) -> Proposal | None:
        population = situation.scored[-self.settings.population :]
        if len(population) < self.settings.population:
            return initial_design(situation) or at_random(situation)
        rivals = situation.rng.sample(population, min(self.settings.tournament, len(population)))
        unbeaten = moocore.is_nondominated(points_at(0, rivals, situation.cost)).nonzero()[0]
        parent = rivals[situation.rng.choice(unbeaten.tolist())]
        design = situation.mutant(parent)
        return Proposal(design, parent) if design else at_random(situation)

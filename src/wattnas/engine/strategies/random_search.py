"""Random search, the baseline that every other strategy has to beat."""

from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, initial_design


class RandomSearch(Strategy):
    name = "random"

    def propose(self, situation: Situation) -> Proposal | None:
        return initial_design(situation) or at_random(situation)

"""The control that every other strategy has to beat."""

from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy, at_random, starter


class RandomSearch(Strategy):
    name = "random"

    def propose(self, situation: Situation) -> Proposal | None:
        return starter(situation) or at_random(situation)

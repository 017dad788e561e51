"""Successive halving, asynchronous: at each level, only the promising train on."""

from wattnas.engine.objective import best_first, fair_points_at
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import STARTERS
from wattnas.runs.records import Candidate

_ONE_IN = 5
_MOST_PLACES = 24


def promotion(situation: Situation) -> Candidate | None:
    """A candidate that is among the best of those that trained as much, and has not gone on yet."""
    if len(situation.candidates) < STARTERS:
        return None
    for level in reversed(range(situation.evaluator.levels - 1)):
        peers = [candidate for candidate in situation.scored if len(candidate.stages) > level]
        places = min(len(peers) // _ONE_IN, _MOST_PLACES)
        for index in best_first(fair_points_at(level, peers, situation.cost), places):
            if len(peers[index].stages) == level + 1 and situation.can_continue(peers[index]):
                return peers[index]
    return None

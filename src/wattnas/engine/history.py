"""A run's candidates as a strategy may know them."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from wattnas.runs.records import Candidate
from wattnas.spaces.space import Space


class History:
    """Tallied as results come, so that a proposal need not go through all before it.

    `candidates` are without what finishing found. `seen` has the identity of each design that was
    begun, and `results` counts stages and failures.
    """

    def __init__(self, space: Space, candidates: Iterable[Candidate]) -> None:
        self._space = space
        self.candidates: list[Candidate] = []
        self.seen: set[Hashable] = set()
        self.results = 0
        for candidate in candidates:
            self.put(candidate)

    def begin(self, candidate: Candidate) -> None:
        self.seen.add(self._space.identity(candidate.design))

    def put(self, candidate: Candidate) -> None:
        """Add or replace."""
        self.begin(candidate)
        place = slice(candidate.id, candidate.id + 1)
        self.results += _results(candidate) - sum(map(_results, self.candidates[place]))
        self.candidates[place] = [replace(candidate, final=None) if candidate.final else candidate]


def _results(candidate: Candidate) -> int:
    return len(candidate.stages) + bool(candidate.failure)

"""The architectures of a table as a space. It knows none of their results."""

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from wattnas.architecture.graph import Graph, canonical, parse_graph
from wattnas.spaces.likeness import Likeness
from wattnas.spaces.space import Design, Space

_NEIGHBOURS = 500


class TableSpace(Space):
    """A table need not hold every edit of its graphs, so a mutation is a step to a similar row."""

    origin = None

    def __init__(self, architectures: Sequence[str]) -> None:
        self._architectures = architectures
        self._nearest: dict[int, NDArray[np.intp]] = {}

    @property
    def size(self) -> int:
        return len(self._architectures)

    def sample(self, rng: Random) -> Design:
        return self._design(rng.randrange(self.size))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self._design(row) for row in rng.sample(range(self.size), min(count, self.size))]

    def mutate(self, parent: Design, rng: Random) -> Design:
        if (row := row_of(parent)) not in self._nearest:
            distances = self._likeness.distances_from(row)
            nearest = np.argpartition(distances, min(_NEIGHBOURS, self.size - 1))
            nearest = np.sort(nearest[: _NEIGHBOURS + 1])
            self._nearest[row] = nearest[distances[nearest].argsort(kind="stable")]
        # Ranks are drawn on a log scale: most steps are short, but many draws reach far.
        ranked = self._nearest[row]
        rank = int(len(ranked) ** rng.random()) % len(ranked)
        return self._design(int(ranked[rank]), mutations=("neighbour",))

    def identity(self, design: Design) -> Hashable:
        return _identity(design.architecture)

    def _design(self, row: int, mutations: tuple[str, ...] = ()) -> Design:
        return Design(self._architectures[row], genotype=str(row), mutations=mutations)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self._architectures)


def row_of(design: Design) -> int:
    """The position in its table of a design from a `TableSpace`."""
    assert design.genotype
    return int(design.genotype)


@lru_cache(maxsize=2**16)
def _identity(architecture: str) -> Graph:
    return canonical(parse_graph(architecture))

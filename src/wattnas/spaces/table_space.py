"""The architectures of a table as a space. It knows none of their results."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from wattnas.architecture.graph import Edges, Graph, canonical, parse_graph
from wattnas.spaces.space import Design

_NEIGHBOURS = 500


class TableSpace:
    """A table need not hold every edit of its graphs, so a mutation is a step to a similar row."""

    def __init__(self, architectures: Sequence[str]) -> None:
        self._architectures = architectures
        self._nearest: dict[int, NDArray[np.intp]] = {}
        self.size = len(architectures)

    def sample(self, rng: Random) -> Design:
        return self._design(rng.randrange(self.size))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self._design(row) for row in rng.sample(range(self.size), min(count, self.size))]

    def mutate(self, parent: Design, rng: Random) -> Design:
        if (row := row_of(parent)) not in self._nearest:
            traits, squares = self._traits
            own = traits.by_row[[row]]
            distances = squares - 2 * (traits.by_column[:, own.indices] @ own.data)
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
    def _traits(self) -> tuple["_Counts", np.ndarray]:
        counts = _Counts(self._architectures)
        return counts, counts.by_row.power(2).sum(axis=1)


def row_of(design: Design) -> int:
    """The position in its table of a design from a `TableSpace`."""
    assert design.genotype
    return int(design.genotype)


@lru_cache(maxsize=2**16)
def _identity(architecture: str) -> Graph:
    return canonical(parse_graph(architecture))


class _Counts:
    """[architecture, trait]: how often each graph has each trait."""

    def __init__(self, architectures: Sequence[str]) -> None:
        column_of: dict[Hashable, int] = defaultdict(count().__next__)
        columns, starts = array("i"), array("i", [0])
        for text in architectures:
            columns.extend(map(column_of.__getitem__, _traits_of(parse_graph(text))))
            starts.append(len(columns))
        self.by_row = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))
        self.by_row.sum_duplicates()
        self.by_column = self.by_row.tocsc()


def _traits_of(graph: Graph) -> Iterator[Hashable]:
    """Local facts that do not depend on numbering, of which an edit changes only a few."""
    operations = graph.operations
    yield from operations
    yield from zip(operations, _degrees(graph.edges, len(operations)), strict=True)
    yield from [(operations[source], operations[target]) for source, target in graph.edges]
    for operation, options in zip(operations, graph.options, strict=False):
        yield from [(operation, option) for option in options]


@lru_cache(maxsize=2**15)
def _degrees(edges: Edges, size: int) -> list[tuple[int, int]]:
    sources, targets = [source for source, _ in edges], [target for _, target in edges]
    return [(targets.count(vertex), sources.count(vertex)) for vertex in range(size)]

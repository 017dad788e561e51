"""Many graphs as dense arrays, so that one NumPy call works on all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wattnas.architecture.graph import Graph, packed
from wattnas.fitted import ADJACENCY_CELLS_PER_BATCH

Array = NDArray[np.floating]

_MAX_OPERATIONS = 48


def common_operations(graphs: Sequence[Graph]) -> tuple[str, ...]:
    """The most frequent operations between input and output, most frequent first."""
    counts = Counter(name for graph in graphs for name in graph.operations[1:-1])
    return tuple(sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_OPERATIONS])


def batch_slices(graphs: Sequence[Graph]) -> Iterator[slice]:
    """Cut `graphs` into runs that make batches of bounded size."""
    largest = max((len(graph.operations) for graph in graphs), default=1)
    step = max(ADJACENCY_CELLS_PER_BATCH // largest**2, 16)
    return (slice(start, start + step) for start in range(0, len(graphs), step))


@dataclass(frozen=True)
class GraphBatch:
    """Graphs padded to one size, with the input first and the output last.

    The graph is the last axis: recursions over a few vertices then run on long rows.
    """

    adjacency: Array
    """[source, target, graph]: the number of edges."""
    kinds: Array
    """[vertex, kind, graph]: 1 for the vertex's operation, and in the last row for any at all."""

    @classmethod
    def of(cls, graphs: Sequence[Graph], operations: Sequence[str]) -> Self:
        names, edges = [graph.operations for graph in graphs], [graph.edges for graph in graphs]
        sizes = np.fromiter(map(len, names), np.intp)
        size, count = sizes.max(), len(graphs)

        owner = np.repeat(np.arange(count), np.fromiter(map(len, edges), np.intp))
        ends = np.frombuffer(packed(edges), np.int16).astype(np.intp)
        sources, targets = ends[::2], ends[1::2]
        targets = np.where(targets == sizes[owner] - 1, size - 1, targets)
        cells = np.bincount((sources * size + targets) * count + owner, minlength=size**2 * count)

        position = {name: kind for kind, name in enumerate(operations)}
        codes = map(position.get, chain.from_iterable(names), repeat(len(operations)))
        vertices = np.arange(size)
        labels = np.zeros((count, size), np.intp)
        labels[vertices < sizes[:, None]] = np.fromiter(codes, np.intp)
        kinds = np.ones((size, len(operations) + 1, count), np.float32)
        kinds[:, :-1] = labels.T[:, None] == np.arange(len(operations))[:, None]
        kinds *= ((vertices[:, None] > 0) & (vertices[:, None] < sizes - 1))[:, None]
        return cls(cells.reshape(size, size, count).astype(np.float32), kinds)


@dataclass(frozen=True)
class Standardiser:
    """The mean and spread of training columns, to apply unchanged to all later rows."""

    mean: Array
    spread: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(values.mean(0), np.where(np.ptp(values, 0) > 0, values.std(0), 1))

    def scaled(self, values: Array) -> Array:
        return (values - self.mean) / self.spread

    def restored(self, scaled: Array) -> Array:
        values: Array = scaled.astype(float) * self.spread + self.mean
        return values

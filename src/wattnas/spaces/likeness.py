"""How alike graphs are, by their traits: local facts of which an edit changes only a few.

The traits are each vertex's operation, alone and with its degrees or one of its options, and the
operations at the ends of each edge. None depends on the numbering.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, count

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from wattnas.architecture.graph import MAX_EDGES, packed, parse_graph

Integers = NDArray[np.integer]

_ROWS_PER_BLOCK = 2**16
_COMMON_SHARE = 1 / 32  # Adding a whole column of bytes is about that much quicker than scattering.


class Likeness:
    """The count of each trait in each architecture, kept so that one row compares with all fast."""

    def __init__(self, architectures: Sequence[str]) -> None:
        self._architectures = architectures
        self._numbers: dict[Hashable, int] = defaultdict(count().__next__)
        self._blocks = [
            _Block(self._counts(architectures[start : start + _ROWS_PER_BLOCK]))
            for start in range(0, len(architectures), _ROWS_PER_BLOCK)
        ]

    def distances_from(self, row: int) -> NDArray[np.float32]:
        """Squared distances between counts, less a constant."""
        counts = self._counts([self._architectures[row]]).tocsr()
        own = dict(zip(counts.indices.tolist(), counts.data.tolist(), strict=True))
        return np.concatenate([block.distances_from(own) for block in self._blocks])

    def _counts(self, architectures: Sequence[str]) -> sparse.csc_array:
        """[architecture, trait]"""
        rows, traits = map(np.concatenate, zip(*self._traits(architectures), strict=True))
        shape = len(architectures), len(self._numbers)
        return sparse.csc_array((np.ones(len(rows), np.int32), (rows, traits)), shape)

    def _traits(self, architectures: Sequence[str]) -> Iterator[tuple[Integers, Integers]]:
        """For each kind of trait: the rows that have one, and its number."""
        number = self._numbers.__getitem__
        names, wirings, options = [], [], []
        for graph in map(parse_graph, architectures):  # Holding them would keep the collector busy.
            names.append(graph.operations)
            wirings.append(graph.edges)
            options.append(graph.options)
        sizes, rows = np.fromiter(map(len, names), int), np.arange(len(names), dtype=np.int32)
        operations = np.fromiter(map(number, chain.from_iterable(names)), int)
        vertex_rows, edge_rows = rows.repeat(sizes), rows.repeat([*map(len, wirings)])
        ends = np.frombuffer(packed(wirings), np.int16).reshape(-1, 2)
        sources, targets = ends.T + (sizes.cumsum() - sizes)[edge_rows]
        fan_in, fan_out = (
            np.bincount(end, minlength=len(operations)) for end in (targets, sources)
        )

        def numbered(kind: str, keys: Integers) -> Integers:
            which, distinct = pd.factorize(keys)
            return np.array([number((kind, key)) for key in distinct.tolist()], np.int32)[which]

        span = MAX_EDGES + 1
        yield vertex_rows, operations.astype(np.int32)
        yield vertex_rows, numbered("degrees", (operations * span + fan_in) * span + fan_out)
        yield edge_rows, numbered("edge", operations[sources] << 32 | operations[targets])
        for row in np.flatnonzero([*map(len, options)]):
            vertices = zip(names[row], options[row], strict=True)
            own = [number((name, option)) for name, pairs in vertices for option in pairs]
            yield np.full(len(own), row, np.int32), np.array(own, np.int32)


class _Block:
    """The counts of a run of rows: a whole column for a common trait, and the entries of others."""

    def __init__(self, counts: sparse.csc_array) -> None:
        squares = counts.power(2).sum(axis=1)
        self._squares, self._largest_square = squares.astype(np.float32), int(squares.max())
        counts = counts.astype(np.min_scalar_type(counts.max()))
        is_common = np.diff(counts.indptr) > _COMMON_SHARE * counts.shape[0]
        columns = counts[:, is_common].T.toarray(order="C")
        self._common = dict(zip(np.flatnonzero(is_common).tolist(), columns, strict=True))
        counts.data[is_common.repeat(np.diff(counts.indptr))] = 0
        counts.eliminate_zeros()
        self._rare = counts.copy()

    def distances_from(self, own: Mapping[int, int]) -> NDArray[np.float32]:
        # Narrow numbers add fastest, and no product of two rows exceeds the larger square.
        largest = max(self._largest_square, sum(times**2 for times in own.values()))
        products = np.zeros(len(self._squares), np.min_scalar_type(largest))
        rare = self._rare
        for trait, times in own.items():
            factor = products.dtype.type(times)
            if trait in self._common:
                products += self._common[trait] * factor
            elif trait < rare.shape[1]:
                entries = slice(*rare.indptr[trait : trait + 2])
                products[rare.indices[entries]] += rare.data[entries] * factor
        distances: NDArray[np.float32] = self._squares - 2 * products.astype(np.float32)
        return distances

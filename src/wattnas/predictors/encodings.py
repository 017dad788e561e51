"""The encodings of Smida's thesis: an adjacency matrix and one-hot operations, padded to a size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from wattnas.architecture import nasbench101
from wattnas.architecture.graph import INPUT, OUTPUT, Graph, canonical
from wattnas.errors import UserError
from wattnas.predictors.batch import Array, common_operations

_MAX_FLAT_VERTICES = 64
_MAX_ENTRIES = 2**27  # of whole adjacency matrices: half a gigabyte, of which a model holds a few


@dataclass(frozen=True)
class Encoding:
    """For NAS-Bench-101, 7 vertices and 5 operations; for other spaces, what training has shown."""

    size: int
    operations: tuple[str, ...]

    @classmethod
    def learn(cls, graphs: Sequence[Graph]) -> Self:
        if all(map(nasbench101.is_valid, graphs)):
            return cls(nasbench101.MAX_VERTICES, tuple(nasbench101.LABELS))
        size = min(max(len(graph.operations) for graph in graphs), _MAX_FLAT_VERTICES)
        return cls(size, (OUTPUT, INPUT, *common_operations(graphs)))

    def graph(self, graphs: Sequence[Graph]) -> tuple[Array, Array]:
        """[graph, source, target] and [graph, vertex, operation], as large as the largest graph.

        Padding is zero, and so is the row of an unknown operation.
        """
        size = max(self.size, *(len(graph.operations) for graph in graphs))
        if len(graphs) * size**2 > _MAX_ENTRIES:
            raise UserError(
                f"{len(graphs):,} graphs of up to {size} vertices are too much for this model. "
                "Lower --train-size, or use --model gp."
            )
        return self._cut_to(size, graphs)

    def standard(self, graphs: Sequence[Graph]) -> Array:
        """Both arrays in canonical order, cut to `size` and flattened: 84 for NAS-Bench-101."""
        parts = self._cut_to(self.size, [canonical(graph) for graph in graphs])
        return np.hstack([part.reshape(len(graphs), -1) for part in parts])

    def _cut_to(self, size: int, graphs: Sequence[Graph]) -> tuple[Array, Array]:
        column = {name: place for place, name in enumerate(self.operations)}
        adjacency = np.zeros((len(graphs), size, size), np.float32)
        one_hot = np.zeros((len(graphs), size, len(column)), np.float32)
        for row, graph in enumerate(graphs):
            for source, target in graph.edges:
                if target < size:
                    adjacency[row, source, target] += 1
            for vertex, name in enumerate(graph.operations[:size]):
                if name in column:
                    one_hot[row, vertex, column[name]] = 1
        return adjacency, one_hot


def floored(targets: Array) -> Array:
    """Raise low targets to Tukey's far fence, so that no failed training dominates the loss."""
    low, high = np.quantile(targets, [0.25, 0.75])
    return np.maximum(targets, low - 3 * (high - low)) if high > low else targets


def extension(graphs: Sequence[Graph]) -> Array:
    """The two further features of the extended encoding: parameters and 3x3 convolutions."""
    try:
        counts = [nasbench101.parameter_count(canonical(graph)) for graph in graphs]
    except UserError as error:
        raise UserError(
            "encoding=extended counts the parameters of NAS-Bench-101 cells, and these are not. "
            "Use encoding=standard."
        ) from error
    return np.column_stack([counts, [graph.operations.count("conv3x3") for graph in graphs]])

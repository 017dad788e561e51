"""The default predictor's view of an architecture: one standardised vector, whatever its space."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from wattnas.architecture.graph import Graph
from wattnas.predictors.batch import Array, GraphBatch, batch_slices, common_operations
from wattnas.predictors.options import OptionFeatures
from wattnas.predictors.structure import NOT_BY_KIND, structure_features


class Features:
    """Learns from training graphs which operations, options and features vary; sees no labels.

    An operation that it has not met counts only as "any operation".
    """

    def __init__(self, graphs: Sequence[Graph], extras: Array) -> None:
        self._operations = common_operations(graphs)
        self._options = OptionFeatures.learn(graphs)
        raw = np.concatenate([self._raw(graphs[s], extras[s]) for s in batch_slices(graphs)], 1)
        self._mean = raw.mean(1, keepdims=True, dtype=float).astype(np.float32)
        self._spread = raw.std(1, keepdims=True, dtype=float).astype(np.float32)

        varying = np.flatnonzero(self._spread > 1e-5 * np.abs(raw).max(1, keepdims=True))
        self._kept = varying
        # In plain chains many features coincide, and their copies would drown the others.
        scaled = self._standardised(raw)
        repeats = np.triu(np.abs(scaled @ scaled.T) > 0.9999 * len(graphs), 1).any(0)
        self._kept = varying[~repeats]

        self.training: Array = self._standardised(raw).T
        """[graph, feature] of the training graphs."""
        self.groups = self._groups(graphs[:1], extras[:1])[self._kept]
        """[feature, 3]: each one's family, the operation or option it is about, and its source."""
        sources = self.groups[:, 2]
        self.shares: Array = 1 / (sources[:, None] == sources).sum(1) / max(len(set(sources)), 1)
        """A prior weight per feature, which gives structure, options and extras an equal say."""

    def __call__(self, graphs: Sequence[Graph], extras: Array) -> Array:
        """[graph, feature]"""
        parts = [self._raw(graphs[s], extras[s]) for s in batch_slices(graphs)]
        return self._standardised(np.concatenate(parts, 1)).T

    def _standardised(self, raw: Array) -> Array:
        kept = self._kept
        scaled: Array = (raw[kept] - self._mean[kept]) / self._spread[kept]
        return scaled

    def _raw(self, graphs: Sequence[Graph], extras: Array) -> Array:
        families = self._families(graphs, extras).values()
        return np.concatenate([rows for source in families for _, rows in source], dtype=np.float32)

    def _families(
        self, graphs: Sequence[Graph], extras: Array
    ) -> dict[str, Iterable[tuple[str, Array]]]:
        return {
            "extras": [("extras", extras.T)],
            "structure": structure_features(GraphBatch.of(graphs, self._operations)),
            "options": self._options(graphs),
        }

    def _groups(self, graphs: Sequence[Graph], extras: Array) -> NDArray[np.str_]:
        return np.array(
            [
                (family, f"{family if family in NOT_BY_KIND else source} {row}", source)
                for source, families in self._families(graphs, extras).items()
                for family, rows in families
                for row in range(len(rows))
            ]
        )

"""Features of the options on a graph's vertices: widths, strides, activations, learning rates."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from wattnas.architecture.graph import Graph
from wattnas.predictors.batch import Array

_MAX_CHANNELS = 64


@dataclass(frozen=True)
class OptionFeatures:
    """Each numeric option is a channel, and so is each value of a text option (`act=relu`)."""

    units: Mapping[str, float]
    """For each channel, the smallest magnitude seen. Above it, values count by their logarithm."""

    @classmethod
    def learn(cls, graphs: Sequence[Graph]) -> Self:
        seen = [_channel(*pair) for graph in graphs for pairs in graph.options for pair in pairs]
        counts = Counter(name for name, value in seen if value)
        names = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_CHANNELS]
        units = dict.fromkeys(names, math.inf)
        for name, value in set(seen):
            if value and name in units:
                units[name] = min(units[name], abs(value))
        return cls(units)

    def __call__(self, graphs: Sequence[Graph]) -> Iterator[tuple[str, Array]]:
        """Families of features by name, each [channel, graph]."""
        if not self.units:
            return
        values, depths = self._arrays(graphs)
        present = values != 0
        logs = np.arcsinh(values)
        yield "option total", np.arcsinh(values.sum(0))
        yield "option product", logs.sum(0)
        yield "option mean", logs.sum(0) / np.maximum(present.sum(0), 1)
        yield "option maximum", logs.max(0)
        # Where matters: an early stride saves work in every later layer.
        heights = depths.max(0) - depths
        for end, distance in (("early", depths), ("late", heights)):
            for decay in (0.3, 0.7):
                yield f"option {end} {decay}", (logs * decay ** distance[:, None]).sum(0)

    def _arrays(self, graphs: Sequence[Graph]) -> tuple[Array, Array]:
        """Values in their units, [vertex, channel, graph], and depths, [vertex, graph]."""
        rows = {name: row for row, name in enumerate(self.units)}
        size = max(len(graph.operations) for graph in graphs)
        values, depths = np.zeros((size, len(rows), len(graphs))), np.zeros((size, len(graphs)))
        for column, graph in enumerate(graphs):
            depths[: len(graph.operations), column] = graph.depths()
            for vertex, pairs in enumerate(graph.options):
                for pair in pairs:
                    name, value = _channel(*pair)
                    if name in rows:
                        values[vertex, rows[name], column] = value / self.units[name]
        return values, depths


@lru_cache(maxsize=2**14)
def _channel(key: str, text: str) -> tuple[str, float]:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    return (key, value) if value == 0 or 1e-30 < abs(value) < 1e30 else (f"{key}={text}", 1.0)

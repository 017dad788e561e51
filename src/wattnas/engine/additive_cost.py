"""A measured cost as a sum over a network's parts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from wattnas.architecture.graph import parse_graph
from wattnas.engine.objective import Points
from wattnas.spaces.space import Design

_TOLERANCE = 0.05  # Readings that are further off than this share count for less.


class AdditiveCost:
    """A price for each operation, and for each unit of size where designs state theirs.

    Timings have outliers that mislead a Gaussian process, so the prices come from a robust fit.
    """

    def __init__(self, designs: Sequence[Design], costs: ArrayLike) -> None:
        graphs = (parse_graph(design.architecture) for design in designs)
        self._operations = sorted({name for graph in graphs for name in graph.operations})
        self._least = np.min(costs) / 2
        shares = self._parts(designs) / np.asarray(costs)[:, None]
        scale = shares.max(0)
        weights = np.ones(len(shares))
        for _ in range(10):
            self._prices = nnls(shares / scale * weights[:, None], weights)[0] / scale
            weights = 1 / np.hypot(np.log(shares @ self._prices + 1e-9), _TOLERANCE)

    def __call__(self, designs: Sequence[Design]) -> Points:
        costs: Points = (self._parts(designs) @ self._prices).clip(min=self._least)
        return costs

    def _parts(self, designs: Sequence[Design]) -> Points:
        return np.array(
            [
                [
                    *map(parse_graph(design.architecture).operations.count, self._operations),
                    *((design.macs, design.parameters, design.effort) if design.effort else ()),
                ]
                for design in designs
            ],
            float,
        )

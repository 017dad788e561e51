"""A model of a measured cost as a sum over a network's operations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from wattnas.architecture.graph import parse_graph
from wattnas.engine.objective import Points
from wattnas.spaces.space import Design

_TOLERANCE = 0.05  # A reading that misses the fit by more than this share gets less weight.


class AdditiveCost:
    """Fits a cost to each operation, and to each unit of size if the designs state their sizes.

    Timings have outliers that mislead a Gaussian process, so this fit is a robust one.
    """

    def __init__(self, designs: Sequence[Design], costs: ArrayLike) -> None:
        graphs = (parse_graph(design.architecture) for design in designs)
        self._operations = sorted({name for graph in graphs for name in graph.operations})
        self._least = np.min(costs) / 2
        shares = self._matrix(designs) / np.asarray(costs)[:, None]
        scale = shares.max(0)
        weights = np.ones(len(shares))
        for _ in range(10):
            self._coefficients = nnls(shares / scale * weights[:, None], weights)[0] / scale
            weights = 1 / np.hypot(np.log(shares @ self._coefficients + 1e-9), _TOLERANCE)

    def __call__(self, designs: Sequence[Design]) -> Points:
        costs: Points = (self._matrix(designs) @ self._coefficients).clip(min=self._least)
        return costs

    def _features(self, design: Design) -> list[float | None]:
        counts = map(parse_graph(design.architecture).operations.count, self._operations)
        sizes = design.macs, design.parameters, design.training_cost
        return [*counts, *(sizes if design.training_cost else ())]

    def _matrix(self, designs: Sequence[Design]) -> Points:
        return np.array([self._features(design) for design in designs], float)

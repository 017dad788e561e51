"""The default predictor: a Gaussian process on features of the graph, with an uncertainty."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import linalg, special

from wattnas.architecture.graph import Graph
from wattnas.predictors.base import Examples, Predictor, one_thread
from wattnas.predictors.batch import Array
from wattnas.predictors.features import Features
from wattnas.predictors.kernel import Kernel, Posterior, learn_kernel
from wattnas.predictors.metrics import Scores
from wattnas.predictors.warp import Warp

if TYPE_CHECKING:
    from optuna import Trial

    from wattnas.predictors.neural.committee import Committee

_ROWS_TO_CHOOSE_WARP = 256
_ROWS_FOR_NETWORKS, _LARGEST_FOR_NETWORKS = 1000, 64
_LINEAR_WEIGHT, _NOISE = 0.05, 0.05  # before any data, as shares of the scores' variance
_PRIOR_ROWS = 20  # how many left-out errors it takes to weigh as much as the model's own view


@dataclass(frozen=True)
class Forecast:
    """Predictive distributions: normal in the model's scores, and so skewed in target units."""

    scores: Array
    deviations: Array
    warp: Warp

    @property
    def median(self) -> Array:
        """What `predict` returns."""
        return self.warp.targets(self.scores)

    @property
    def std(self) -> Array:
        """Half the width of the central 68%: a standard deviation that ignores the far tails."""
        low, high = self.interval(0.6827)
        return (high - low) / 2

    def quantile(self, share: ArrayLike) -> Array:
        """Shares of shape [K, 1] give [K, architecture], for expectations and sampling."""
        return self.warp.targets(self.scores + special.ndtri(share) * self.deviations)

    def interval(self, coverage: float = 0.9) -> tuple[Array, Array]:
        """The range in which a new measurement falls with probability `coverage`."""
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianProcess(Predictor):
    """Works on any graph and target. Renumbering a graph does not change its prediction."""

    name = "gp"

    warp: Literal["auto", "ranks", "levels"] = "auto"
    """What is modelled; `auto` takes whichever ranks left-out training rows better."""
    roughness: Annotated[float, Field(gt=0, le=100)] = 0.7
    """The prior's inverse squared length scale, summed over the features."""
    selectivity: Annotated[float, Field(ge=0, le=1.5)] = 1.0
    """The prior's spread of the logarithms of the features' weights."""
    steps: PositiveInt = 15
    """Evaluations of the likelihood in learning the kernel."""
    networks: NonNegativeInt = 4
    """How many small neural networks share the vote, on ranks and from 1,000 rows on."""

    def learn(self, examples: Examples) -> None:
        x, targets = self._encode(examples)
        few = slice(_ROWS_TO_CHOOSE_WARP)
        by_rank, kernel = self._choose_warp(x[few], targets[few])
        if len(targets) > _ROWS_TO_CHOOSE_WARP:
            kernel = self._learn_kernel(x, Warp.of(targets, by_rank=by_rank).scores)
        self._assemble(examples, x, targets, kernel, by_rank)
        if self._committee:
            scores = Warp.of(examples.targets, by_rank=by_rank).scores
            self._committee.fit(examples.graphs, self._features.training, scores)

    def estimate(self, graphs: Sequence[Graph], extras: Array) -> Array:
        return self._warp.targets(self._scores(graphs, self._features(graphs, extras)))

    def forecast(self, architectures: Iterable[str], extras: ArrayLike | None = None) -> Forecast:
        """Predictions with their uncertainty, calibrated on left-out training rows."""
        scores: list[Array] = [np.empty(0)]
        deviations: list[Array] = [np.empty(0)]
        with one_thread():
            for graphs, known in self._chunks(architectures, extras):
                x = self._features(graphs, known)
                scores.append(self._scores(graphs, x))
                deviations.append(self._posterior.deviation(x))
            spread = np.concatenate(deviations) * self._calibration()
        return Forecast(np.concatenate(scores), spread, self._warp)

    def state(self) -> dict[str, Array]:
        own = {"kernel": self._kernel.logs, "by_rank": np.array([self._by_rank], float)}
        return own | (self._committee.weights() if self._committee else {})

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> None:
        weights = dict(state)
        kernel, by_rank = Kernel(weights.pop("kernel")), bool(weights.pop("by_rank")[0])
        self._assemble(examples, *self._encode(examples), kernel, by_rank)
        if self._committee:
            self._committee.load(weights)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "warp": trial.suggest_categorical("warp", ["ranks", "levels"]),
            "roughness": trial.suggest_float("roughness", 0.05, 10, log=True),
            "selectivity": trial.suggest_float("selectivity", 0.2, 1.5),
        }

    def _encode(self, examples: Examples) -> tuple[Array, Array]:
        """Features and targets, shuffled: any run of rows must be a fair sample of the table."""
        self._features = Features(examples.graphs, examples.extras)
        order = np.random.default_rng(self.seed).permutation(len(examples.targets))
        return self._features.training[order].astype(float), examples.targets[order]

    def _choose_warp(self, x: Array, targets: Array) -> tuple[bool, Kernel]:
        kernels, taus = {}, {}
        for by_rank in (False, True) if self.warp == "auto" else (self.warp == "ranks",):
            scores = Warp.of(targets, by_rank=by_rank).scores
            kernels[by_rank] = self._learn_kernel(x, scores)
            errors, _ = Posterior(kernels[by_rank], x, scores).left_out()
            taus[by_rank] = Scores.of(scores - errors, scores).kendall_tau
        best = max(taus, key=taus.__getitem__)
        return best, kernels[best]

    def _learn_kernel(self, x: Array, scores: Array) -> Kernel:
        """Features of one family, or about one operation, tend to matter together."""
        shares = self._features.shares
        start = np.log(np.r_[self.roughness * shares, _LINEAR_WEIGHT * shares, 1, _NOISE])
        groups = [labels[:, None] == np.unique(labels) for labels in self._features.groups.T]
        by_feature = self.selectivity * np.hstack([np.eye(len(shares)), 0.7 * np.hstack(groups)])
        directions = linalg.block_diag(np.vstack([by_feature, by_feature]), np.eye(2))
        return learn_kernel(x, scores, Kernel(start), directions, self.steps)

    def _assemble(
        self, examples: Examples, x: Array, targets: Array, kernel: Kernel, by_rank: bool
    ) -> None:
        self._kernel, self._by_rank = kernel, by_rank
        self._warp = Warp.of(targets, by_rank=by_rank)
        self._posterior = Posterior(kernel, x, self._warp.scores)
        self._committee: Committee | None = None
        small = all(len(graph.operations) <= _LARGEST_FOR_NETWORKS for graph in examples.graphs)
        if self.networks and by_rank and small and len(x) >= _ROWS_FOR_NETWORKS:
            from wattnas.predictors.neural import committee

            self._committee = committee.Committee(
                examples.graphs, x.shape[1], self.networks, self.seed
            )

    def _scores(self, graphs: Sequence[Graph], x: Array) -> Array:
        scores = self._posterior.mean(x)
        return (scores + self._committee.predict(graphs, x)) / 2 if self._committee else scores

    def _calibration(self) -> float:
        """The factor on deviations with which 90% intervals cover 90% of the left-out rows."""
        errors, deviations = self._posterior.left_out()
        observed = np.quantile(np.abs(errors) / deviations, 0.9) / special.ndtri(0.95)
        rows = len(errors)
        # The kernel was fitted to the left-out rows too, so with few rows the errors are too small.
        correction = 1 + 1.8 / rows**0.5
        return float((rows * observed + _PRIOR_ROWS) / (rows + _PRIOR_ROWS) * correction)

"""Gaussian process regression on vectors: a kernel, how it is learned, and the posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from wattnas.predictors.batch import Array

_NOISE_FLOOR = 1e-4
_ROWS_PER_BLOCK, _MAX_BLOCKS = 512, 10
_ROWS_PER_EXPERT = 6000  # a matrix of 288 MB
_ENTRIES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Kernel:
    """Matern 3/2 plus linear plus a constant, the first two with a weight per feature."""

    logs: Array
    """Logarithms of the Matern weights, the linear weights, the amplitude and the noise."""

    @property
    def matern_scales(self) -> Array:
        return np.exp(np.split(self.logs[:-2], 2)[0] / 2)

    @property
    def linear_scales(self) -> Array:
        return np.exp(np.split(self.logs[:-2], 2)[1] / 2)

    @property
    def amplitude(self) -> float:
        return float(np.exp(self.logs[-2]))

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1])) + _NOISE_FLOOR

    def __call__(self, left: Array, right: Array) -> Array:
        covariance = _matern(_distances(left * self.matern_scales, right * self.matern_scales))
        covariance *= self.amplitude
        covariance += (left * self.linear_scales**2) @ right.T
        covariance += 1
        return covariance

    def gram(self, x: Array) -> Array:
        """The covariance of the noisy observations at `x`."""
        gram = self(x, x)
        gram[np.diag_indices(len(x))] += self.noise
        return gram


def learn_kernel(x: Array, y: Array, start: Kernel, directions: Array, steps: int) -> Kernel:
    """The most probable kernel, if its logs are `start`'s plus `directions` times white noise.

    Many rows are taken as independent blocks, which keeps the cost linear in their number.
    """
    rows = np.arange(min(len(y), _ROWS_PER_BLOCK * _MAX_BLOCKS))
    blocks = np.array_split(rows, -(-len(rows) // _ROWS_PER_BLOCK))

    def objective(white: Array) -> tuple[float, Array]:
        kernel = Kernel(start.logs + directions @ white)
        terms = [negative_log_likelihood(kernel, x[block], y[block]) for block in blocks]
        losses, gradients = zip(*terms, strict=True)
        return float(sum(losses) + white @ white / 2), directions.T @ sum(gradients) + white

    white = np.zeros(directions.shape[1])
    bounds = optimize.Bounds(-5, 5)  # No step may make the matrix singular.
    found = optimize.minimize(
        objective, white, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": steps}
    )
    return Kernel(start.logs + directions @ found.x)


class Posterior:
    """What observations `y` at `x` say about other points.

    Beyond 6,000 rows the mean is that of several exact processes, and the variance the first's.
    """

    def __init__(self, kernel: Kernel, x: Array, y: Array) -> None:
        size = min(len(y), _ROWS_PER_EXPERT)
        starts = np.linspace(0, len(y) - size, -(-len(y) // size)).astype(int)
        self._kernel, self._x, self._first_y = kernel, x, y[:size]
        self._weights = np.zeros(len(y))
        for start in starts[::-1]:
            rows = slice(start, start + size)
            self._factor = linalg.cholesky(kernel.gram(x[rows]).T, lower=True, overwrite_a=True)
            self._weights[rows] += linalg.cho_solve((self._factor, True), y[rows]) / len(starts)

    def mean(self, x: Array) -> Array:
        kernel, weights = self._kernel, self._weights
        known, asked = self._x * kernel.matern_scales, x * kernel.matern_scales
        step = max(_ENTRIES_AT_ONCE // len(known), 256)
        curve = [
            _matern(_distances(asked[start : start + step], known)) @ weights
            for start in range(0, len(x), step)
        ]
        slopes = kernel.linear_scales**2 * (weights @ self._x)
        mean: Array = kernel.amplitude * np.concatenate(curve) + x @ slopes + weights.sum()
        return mean

    def deviation(self, x: Array) -> Array:
        """The standard deviation of a new observation, noise included."""
        kernel = self._kernel
        explained = self._inverse_factor @ kernel(self._x[: len(self._factor)], x)
        prior = kernel.amplitude + x**2 @ kernel.linear_scales**2 + 1
        variance: Array = np.maximum(prior - (explained**2).sum(0), 0) + kernel.noise
        return np.sqrt(variance)

    def left_out(self) -> tuple[Array, Array]:
        """For the first rows, the error and deviation of predicting each from the others."""
        inverse = self._inverse_factor
        precision = np.einsum("ij,ij->j", inverse, inverse)
        return inverse.T @ (inverse @ self._first_y) / precision, precision**-0.5

    @cached_property
    def _inverse_factor(self) -> Array:
        inverse: Array = linalg.lapack.dtrtri(self._factor, lower=True)[0]
        return inverse


def _distances(left: Array, right: Array) -> Array:
    squares: Array = left @ (-2 * right.T)
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _matern(distances: Array) -> Array:
    """(1 + r) exp(-r), written over `distances`."""
    decay = np.negative(distances)
    distances += 1
    distances *= np.exp(decay, out=decay)
    return distances


def negative_log_likelihood(kernel: Kernel, x: Array, y: Array) -> tuple[float, Array]:
    """The negative log marginal likelihood, and its gradient in the kernel's logs."""
    matern_x, linear_x = x * kernel.matern_scales, x * kernel.linear_scales
    distances = _distances(matern_x, matern_x)
    decay = kernel.amplitude * np.exp(-distances)
    matern = (1 + distances) * decay
    gram = matern + linear_x @ linear_x.T + 1
    gram[np.diag_indices(len(x))] += kernel.noise

    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    inverse = linalg.lapack.dpotri(factor, lower=True)[0].T
    inverse += np.triu(inverse, 1).T
    weights = inverse @ y
    by_entry = (inverse - np.outer(weights, weights)) / 2
    pull = by_entry * decay
    gradient = np.r_[
        ((pull @ matern_x) * matern_x).sum(0) - pull.sum(1) @ matern_x**2,
        ((by_entry @ linear_x) * linear_x).sum(0),
        np.vdot(by_entry, matern),
        np.trace(by_entry) * (kernel.noise - _NOISE_FLOOR),
    ]
    return float(np.log(np.diag(factor)).sum() + weights @ y / 2), gradient

"""The interface of every predictor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from sklearn.base import BaseEstimator, RegressorMixin
from threadpoolctl import ThreadpoolController

from wattnas.architecture.graph import Graph, parse_graph
from wattnas.architecture.registry import register
from wattnas.errors import UserError
from wattnas.fitted import GRAPHS_AT_ONCE
from wattnas.predictors.batch import Array, batch_slices
from wattnas.predictors.metrics import Scores

if TYPE_CHECKING:
    from optuna import Trial

PREDICTORS: dict[str, type[Predictor]] = {}
"""Every predictor class that has been imported, by its `name`."""

MIN_ROWS = 2

_thread_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """For linear algebra on small matrices, where more threads only wait for each other.

    NumPy and SciPy each keep a pool that spins between calls, which on a busy machine is ruinous.
    """
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@dataclass(frozen=True)
class Examples:
    """Architectures in any spelling, with their targets and extra features, [row, feature]."""

    architectures: Sequence[str]
    targets: Array
    extras: Array

    @classmethod
    def checked(
        cls, architectures: Iterable[str], targets: ArrayLike, extras: ArrayLike | None
    ) -> Self:
        texts, values = _texts(architectures), np.array(targets, float)
        if values.shape != (len(texts),) or not np.isfinite(values).all():
            raise UserError(f"Give one finite target for each of the {len(texts)} architectures.")
        return cls(texts, values, _extras(extras, len(texts)))

    def rows(self, rows: NDArray[np.intp]) -> tuple[list[str], Array, Array]:
        """Some of the rows, as the arguments of `fit` or `evaluate`."""
        return [self.architectures[row] for row in rows], self.targets[rows], self.extras[rows]

    @cached_property
    def graphs(self) -> list[Graph]:
        return [parse_graph(text) for text in self.architectures]


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn regressor whose inputs are architectures as text.

    A subclass is a dataclass of its settings, with `learn` and `estimate`. Setting `name` registers
    it. `extras` are optional numbers that are known without training, one row per architecture.
    """

    name: ClassVar[str]

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            if not cls.__module__.startswith("wattnas."):
                import_built_in(cls.name)  # or it could take the name of one of ours
            register(PREDICTORS, cls.name, cls)

    @abstractmethod
    def learn(self, examples: Examples) -> None:
        """Fit to `examples`, forgetting any earlier fit."""

    @abstractmethod
    def estimate(self, graphs: Sequence[Graph], extras: Array) -> Array:
        """Predict the targets of about a thousand graphs at most."""

    def state(self) -> dict[str, Array]:
        """What is slow to learn, for a saved file. The settings and examples are always saved."""
        return {}

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> None:
        """Become the predictor that learned `state` from `examples`."""
        self.learn(examples)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        """Settings for `tune` to try."""
        return {}

    def fit(
        self, architectures: Iterable[str], targets: ArrayLike, extras: ArrayLike | None = None
    ) -> Self:
        examples = Examples.checked(architectures, targets, extras)
        if len(examples.targets) < MIN_ROWS:
            raise UserError(f"A predictor needs at least {MIN_ROWS} rows to learn from.")
        with one_thread():
            self.learn(examples)
        self.examples_ = examples
        return self

    def refit(
        self, architectures: Iterable[str], targets: ArrayLike, extras: ArrayLike | None = None
    ) -> Self:
        """Fit to the earlier rows and these together."""
        old, new = self.examples, Examples.checked(architectures, targets, extras)
        self._check_width(new.extras)
        return self.fit(
            [*old.architectures, *new.architectures],
            np.concatenate([old.targets, new.targets]),
            np.concatenate([old.extras, new.extras]),
        )

    def predict(self, architectures: Iterable[str], extras: ArrayLike | None = None) -> Array:
        """Predictions in the target's units. Only about a thousand graphs are held at once."""
        with one_thread():
            parts = [self.estimate(*chunk) for chunk in self._chunks(architectures, extras)]
        return np.concatenate([np.empty(0), *parts])

    def evaluate(
        self, architectures: Iterable[str], targets: ArrayLike, extras: ArrayLike | None = None
    ) -> Scores:
        truth = Examples.checked(architectures, targets, extras)
        return Scores.of(self.predict(truth.architectures, truth.extras), truth.targets)

    @property
    def examples(self) -> Examples:
        """What this predictor was fitted to."""
        if "examples_" not in vars(self):
            raise UserError(f"This {self.name} predictor has learned nothing yet. Call fit first.")
        return self.examples_

    def _chunks(
        self, architectures: Iterable[str], extras: ArrayLike | None
    ) -> Iterator[tuple[list[Graph], Array]]:
        texts = architectures if isinstance(architectures, pd.Series) else _texts(architectures)
        matrix = _extras(extras, len(texts))
        self._check_width(matrix)
        for start in range(0, len(texts), GRAPHS_AT_ONCE):
            rows = slice(start, start + GRAPHS_AT_ONCE)
            part = texts.iloc[rows].tolist() if isinstance(texts, pd.Series) else texts[rows]
            graphs = list(map(parse_graph, part))
            for batch in batch_slices(graphs):
                yield graphs[batch], matrix[rows][batch]

    def _check_width(self, extras: Array) -> None:
        if (given := extras.shape[1]) != (fitted := self.examples.extras.shape[1]):
            raise UserError(f"The predictor was fitted with {fitted} extra features, not {given}.")


def _texts(architectures: Iterable[str]) -> list[str]:
    if isinstance(architectures, str):
        raise UserError("Give a list of architectures, even for one.")
    # A pandas column is many times slower to iterate over than to convert.
    return architectures.tolist() if hasattr(architectures, "tolist") else list(architectures)


def _extras(extras: ArrayLike | None, rows: int) -> Array:
    matrix = np.empty((rows, 0)) if extras is None else np.array(extras, float)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != rows or not np.isfinite(matrix).all():
        raise UserError(f"Give finite extra features in {rows} rows, one for each architecture.")
    return matrix


def import_built_in(name: str) -> None:
    """Import the files here until one defines `name`. Subfolders need PyTorch, and come last."""
    for module in sorted(iter_modules([str(Path(__file__).parent)]), key=lambda each: each.ispkg):
        if name not in PREDICTORS:
            import_module(f"wattnas.predictors.{module.name}")

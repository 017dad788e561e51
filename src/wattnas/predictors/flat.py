"""Predictors on the flat encodings, with the settings of Smida's thesis as their defaults."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from wattnas.architecture.graph import Graph
from wattnas.predictors.base import Examples, Predictor
from wattnas.predictors.batch import Array, Standardiser
from wattnas.predictors.encodings import Encoding, extension, floored

if TYPE_CHECKING:
    from optuna import Trial

Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(eq=False, repr=False, kw_only=True)
class FlatPredictor(Predictor):
    """A predictor that gives vectors and standardised targets to a regressor."""

    encoding: Literal["standard", "extended"] = "standard"

    @abstractmethod
    def regressor(self) -> Any:
        """Return a new regressor with this predictor's settings."""

    def learn(self, examples: Examples) -> None:
        x = self._prepare(examples)
        self._regressor.fit(x, self._targets.scaled(floored(examples.targets)))

    def estimate(self, graphs: Sequence[Graph], extras: Array) -> Array:
        return self._targets.restored(self._regressor.predict(self._vectors(graphs, extras)))

    def _prepare(self, examples: Examples) -> Array:
        """Learn the encoding and scales, make a new regressor, and return the training vectors."""
        self._encoding = Encoding.learn(examples.graphs)
        self._amounts = Standardiser.of(self._raw_amounts(examples.graphs, examples.extras))
        self._targets = Standardiser.of(floored(examples.targets))
        x = self._vectors(examples.graphs, examples.extras)
        self._input_width = x.shape[1]
        self._regressor = self.regressor()
        return x

    def _vectors(self, graphs: Sequence[Graph], extras: Array) -> Array:
        amounts = self._amounts.scaled(self._raw_amounts(graphs, extras))
        return np.hstack([self._encoding.standard(graphs), amounts])

    def _raw_amounts(self, graphs: Sequence[Graph], extras: Array) -> Array:
        return np.hstack([extension(graphs), extras]) if self.encoding == "extended" else extras


@dataclass(eq=False, repr=False, kw_only=True)
class Linear(FlatPredictor):
    """Ridge regression: the encoding is singular, so plain least squares would blow up."""

    name = "linear"

    alpha: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0

    def regressor(self) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge(self.alpha)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {"alpha": trial.suggest_float("alpha", 0.01, 1000, log=True)}


@dataclass(eq=False, repr=False, kw_only=True)
class Forest(FlatPredictor):
    name = "forest"

    trees: PositiveInt = 116
    feature_share: Share = 0.17
    leaf_rows: PositiveInt = 2
    bootstrap: bool = False

    def regressor(self) -> Any:
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(
            self.trees,
            max_features=float(self.feature_share),
            min_samples_leaf=self.leaf_rows,
            bootstrap=self.bootstrap,
            random_state=self.seed,
        )

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "trees": trial.suggest_int("trees", 16, 256, log=True),
            "feature_share": trial.suggest_float("feature_share", 0.05, 0.9, log=True),
            "leaf_rows": trial.suggest_int("leaf_rows", 1, 20, log=True),
            "bootstrap": trial.suggest_categorical("bootstrap", [False, True]),
        }


@dataclass(eq=False, repr=False, kw_only=True)
class Boosting(FlatPredictor):
    name = "xgboost"

    trees: PositiveInt = 100
    depth: PositiveInt = 6
    rate: Share = 0.3
    feature_share: Share = 1.0

    def regressor(self) -> Any:
        from xgboost import XGBRegressor

        return XGBRegressor(
            n_estimators=self.trees,
            max_depth=self.depth,
            learning_rate=self.rate,
            colsample_bytree=self.feature_share,
            n_jobs=1,
            random_state=self.seed,
        )

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "trees": trial.suggest_int("trees", 50, 500, log=True),
            "depth": trial.suggest_int("depth", 1, 10),
            "rate": trial.suggest_float("rate", 0.01, 0.5, log=True),
            "feature_share": trial.suggest_float("feature_share", 0.1, 1),
        }

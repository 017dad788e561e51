"""The deep, narrow perceptron of Smida's thesis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from wattnas.predictors.base import Examples
from wattnas.predictors.batch import Array
from wattnas.predictors.flat import FlatPredictor, Share
from wattnas.predictors.neural.network import (
    infer,
    load_weights,
    seeded,
    tensors,
    train,
    weights_of,
)

if TYPE_CHECKING:
    from optuna import Trial


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(FlatPredictor):
    name = "mlp"

    layers: PositiveInt = 20
    width: PositiveInt = 20
    rate: Share = 0.001
    epochs: PositiveInt = 500
    batch_size: PositiveInt = 32
    l1: NonNegativeFloat = 0.2
    """The penalty on the output layer's weights."""

    def regressor(self) -> _Regressor:
        return _Regressor(self)

    def state(self) -> dict[str, Array]:
        return weights_of(self._regressor.network)

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> None:
        self._prepare(examples)
        self._regressor.build(self._vectors(examples.graphs[:1], examples.extras[:1]).shape[1])
        load_weights(self._regressor.network, state)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 1, 25, log=True),
            "width": trial.suggest_int("width", 8, 128, log=True),
            "rate": trial.suggest_float("rate", 1e-4, 1e-2, log=True),
            "l1": trial.suggest_float("l1", 1e-3, 1, log=True),
        }


@dataclass
class _Regressor:
    settings: Perceptron

    def build(self, features: int) -> None:
        widths = [features, *[self.settings.width] * self.settings.layers]
        hidden = [nn.Linear(*pair) for pair in pairwise(widths)]
        for layer in hidden:
            # With PyTorch's default scale, the signal dies out within twenty layers.
            nn.init.xavier_uniform_(layer.weight)
        self.output = nn.Linear(widths[-1], 1)
        steps = (step for layer in hidden for step in (layer, nn.ReLU()))
        self.network = nn.Sequential(*steps, self.output, nn.Flatten(0))

    def fit(self, x: Array, y: Array) -> None:
        settings = self.settings
        with seeded(settings.seed):
            self.build(x.shape[1])
            train(
                self.network,
                tensors(x),
                y,
                loss=self._loss,
                optimiser=torch.optim.Adam(self.network.parameters(), settings.rate, fused=True),
                epochs=settings.epochs,
                batch_size=settings.batch_size,
            )

    def predict(self, x: Array) -> Array:
        return infer(self.network, tensors(x))

    def _loss(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        penalty = self.settings.l1 * self.output.weight.abs().sum()
        return nn.functional.mse_loss(predicted, wanted) + penalty

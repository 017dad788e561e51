"""The deep, narrow perceptron of Smida's thesis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from wattnas.architecture.graph import Graph
from wattnas.predictors.base import Examples
from wattnas.predictors.batch import Array
from wattnas.predictors.encodings import floored
from wattnas.predictors.flat import FlatPredictor, Share
from wattnas.predictors.neural.network import infer, load_weights, seeded, train, weights_of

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

    def regressor(self) -> nn.Module:
        widths = [self._input_width, *[self.width] * self.layers]
        hidden = [nn.Linear(*pair) for pair in pairwise(widths)]
        for layer in hidden:
            # With PyTorch's default scale, the signal dies out within twenty layers.
            nn.init.xavier_uniform_(layer.weight)
        self._output = nn.Linear(widths[-1], 1)
        steps = (step for layer in hidden for step in (layer, nn.ReLU()))
        return nn.Sequential(*steps, self._output, nn.Flatten(0))

    def learn(self, examples: Examples) -> None:
        with seeded(self.seed):
            x = self._prepare(examples)
            train(
                self._regressor,
                [x],
                self._targets.scaled(floored(examples.targets)),
                loss=self._loss,
                optimiser=torch.optim.Adam(self._regressor.parameters(), self.rate, fused=True),
                epochs=self.epochs,
                batch_size=self.batch_size,
            )

    def estimate(self, graphs: Sequence[Graph], extras: Array) -> Array:
        return self._targets.restored(infer(self._regressor, [self._vectors(graphs, extras)]))

    def state(self) -> dict[str, Array]:
        return weights_of(self._regressor)

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> None:
        self._prepare(examples)
        load_weights(self._regressor, state)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 1, 25, log=True),
            "width": trial.suggest_int("width", 8, 128, log=True),
            "rate": trial.suggest_float("rate", 1e-4, 1e-2, log=True),
            "l1": trial.suggest_float("l1", 1e-3, 1, log=True),
        }

    def _loss(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        penalty = self.l1 * self._output.weight.abs().sum()
        return nn.functional.mse_loss(predicted, wanted) + penalty

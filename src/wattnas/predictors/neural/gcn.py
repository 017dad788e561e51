"""The graph convolutional network of Smida's thesis, after Wen et al. (2020)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from wattnas.architecture.graph import Graph
from wattnas.predictors.base import Examples, Predictor
from wattnas.predictors.batch import Array, Standardiser
from wattnas.predictors.encodings import Encoding, floored
from wattnas.predictors.flat import Share
from wattnas.predictors.neural.network import infer, load_weights, seeded, train, weights_of

if TYPE_CHECKING:
    from optuna import Trial

_DROPOUT, _HEAD_WIDTH = 0.1, 128


@dataclass(eq=False, repr=False, kw_only=True)
class GraphNetwork(Predictor):
    name = "gcn"

    layers: PositiveInt = 3
    width: PositiveInt = 144
    rate: Share = 1e-4
    weight_decay: NonNegativeFloat = 1e-3
    epochs: PositiveInt = 300
    batch_size: PositiveInt = 10

    def learn(self, examples: Examples) -> None:
        with seeded(self.seed):
            self._prepare(examples)
            optimiser = torch.optim.Adam(
                self._network.parameters(), self.rate, weight_decay=self.weight_decay, fused=True
            )
            train(
                self._network,
                self._inputs(examples.graphs, examples.extras),
                self._targets.scaled(floored(examples.targets)),
                loss=nn.functional.mse_loss,
                optimiser=optimiser,
                schedule=torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.epochs),
                epochs=self.epochs,
                batch_size=self.batch_size,
            )

    def estimate(self, graphs: Sequence[Graph], extras: Array) -> Array:
        return self._targets.restored(infer(self._network, self._inputs(graphs, extras)))

    def state(self) -> dict[str, Array]:
        return weights_of(self._network)

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> None:
        self._prepare(examples)
        load_weights(self._network, state)

    @staticmethod
    def propose(trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 2, 5),
            "width": trial.suggest_int("width", 32, 256, log=True),
            "rate": trial.suggest_float("rate", 3e-5, 3e-3, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-5, 1e-2, log=True),
        }

    def _prepare(self, examples: Examples) -> None:
        self._encoding = Encoding.learn(examples.graphs)
        self._targets = Standardiser.of(floored(examples.targets))
        self._extras = Standardiser.of(examples.extras)
        widths = [len(self._encoding.operations), *[self.width] * self.layers]
        self._network = _Network(widths, examples.extras.shape[1])

    def _inputs(self, graphs: Sequence[Graph], extras: Array) -> list[Array | Tensor]:
        adjacency, one_hot = map(torch.tensor, self._encoding.graph(graphs))
        forwards = nn.functional.normalize(adjacency + torch.eye(adjacency.shape[1]), 1, dim=2)
        backwards = nn.functional.normalize(forwards.mT, 1, dim=2)
        sizes = torch.tensor([[len(graph.operations)] for graph in graphs])
        return [forwards, backwards, one_hot, sizes, self._extras.scaled(extras)]


class _Network(nn.Module):
    def __init__(self, widths: Sequence[int], extras: int) -> None:
        super().__init__()
        self.along, self.against = (
            nn.ParameterList(nn.init.xavier_uniform_(torch.empty(p)) for p in pairwise(widths))
            for _ in range(2)
        )
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Sequential(
            nn.Linear(widths[-1] + extras, _HEAD_WIDTH, bias=False),
            nn.Dropout(_DROPOUT),
            nn.Linear(_HEAD_WIDTH, 1, bias=False),
            nn.Flatten(0),
        )

    def forward(
        self, forwards: Tensor, backwards: Tensor, states: Tensor, sizes: Tensor, extras: Tensor
    ) -> Tensor:
        for along, against in zip(self.along, self.against, strict=True):
            both = (forwards @ (states @ along)).relu() + (backwards @ (states @ against)).relu()
            states = self.dropout(both / 2)
        # Without biases, padding stays zero, so this is the mean over the real vertices.
        estimates: Tensor = self.head(torch.cat([states.sum(1) / sizes, extras], 1))
        return estimates

"""Small message-passing networks, which the default predictor consults on large tables.

They see the graph itself, so they make other mistakes than a model of summary features does.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from wattnas.architecture.graph import Graph
from wattnas.predictors.batch import Array, GraphBatch, common_operations
from wattnas.predictors.neural.network import infer, load_weights, seeded, train, weights_of

_WIDTH, _ROUNDS, _HEAD_WIDTH = 32, 4, 128
_EPOCHS, _BATCHES_PER_EPOCH, _RATE, _WEIGHT_DECAY = 40, 64, 0.01, 0.15
_FEATURE_GAIN = 0.05  # At full strength the networks lean on the features and add little.


class Committee:
    """Networks from different random starts. Graphs come with their rows of `Features`."""

    def __init__(self, graphs: Sequence[Graph], features: int, members: int, seed: int) -> None:
        self._operations, self._seed = common_operations(graphs), seed
        size = max(len(graph.operations) for graph in graphs)
        with seeded(seed):
            self._networks = nn.ModuleList(
                _Network(len(self._operations) + 1, size, features) for _ in range(members)
            )

    def fit(self, graphs: Sequence[Graph], x: Array, scores: Array) -> None:
        inputs = self._inputs(graphs, x)
        with seeded(self._seed):
            for network in self._networks:
                optimiser = torch.optim.AdamW(
                    network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
                )
                train(
                    network,
                    inputs,
                    scores,
                    loss=partial(nn.functional.smooth_l1_loss, beta=0.2),
                    optimiser=optimiser,
                    schedule=torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, _EPOCHS),
                    epochs=_EPOCHS,
                    batch_size=-(-len(scores) // _BATCHES_PER_EPOCH),
                )

    def predict(self, graphs: Sequence[Graph], x: Array) -> Array:
        inputs = self._inputs(graphs, x)
        mean: Array = np.mean([infer(network, inputs) for network in self._networks], 0)
        return mean

    def weights(self) -> dict[str, Array]:
        return weights_of(self._networks)

    def load(self, weights: Mapping[str, Array]) -> None:
        load_weights(self._networks, weights)

    def _inputs(self, graphs: Sequence[Graph], x: Array) -> list[Array]:
        batch = GraphBatch.of(graphs, self._operations)
        adjacency, kinds = (np.moveaxis(a, -1, 0).copy() for a in (batch.adjacency, batch.kinds))
        return [adjacency / 2, kinds, x * _FEATURE_GAIN]


class _Network(nn.Module):
    def __init__(self, kinds: int, size: int, features: int) -> None:
        super().__init__()
        self.size = size
        self.embed = nn.Linear(kinds + 2, _WIDTH)
        self.rounds = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in range(_ROUNDS))
        self.head = nn.Sequential(
            nn.Linear(3 * _WIDTH + features, _HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(_HEAD_WIDTH, 1),
            nn.Flatten(0),
        )

    def forward(self, adjacency: Tensor, kinds: Tensor, features: Tensor) -> Tensor:
        degrees = torch.stack([adjacency.sum(1), adjacency.sum(2)], 2)
        states = self.embed(torch.cat([kinds, degrees], 2))
        for update in self.rounds:
            own = nn.functional.layer_norm(states, (_WIDTH,))
            heard = torch.cat([own, adjacency @ own, adjacency.mT @ own], 2)
            states = states + nn.functional.silu(update(heard))
        inner = (states * kinds[..., -1:]).sum(1) / self.size
        scores: Tensor = self.head(torch.cat([inner, states[:, 0], states[:, -1], features], 1))
        return scores

"""Linear probes: output layers that are fitted in closed form to a frozen network's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from wattnas.training.batches import TrainingSet, resized
from wattnas.training.modules import Network, flatten

_PIXELS_AT_ONCE = 2**20
_PENALTY_FOR_A_FEATURE = 1.0
_LOGIT_OF_A_FULL_SCORE = 6.0  # Ridge scores lie near 0 and 1, far too flat for a softmax.
_MARGINS_IN_A_DEVIATION = 8


@dataclass(frozen=True)
class Sample:
    """Some `rows` of `images`. Their `weights` give each class its share, and have a mean of 1."""

    images: Tensor
    rows: Tensor
    labels: Tensor
    weights: Tensor

    @classmethod
    def of(cls, data: TrainingSet, count: int) -> Self:
        """Return up to `count` distinct images of `data`, the same ones every time."""
        generator = torch.Generator(data.labels.device).manual_seed(0)
        rows = torch.multinomial(data.shares, min(count, len(data)), generator=generator)
        labels = data.labels[rows]
        shares = torch.bincount(data.labels, data.shares)[labels] / torch.bincount(labels)[labels]
        return cls(data.images, rows, labels, (shares / shares.mean()).float())

    def accuracy(self, scores: Tensor) -> float:
        """An image near the border counts as half right, so that similar heads score alike."""
        own = self.labels[:, None]
        margins = scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).amax(1)
        is_right = torch.sigmoid(_MARGINS_IN_A_DEVIATION * margins / margins.std(correction=0))
        return round((self.weights * is_right).mean().nan_to_num().clamp(max=1).item(), 4)


@dataclass(frozen=True)
class Ridge:
    """An output layer, and an estimate of its accuracy from leaving out each image in turn."""

    weight: Tensor
    bias: Tensor
    leave_one_out: float


@torch.no_grad()
def probe(
    network: Network,
    nodes: Sequence[int],
    data: Sample,
    held_out: Sample | None,
    dtype: torch.dtype,
) -> list[float]:
    """Return the accuracy of a global pool and a head on each of `nodes`.

    It is taken on the `held_out` images, or else by leaving out each image of `data` in turn.
    """
    pooled = partial(_features, network, nodes, dtype=dtype, as_vector=lambda x: x.mean((2, 3)))
    classes = len(network.heads[0].get_parameter("weight"))
    heads = [_ridge(each, data, classes) for each in pooled(data)]
    if not held_out:
        return [head.leave_one_out for head in heads]
    pairs = zip(heads, pooled(held_out), strict=True)
    return [held_out.accuracy(functional.linear(x, head.weight, head.bias)) for head, x in pairs]


@torch.no_grad()
def fit_heads(network: Network, data: Sample, dtype: torch.dtype) -> float:
    """Set each output layer by ridge regression, and return the last step's leave-one-out accuracy.

    A random head would send large gradients into the pretrained layers in the first steps.
    """
    scores, all_features = [], _features(network, network.head_inputs, data, dtype, flatten)
    for head, features in zip(network.heads, all_features, strict=True):
        ridge = _ridge(features, data, len(weight := head.get_parameter("weight")))
        weight.copy_(_LOGIT_OF_A_FULL_SCORE * ridge.weight)
        if head.bias is not None:
            head.get_parameter("bias").copy_(_LOGIT_OF_A_FULL_SCORE * ridge.bias)
        scores.append(ridge.leave_one_out)
    return scores[0]


def _features(
    network: Network,
    nodes: Sequence[int],
    data: Sample,
    dtype: torch.dtype,
    as_vector: Callable[[Tensor], Tensor],
) -> list[Tensor]:
    shape = network.eval().image_shape
    at_once = max(_PIXELS_AT_ONCE // prod(shape[:2]), 1)
    batches = (data.images[rows] for rows in data.rows.split(at_once))
    values = [network.values(resized(batch, shape), nodes, dtype, as_vector) for batch in batches]
    return [torch.cat([own[node] for own in values]).float() for node in nodes]


def _ridge(features: Tensor, data: Sample, classes: int) -> Ridge:
    """Fit the standardised features to the labels, with each image weighted by its share."""
    weights = data.weights[:, None]
    mean, deviation = (weights * features).mean(0), features.std(0, correction=0)
    deviation += deviation.mean() / 10 + 1e-6  # Nearly dead features must not be blown up.
    truth = functional.one_hot(data.labels, classes).float()
    prior = (weights * truth).mean(0)
    values, targets = (
        weights.sqrt() * (features - mean) / deviation,
        weights.sqrt() * (truth - prior),
    )

    # The smaller of two square matrices is inverted: features by features, or images by images.
    is_tall = len(values) > values.shape[1]
    gram = values.T @ values if is_tall else values @ values.T
    gram.diagonal().add_(_PENALTY_FOR_A_FEATURE * values.shape[1])
    factor = torch.linalg.cholesky_ex(gram).L
    solver = (
        torch.cholesky_solve(values.T, factor)
        if is_tall
        else torch.cholesky_solve(values, factor).T
    )
    solution = solver @ targets
    leverage = ((values * solver.T).sum(1, keepdim=True) + weights / len(values)).clamp(max=0.999)
    left_out = truth - (targets - values @ solution) / weights.sqrt() / (1 - leverage)
    weight = solution.T / deviation
    return Ridge(weight, prior - weight @ mean, data.accuracy(left_out))

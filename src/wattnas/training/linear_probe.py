"""Linear probes: output layers that are fitted in closed form to a frozen network's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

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
class Ridge:
    """An output layer, and an estimate of its accuracy from leaving out each image in turn."""

    weight: Tensor
    bias: Tensor
    leave_one_out: float


@torch.no_grad()
def probe(
    network: Network, nodes: Sequence[int], data: TrainingSet, dtype: torch.dtype
) -> list[float]:
    """Return the leave-one-out accuracy of a global pool and a head on each of `nodes`."""
    features = _features(network, nodes, data, dtype, lambda maps: maps.mean((2, 3)))
    classes = network.steps[-1].get_parameter("weight").shape[0]
    return [_ridge(each, data, classes).leave_one_out for each in features]


@torch.no_grad()
def fit_heads(network: Network, data: TrainingSet, dtype: torch.dtype) -> float:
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
    data: TrainingSet,
    dtype: torch.dtype,
    as_vector: Callable[[Tensor], Tensor],
) -> list[Tensor]:
    shape = network.eval().image_shape
    batches = data.images.split(max(_PIXELS_AT_ONCE // prod(shape[:2]), 1))
    values = [network.values(resized(batch, shape), nodes, dtype, as_vector) for batch in batches]
    return [torch.cat([own[node] for own in values]).float() for node in nodes]


def _ridge(features: Tensor, data: TrainingSet, classes: int) -> Ridge:
    """Fit the standardised features to the labels, with each image weighted by its share."""
    weights = (data.shares / data.shares.mean()).float()[:, None]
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

    # An image near the border counts as half right, so that similar networks get similar scores.
    margins = (left_out * truth).sum(1) - left_out.masked_fill(truth > 0, -torch.inf).amax(1)
    is_right = torch.sigmoid(_MARGINS_IN_A_DEVIATION * margins / margins.std(correction=0))
    weight = solution.T / deviation
    accuracy = (weights[:, 0] * is_right).mean().nan_to_num().clamp(max=1).item()
    return Ridge(weight, prior - weight @ mean, round(accuracy, 4))

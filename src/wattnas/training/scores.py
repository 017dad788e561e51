"""Training-free scores: what an untrained network says about the accuracy that it will reach.

Every score is a finite logarithm, and more is meant to be better.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattnas.architecture import operations as op
from wattnas.architecture.network import Architecture
from wattnas.data.images import Split
from wattnas.training.batches import TrainingSet, resized
from wattnas.training.modules import ACTIVATIONS, Convolution, Dropout, Network

_IMAGES = 64
_ZICO_BATCHES = 4


def naswot(architecture: Architecture, network: Network, sample: TrainingSet) -> float:
    """Score how differently the images switch the units on and off (Mellor et al. 2021)."""
    # Starting from the identity keeps the determinant at 1 or more when two images switch alike.
    agreements = torch.eye(len(sample), dtype=torch.float64)

    def count(name: op.ActivationName, _: nn.Module, __: object, output: Tensor) -> None:
        at_rest = ACTIVATIONS[name](torch.zeros_like(output[:1]))
        signs = (output > at_rest).float().mul_(2).sub_(1).movedim(1, -1).flatten(1)
        agreements.add_((signs @ signs.T + signs.shape[1]) / 2)

    for step, node in zip(network.steps, architecture.nodes[1:], strict=True):
        match node.operation:
            case op.Convolution(activation=name) | op.Activation(name) if name != "linear":
                step.register_forward_hook(partial(count, name))
    with torch.no_grad():
        network(sample.images)
    return float(torch.linalg.slogdet(agreements).logabsdet)


def synflow(architecture: Architecture, network: Network, sample: TrainingSet) -> float:
    """Sum weight times gradient for an input of ones (Tanaka et al. 2020; Abdelfattah et al. 2021).

    The weights are made absolute, norms and activations are left out, and no image is used.
    """
    weights = _weights(network)
    for weight in weights:
        weight.detach().abs_()
    # The flow grows some fifty-fold a layer, so each value is kept as a map that peaks at 1 and
    # the logarithm of its scale. Biases start at zero, which makes that exact.
    flows = [(torch.ones(1, *architecture.image_shape).permute(0, 3, 1, 2), 0.0)]
    for step, (node, sources) in zip(network.steps, architecture.wiring(), strict=True):
        inputs = [flows[source] for source in sources]
        if isinstance(node.operation, op.Norm | op.Activation):
            flows.append(inputs[0])
            continue
        if isinstance(step, Convolution):
            step.operation, step.norm = replace(step.operation, activation="linear"), None
        if node.operation == op.Combine("multiply"):
            scale = sum(own for _, own in inputs)
            flow = step(*(values for values, _ in inputs))
        else:
            scale = max(own for _, own in inputs)
            flow = step(*(values * math.exp(own - scale) for values, own in inputs))
        peak = flow.detach().max()
        flows.append((flow / peak, scale + math.log(peak)))
    output, scale = flows[-1]
    gradients = torch.autograd.grad(output.sum(), weights)
    pairs = zip(weights, gradients, strict=True)
    return scale + math.log(sum(float((w.detach() * gradient).sum()) for w, gradient in pairs))


def zico(architecture: Architecture, network: Network, sample: TrainingSet) -> float:
    """Score the size of the gradients against their deviation between batches (Li et al. 2023)."""
    weights = _weights(network)
    batches = zip(*(x.chunk(_ZICO_BATCHES) for x in (sample.images, sample.labels)), strict=True)
    gradients = [
        torch.autograd.grad(functional.cross_entropy(network(images), labels), weights)
        for images, labels in batches
    ]

    def steadiness(gradient: Tensor) -> float:
        deviation = (gradient - gradient.mean(0)).square().mean(0).sqrt()
        ratios = gradient.abs().mean(0) / deviation
        return math.log1p(ratios.nan_to_num(nan=0, posinf=0).sum())  # a dead weight counts as 0

    return sum(steadiness(torch.stack(layer)) for layer in zip(*gradients, strict=True))


def bytes_needed(architecture: Architecture) -> int:
    """Estimate the peak memory of scoring.

    ZiCo holds the weights, each batch's gradients, and three stacks of those for one layer. NASWOT
    holds every activation for all images, and its signs.
    """
    weights = (1 + 4 * _ZICO_BATCHES) * architecture.parameters
    return 4 * (weights + 2 * _IMAGES * architecture.activations)


SCORES: dict[str, Callable[[Architecture, Network, TrainingSet], float]] = {
    "naswot": naswot,
    "synflow": synflow,
    "zico": zico,
}
"""Each is handed a new network, which it may spoil."""


@dataclass(frozen=True)
class Scorer:
    """A scorer uses the same few training images and the same seed for every architecture."""

    sample: TrainingSet
    seed: int

    @classmethod
    def on(cls, training: Split, seed: int = 0) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            images = TrainingSet.on(torch.device("cpu"), training, balancing=0)
            return cls(images.subset(_IMAGES), seed)

    def __call__(self, architecture: Architecture) -> dict[str, float]:
        """Return the scores of the full network. An early output and the recipe do not matter."""
        full = architecture.full
        sample = replace(self.sample, images=resized(self.sample.images, full.image_shape))
        return {name: of(full, self._untrained(full), sample) for name, of in SCORES.items()}

    def _untrained(self, architecture: Architecture) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            network = Network(architecture)
        network.mean, network.deviation = self.sample.statistics()
        for step in network.steps:
            step.train(not isinstance(step, Dropout))
        return network


def _weights(network: Network) -> list[nn.Parameter]:
    return [value for name, value in network.named_parameters() if name.endswith(".weight")]

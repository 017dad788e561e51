"""The optimisers that carry out a training recipe."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, optim

from wattnas.architecture import recipe as recipes
from wattnas.architecture.recipe import DenserRecipe, Recipe
from wattnas.fitted import MOST_WEIGHTS_FOR_FLOAT32, WIDEST_DENSE_FOR_MUON
from wattnas.training.modules import Network

_DENSER_KERNEL_DECAY = 0.001
_DENSER_EPSILON = 1e-7


class Optimiser:
    """An optimiser follows `recipe`. `dtype` is the fastest number type for matrix products."""

    def __init__(
        self, network: Network, recipe: Recipe, dtype: torch.dtype, epoch_steps: float
    ) -> None:
        self._parts = _optimisers(network, recipe, dtype, epoch_steps)
        self._decay = recipe.decay if isinstance(recipe, DenserRecipe) else 0.0
        self._rates = [(group, group["lr"]) for part in self._parts for group in part.param_groups]
        self._parameters = list(network.parameters())

    def step(self, factor: float, steps_done: int) -> None:
        """Apply the gradients at `factor` times the recipe's rates, and clear them."""
        for group, rate in self._rates:
            group["lr"] = rate * factor / (1 + self._decay * steps_done)
        for part in self._parts:
            part.step()
        for parameter in self._parameters:
            parameter.grad = None


class MuonOptimiser:
    """Muon is momentum whose update is made nearly orthogonal (Jordan et al. 2024).

    torch's version takes no convolution kernels and always works in bf16, which many CPUs emulate.
    """

    momentum = 0.8

    def __init__(
        self, kernels: Sequence[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        self._weight_decay = weight_decay
        self.param_groups = [{"lr": lr}]
        self._velocities = {kernel: torch.zeros_like(_matrix(kernel)) for kernel in kernels}
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        for kernel, velocity in self._velocities.items():
            assert kernel.grad is not None
            gradient = _matrix(kernel.grad)
            direction = gradient.lerp(velocity.lerp_(gradient, 1 - self.momentum), self.momentum)
            is_large = kernel.numel() > MOST_WEIGHTS_FOR_FLOAT32
            update = _orthogonal(direction.to(self._dtype) if is_large else direction)
            gain = math.sqrt(max(len(update) / update.shape[1], 1))
            _matrix(kernel).mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate * gain)


def _matrix(kernel: Tensor) -> Tensor:
    """Return a view with one row for each output. Convolution kernels are stored channels-last."""
    return kernel.movedim(1, -1).view(len(kernel), -1)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Orthogonalise `matrix` in three Newton-Schulz steps. Five gave no better accuracy."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def _optimisers(
    network: Network, recipe: Recipe, dtype: torch.dtype, epoch_steps: float
) -> list[Any]:
    kernels = [weights for weights in network.parameters() if weights.ndim > 1]
    vectors = [weights for weights in network.parameters() if weights.ndim == 1]

    def groups(decay: float) -> list[dict[str, Any]]:
        return [{"params": kernels, "weight_decay": decay}, {"params": vectors, "weight_decay": 0}]

    match recipe:
        case recipes.Muon(lr=lr):
            heads = [head.get_parameter("weight") for head in network.heads]
            hidden = kernels[: -len(heads)]
            dense = [each for each in hidden if each.ndim == 2]
            wide = [each for each in dense if min(each.shape) > WIDEST_DENSE_FOR_MUON]
            narrow = [each for each in hidden if not any(each is other for other in wide)]
            rest = [
                {"params": [each], "lr": 6 * lr / math.sqrt(each.shape[1]), "weight_decay": 0.05}
                for each in (*wide, *heads)
            ]
            rest.append({"params": vectors, "lr": lr / 4, "weight_decay": 0})
            # Weights decay over about two epochs, so a small data set gets a stronger decay.
            decay = min(1 / (2 * epoch_steps), 0.01) / lr
            return [
                MuonOptimiser(narrow, lr, decay, dtype),
                optim.AdamW(rest, betas=(0.9, 0.99), fused=True),
            ]
        case recipes.AdamW(lr=lr) | recipes.FineTune(lr=lr):
            return [optim.AdamW(groups(recipe.weight_decay), lr, betas=(0.9, 0.99), fused=True)]
        case recipes.GradientDescent(lr=lr, momentum=momentum):
            nesterov = recipe.nesterov and momentum > 0
            weights = groups(_DENSER_KERNEL_DECAY)
            return [optim.SGD(weights, lr, momentum, nesterov=nesterov, fused=True)]
        case recipes.Adam(lr=lr):
            betas = min(recipe.beta1, 0.9999), min(recipe.beta2, 0.9999)  # 1 would divide by zero.
            return [
                optim.Adam(groups(_DENSER_KERNEL_DECAY), lr, betas, _DENSER_EPSILON, fused=True)
            ]
        case recipes.RmsProp(lr=lr, rho=rho):
            return [optim.RMSprop(groups(_DENSER_KERNEL_DECAY), lr, rho, _DENSER_EPSILON)]
